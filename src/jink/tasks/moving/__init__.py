"""Moving obstacles in planar worlds: their motion, and their collisions with a car."""
