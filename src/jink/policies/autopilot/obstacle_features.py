"""The obstacle features: the free distance along each candidate heading, as a proximity.

Each return above the ground, and each landmark, is a circle in the horizontal plane. These are the equations
for one circle or one heading; each backend implements the iteration. A landmark is a past return,
which keeps an obstacle in the features after it leaves the field of view.
"""

from typing import NamedTuple

import numpy as np

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.core.arrays import Floats
from jink.geometry.rotations import Vector3, rotate_to_world, scale_vector
from jink.policies.autopilot.ego_features import Motion
from jink.policies.autopilot.layout import HEADINGS_RAD, LANDMARK_COUNT, Course
from jink.policies.autopilot.validity import replace_invalid

HEADING_COSINES = np.cos(HEADINGS_RAD)
HEADING_SINES = np.sin(HEADINGS_RAD)

RADIUS_MARGIN = 1.2
"""The factor on the vehicle's radius, since a return is rarely the nearest point of its obstacle."""

# A return is the ground if its height is under the tolerance plus the slope times its range.
_GROUND_TOLERANCE_M = 0.1
_GROUND_TOLERANCE_SLOPE = 0.03
_MAX_RETURN_RANGE_FRACTION = 0.985  # noise can shorten a range that has no return
_MAX_RADIUS_TO_DISTANCE = 0.95
_MAX_LANDMARK_RANGE_FRACTION = 0.5
_LANDMARK_INTERVAL_STEPS = 2


class ObstacleParameters(NamedTuple):
    """The constants of the obstacle features."""

    beam_directions: Floats
    """[3, beams]: unit vectors in the body frame."""
    max_range_m: float
    inflation_radius_m: float
    """The radius of the circle around a point obstacle that the vehicle's center must not enter."""
    cone_slope: float
    """The tangent of a beam's half angle: the lateral uncertainty of a return for each meter of range."""


class Circles(NamedTuple):
    """Inflated obstacles. Their centers are relative to the vehicle, along the world axes."""

    x_m: Real
    y_m: Real
    radius_m: Real
    is_valid: Condition


class LandmarkSchedule(NamedTuple):
    """Whether and where a step stores a landmark."""

    is_due: Condition
    slot_index: Real
    side: Real
    """1 if the landmark is taken from the left of the course, and -1 if from the right."""


@equation
def project_returns(
    parameters: ObstacleParameters, motion: Motion, directions: Vector3, ranges_m: Real
) -> Circles:
    """Project the beams' returns onto the horizontal plane.

    Args:
        parameters: The constants of the sensor and the vehicle.
        motion: The vehicle's estimated state.
        directions: The beams' unit vectors in the body frame.
        ranges_m: The measured range of each beam, which may be NaN.

    Returns:
        A circle for each beam, which is invalid if the beam has no return or hits the ground.
    """
    x_m, y_m, z_m = scale_vector(ranges_m, rotate_to_world(motion.axes, directions))
    ground_limit_m = _GROUND_TOLERANCE_M + (_GROUND_TOLERANCE_SLOPE + parameters.cone_slope) * ranges_m
    is_above_ground = z_m + motion.estimate.position_m.z > ground_limit_m
    has_return = (ranges_m > 0) & (ranges_m < _MAX_RETURN_RANGE_FRACTION * parameters.max_range_m)
    radius_m = parameters.inflation_radius_m + parameters.cone_slope * ranges_m
    return Circles(x_m, y_m, _limit_radius(x_m, y_m, radius_m), has_return & is_above_ground)


@equation
def project_landmarks(
    parameters: ObstacleParameters, motion: Motion, world_x_m: Real, world_y_m: Real
) -> Circles:
    """Return a circle for each landmark, which is invalid if it is empty, behind or out of range."""
    x_m = world_x_m - motion.estimate.position_m.x
    y_m = world_y_m - motion.estimate.position_m.y
    is_occupied = abs(world_x_m) + abs(world_y_m) > 0
    is_ahead = x_m * motion.course.cos + y_m * motion.course.sin > -parameters.inflation_radius_m
    is_in_range = x_m * x_m + y_m * y_m < parameters.max_range_m * parameters.max_range_m
    radius_m = _limit_radius(x_m, y_m, parameters.inflation_radius_m)
    return Circles(x_m, y_m, radius_m, is_occupied & is_ahead & is_in_range)


@equation
def _limit_radius(x_m: Real, y_m: Real, radius_m: Real) -> Real:
    """Limit `radius_m` so that the circle at (`x_m`, `y_m`) does not contain the vehicle's center."""
    return ops.minimum(radius_m, _MAX_RADIUS_TO_DISTANCE * ops.sqrt(x_m * x_m + y_m * y_m))


@equation
def compute_proximity(distance_m: Real, max_range_m: float) -> Real:
    """Return the proximity of `distance_m`: a convex function from 2 at 0 to 0 at `max_range_m`."""
    fraction = distance_m * (1 / max_range_m)
    return 2 * (1 - fraction) / (1 + 2 * fraction)


@equation
def compute_beam_proximity(range_m: Real, max_range_m: float) -> Real:
    """Return the proximity of `range_m`. An invalid `range_m` is treated as `max_range_m`."""
    return compute_proximity(ops.clip(replace_invalid(range_m, max_range_m), 0.0, max_range_m), max_range_m)


@equation
def _compute_remainder(count: Real, period: int) -> Real:
    """Return `count % period`. jax2onnx cannot convert `%` or `//` for a batch of unknown size."""
    return count - period * ops.floor(count / period)


@equation
def compute_landmark_schedule(step_counter: Real) -> LandmarkSchedule:
    """Return the schedule at `step_counter`. Updates fill the slots in order and alternate `side`."""
    update_index = ops.floor(step_counter / _LANDMARK_INTERVAL_STEPS)
    return LandmarkSchedule(
        is_due=_compute_remainder(step_counter, _LANDMARK_INTERVAL_STEPS) == 0,
        slot_index=_compute_remainder(update_index, LANDMARK_COUNT),
        side=1 - 2 * _compute_remainder(update_index, 2),
    )


@equation
def increment_step_counter(step_counter: Real) -> Real:
    """Return `step_counter` + 1, which wraps to 1 after one period of the landmark schedule."""
    return _compute_remainder(step_counter, _LANDMARK_INTERVAL_STEPS * LANDMARK_COUNT) + 1


@equation
def is_landmark_candidate(
    parameters: ObstacleParameters, course: Course, side: Real, returns: Circles, ranges_m: Real
) -> Condition:
    """Return whether each of `returns` is valid, within the landmark range and on `side` of `course`."""
    lateral_m = course.cos * returns.y_m - course.sin * returns.x_m
    is_close = ranges_m < _MAX_LANDMARK_RANGE_FRACTION * parameters.max_range_m
    return returns.is_valid & is_close & (side * lateral_m > -parameters.inflation_radius_m)
