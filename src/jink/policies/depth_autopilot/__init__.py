"""The policy of `fly3d`: a state estimator, a point memory and a velocity loop around a network."""
