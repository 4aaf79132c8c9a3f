"""Sets up the safety filter and feeds it scans. `SafetyFilter` runs it for one robot, in NumPy."""

import math

import numpy as np

from jink.backends.ops import equation
from jink.core.arrays import Array, Floats
from jink.policies.safety.braking import FilterResult
from jink.policies.safety.footprint import make_footprint, sample_outline
from jink.policies.safety.free_space import tabulate_max_curvatures, update_free_space
from jink.policies.safety.layout import MEMORY_DTYPE, WORKSPACE_DTYPE, FilterContext, Record, get_body_frame
from jink.policies.safety.motion import Action, Frame, MotionEstimate, transform_to_child
from jink.policies.safety.obstacle_memory import (
    MAX_BLIND_RADIUS_M,
    update_blind_radius,
    update_obstacles,
)
from jink.policies.safety.polar_bins import BEARINGS_DEG, DIRECTIONS, FORWARD_BIN, compute_half_view
from jink.policies.safety.recovery import filter_action, is_deadlocked, reset_recovery
from jink.policies.safety.settings import SafetySettings
from jink.policies.safety.traversal import copy_values, find_range_bounds
from jink.vehicles.car.config import Car

_SCAN_TIMEOUT_PERIODS = 1.7  # so that a stop is sent within two periods
_MIN_SCAN_TIMEOUT_S = 0.085  # the scheduling jitter of a scanner much faster than the policy
_SPEED_TOLERANCE = 1.2  # a car may be this much faster than its nominal limit


def compute_scan_timeout(scan_period_s: float) -> float:
    """Return the time after a scan at which a robot is stopped, unless another scan arrives."""
    return max(_SCAN_TIMEOUT_PERIODS * scan_period_s, _MIN_SCAN_TIMEOUT_S)


def create_context(
    car: Car, settings: SafetySettings, scan_period_s: float, scan_range_m: float, origin_m: complex
) -> FilterContext:
    """Return the parameters of a filter, with a new workspace.

    Args:
        car: The car's body and limits.
        settings: The speed cap and the margins.
        scan_period_s: The time between scans.
        scan_range_m: The scanner's range. The car must be able to stop within it.
        origin_m: The scanner's position in the body frame.
    """
    footprint = make_footprint(car)
    workspace = np.zeros(1, WORKSPACE_DTYPE)[0]
    workspace["outline_m"] = sample_outline(footprint)
    workspace["body_ranges_m"] = car.compute_footprint_ranges(np.radians(BEARINGS_DEG))
    workspace["boundary_m"] = complex(*car.laser_m) + workspace["body_ranges_m"] * DIRECTIONS
    workspace["max_curvatures_per_m"] = tabulate_max_curvatures(footprint, origin_m)
    max_speed_m_s = settings.max_speed_m_s or math.inf
    margin_m = settings.resolve_margin(car)
    response_time_s = car.latency_s + car.lag_s
    command_timeout_s = compute_scan_timeout(scan_period_s)
    speed_m_s = _SPEED_TOLERANCE * min(car.speed_m_s, max_speed_m_s)
    braking_s = speed_m_s / (2 * settings.braking_fraction * car.acceleration_m_s2)
    enclosing_range_m = abs(origin_m) + abs(footprint.center_m) + footprint.bounding_radius_m + 2 * margin_m
    return FilterContext(
        footprint=footprint,
        wheelbase_m=0.0 if car.can_turn_in_place else car.turning_radius_m * math.tan(car.turn_limit),
        turn_limit=car.turn_limit,
        forward_limit_m_s=car.speed_m_s,
        reverse_limit_m_s=car.max_reverse_speed_m_s,
        acceleration_m_s2=car.acceleration_m_s2,
        lateral_acceleration_m_s2=car.dynamics.compute_max_cornering_speed(1.0) ** 2,
        turn_change_limit_per_s=car.turn_change_limit_per_s,
        response_time_s=response_time_s,
        command_timeout_s=command_timeout_s,
        max_travel_m=max(scan_range_m - 2 * car.bounding_radius_m, scan_range_m / 2),
        enclosing_range_m=enclosing_range_m,
        braking_range_m=speed_m_s * (command_timeout_s + response_time_s + braking_s) + enclosing_range_m,
        max_speed_m_s=max_speed_m_s,
        margin_m=margin_m,
        moving_margin_m=settings.moving_margin_m,
        braking_fraction=settings.braking_fraction,
        understeer=settings.understeer,
        swerve=settings.swerve,
        workspace=workspace,
    )


