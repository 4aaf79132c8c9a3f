"""The simulation of a whole flight of an imperfect quadrotor, which hardware conditions use."""
