"""The colors that the images of all worlds and tasks share."""

BACKGROUND_COLOR = "#10161f"
VEHICLE_COLOR = "#5eead4"
TRAJECTORY_COLOR = "#2f9e8f"
GOAL_COLOR = "#f472b6"