def create_memories(vehicle_count: int, origin_m: complex) -> Array:
    """Return the memories of vehicles before their first scan, with scanners at `origin_m`."""
    memories = np.zeros(vehicle_count, MEMORY_DTYPE)
    memories["origin_m"] = origin_m
    memories["x_axis"] = 1
    memories["multi_point_sign"] = 1
    memories["shortest_range_m"] = memories["blind_radius_m"] = MAX_BLIND_RADIUS_M
    _reset_observed_space(memories)
    return memories


def _reset_observed_space(memory: Record) -> None:
    """Discard all that depends on the pose or the clock, in one memory or in an array of them."""
    memory["ranges_m"] = np.nan
    memory["nearest_range_m"] = math.inf
    memory["remembered_count"] = memory["scan_count"] = memory["path_count"] = 0
    memory["scan_times_s"] = memory["path_times_s"] = -math.inf
    reset_recovery(memory)


@equation
def add_scan(context: FilterContext, memory: Record, frame: Frame, time_s: float, range_min_m: float) -> None:
    """Update `memory` with the scan in the workspace's `ranges_m`, which was taken in the body `frame`."""
    ranges_m = context.workspace["ranges_m"]
    nearest_m, farthest_m = find_range_bounds(ranges_m)
    update_obstacles(context, memory, frame, time_s, farthest_m == math.inf)
    copy_values(ranges_m, memory["ranges_m"])
    memory["position_m"] = frame.position_m
    memory["x_axis"] = frame.x_axis
    memory["time_s"] = time_s
    memory["nearest_range_m"] = nearest_m
    memory["half_view_deg"] = compute_half_view(ranges_m)
    update_blind_radius(context, memory, range_min_m)
    if memory["half_view_deg"] < FORWARD_BIN:
        update_free_space(context, memory)


def get_remembered_points(memory: Record) -> Array:
    """Return the body-frame points of the obstacles that the last scan is missing."""
    return transform_to_child(get_body_frame(memory), memory["remembered_m"][: memory["remembered_count"]])


class SafetyFilter:
    """The safety filter of one robot. The arguments are those of `create_context`."""

    def __init__(
        self, car: Car, settings: SafetySettings, scan_period_s: float, scan_range_m: float, origin_m: complex
    ) -> None:
        self._context = create_context(car, settings, scan_period_s, scan_range_m, origin_m)
        self._memory = create_memories(1, origin_m)[0]

    @property
    def blind_radius_m(self) -> float:
        """The range under which an obstacle may give no return."""
        return float(self._memory["blind_radius_m"])

    @property
    def is_deadlocked(self) -> bool:
        """Whether the policy's action has been blocked for 3 s."""
        return is_deadlocked(self._memory)

    @property
    def stop_turn(self) -> float:
        """The turn command to send with a stop: the steering angle of an arc on which the car can stop."""
        return float(self._memory["stop_turn"])

    def reset(self) -> None:
        """Discard the memory, after a discontinuity of the pose or the clock."""
        _reset_observed_space(self._memory)

    def cancel_recovery(self) -> None:
        """Cancel a replacement of the policy's action that is in progress."""
        reset_recovery(self._memory)

    def add_scan(
        self, ranges_m: Floats, origin_m: complex, range_min_m: float, frame: Frame, time_s: float
    ) -> Array:
        """Update the memory with a scan.

        Args:
            ranges_m: [BIN_COUNT]. NaN is unobserved, +inf is no return, and 0 is too close to measure.
            origin_m: The scanner's position in the body frame.
            range_min_m: The minimum range that the scanner declares.
            frame: The body frame at the time of the scan, in the odometry frame.
            time_s: The scan's time.

        Returns:
            The body-frame points of the remembered obstacles, which the scan is missing.
        """
        self._context.workspace["ranges_m"] = ranges_m
        self._memory["origin_m"] = origin_m
        add_scan(self._context, self._memory, frame, time_s, range_min_m)
        return get_remembered_points(self._memory)

    def filter_action(self, action: Action, motion: MotionEstimate) -> FilterResult:
        """Return the action to apply in place of the policy's `action`, given the last scan."""
        result = filter_action(self._context, self._memory, action, motion)
        return result._replace(action=Action(*map(float, result.action)))
