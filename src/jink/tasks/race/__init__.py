"""The race task: a single-track car laps a track from its LIDAR and odometry."""
