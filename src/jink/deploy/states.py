"""The states of the controller, and the remedy for each state that reports a fault."""

from enum import StrEnum

from jink.deploy.messages import MAX_PATH_LENGTH_M, MAX_PATH_POSE_COUNT


class State(StrEnum):
    """What the controller did with a scan. The values are keys in the output of `jink robot --json`."""

    DRIVING = "driving"
    BRAKING = "braking"
    ARRIVED = "arrived"
    NO_GOAL = "waiting for a goal"
    NO_GOAL_TRANSFORM = "stopped: no transform joins the goal's frame to the odometry's"
    UNOBSERVED_SPACE = "stopped: the scanner has not seen the space that the policy would enter"
    BLOCKED = "stopped: an obstacle blocks the policy's command"
    NO_SCANS = "stopped: no scans"
    NO_ODOMETRY = "stopped: no odometry"
    MOUNT_UNKNOWN = "stopped: transforms are published, but none gives the scanner's mount"
    NO_READINGS = "stopped: no valid readings"
    SCANNER_COVERED = "stopped: the scanner is covered"
    NO_RETURNS = "stopped: no valid return since the start"
    RETURNS_LOST = "stopped: returns vanished from the scan"
    RANGES_FROZEN = "stopped: the scan's ranges are frozen"
    SCANS_DELAYED = "stopped: the scans' stamps are behind the odometry's"
    ODOMETRY_DELAYED = "stopped: the odometry's stamps are behind the scans'"
    ODOMETRY_FROZEN = "stopped: the odometry is frozen"
    ODOMETRY_JUMPED = "stopped: the odometry jumped"
    ODOMETRY_REVERSED = "stopped: the odometry has the wrong sign"
    PLANNING = "planning"
    NO_MAP = "waiting for a map"
    NO_PATH = "waiting for a path"
    NO_MAP_TRANSFORM = "stopped: no transform gives the robot's pose in the map's frame"
    LOCALIZATION_STALE = "stopped: the localizer no longer updates the robot's pose"
    OFF_MAP = "stopped: the robot is not in the map's free space"
    GOAL_UNREACHABLE = "stopped: the goal is unreachable on the map"
    ROUTE_OBSTRUCTED = "stopped: the goal is unreachable, since obstacles that the map lacks block every path"
    PATH_EMPTY = "stopped: the path is empty"
    PATH_STALE = "stopped: the path is stale"
    PATH_INVALID = "stopped: the path is too long, or has a position that is not finite"
    NO_PATH_TRANSFORM = "stopped: the path is in an unknown frame"

    def format_message(self) -> str:
        """Return the state's value, followed by its entry in `REMEDIES`, if any."""
        return f"{self}. {REMEDIES[self]}" if self in REMEDIES else str(self)


NAN_REMEDY = "If the driver sends NaN for no return, add --nan-is-no-return"
_DELAY_REMEDY = "Check that topic's latency, and that both publishers use synchronized clocks."

REMEDIES = {
    State.UNOBSERVED_SPACE: "Move the robot to a position with free space in front.",
    State.BLOCKED: "Remove the obstacle, move the robot, or send another goal.",
    State.MOUNT_UNKNOWN: "Publish it on tf_static in the scan's namespace, or give --mount.",
    State.NO_READINGS: f"The beams ahead, or most beams, are NaN. {NAN_REMEDY}.",
    State.SCANNER_COVERED: "Most beams are -inf, under range_min or inside the body: uncover the scanner.",
    State.NO_RETURNS: "Check the scanner, hold an object in its range, or add --allow-empty-scans.",
    State.RETURNS_LOST: "Check the scanner. If a large object was really removed, restart jink robot.",
    State.RANGES_FROZEN: "They do not change as the robot moves: check the scanner, and for wheel slip.",
    State.SCANS_DELAYED: _DELAY_REMEDY,
    State.ODOMETRY_DELAYED: _DELAY_REMEDY,
    State.ODOMETRY_FROZEN: "Check the encoders and the motors, then send a new goal or restart jink robot.",
    State.ODOMETRY_JUMPED: "A goal from before the jump is no longer valid: send a new one.",
    State.ODOMETRY_REVERSED: (
        "Check the signs of its speed and yaw rate, and the scanner's mount, then restart jink robot."
    ),
    State.NO_MAP: "Start the map server, or check --map-topic.",
    State.NO_MAP_TRANSFORM: "Start the localizer and set its initial pose, or check --map-frame.",
    State.LOCALIZATION_STALE: (
        "Restart the node whose transform on /tf has stopped, or increase --localizer-timeout-s."
    ),
    State.OFF_MAP: "Correct the localizer's pose, or move the robot.",
    State.GOAL_UNREACHABLE: "Send a goal in free space that the robot's body can reach.",
    State.ROUTE_OBSTRUCTED: "Remove the obstacle in view, or send a new goal.",
    State.PATH_EMPTY: "Check the planner's log.",
    State.PATH_STALE: "Publish it again with a current stamp, or increase --path-timeout-s.",
    State.PATH_INVALID: f"The limits are {MAX_PATH_POSE_COUNT:,} poses and {MAX_PATH_LENGTH_M:,} m.",
    State.NO_PATH_TRANSFORM: "Transforms must join its header's frame_id to the odometry's frame.",
}
