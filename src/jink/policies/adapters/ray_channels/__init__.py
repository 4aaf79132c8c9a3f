"""Further features for each ray of a real car: its free path, the goal, and the motion of obstacles."""
