"""The fly3d task: fly to a goal through 3D clutter with a depth camera."""
