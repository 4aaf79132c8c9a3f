"""The teacher of `navigate`, which a learner imitates early in training. It ignores moving obstacles."""

import numpy as np

from jink.core.arrays import Floats
from jink.tasks.cars.simulation import PRIVILEGED_SPEC

# These are normalized actions.
_MAX_SPEED = 0.8
_MAX_TURN = 0.9
_TURN_PER_RAD = 0.7
_MAX_STEERING_BEARING_RAD = 1.0  # a car that steers may have to reverse to face a path beyond this


def follow_path_direction(privileged_observations: Floats, can_turn_in_place: bool) -> Floats:
    """Return the normalized speed and turn [cars, 2] toward the shortest path, or zeros for no label."""
    ahead, left = privileged_observations[:, PRIVILEGED_SPEC.get_index("direction")].T
    bearings_rad = np.arctan2(left, ahead)
    speeds = _MAX_SPEED * ahead.clip(min=0) ** 2
    turns = (_TURN_PER_RAD * bearings_rad).clip(-_MAX_TURN, _MAX_TURN)
    has_label = (np.hypot(ahead, left) > 0) & (
        can_turn_in_place | (abs(bearings_rad) < _MAX_STEERING_BEARING_RAD)
    )
    return np.column_stack([speeds, turns]) * has_label[:, None]
