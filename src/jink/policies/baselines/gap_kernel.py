"""The compiled form of the follow-the-gap baseline, for batches in a simulator."""

import math

from jink.backends.jit import inline, kernel
from jink.backends.simd import (
    SIMD_WIDTH,
    Float32x16,
    broadcast,
    extract_lane,
    find_min_lane,
    load,
    load_broadcast,
    load_partial,
    make_prefix_mask,
    pop_lowest_bit,
    to_bitmask,
    where,
)
from jink.core.arrays import Floats
from jink.policies.baselines.gap_equations import (
    GapParameters,
    compute_command,
    compute_goal_target,
    compute_heading_cost,
)


@kernel
def step_gap_followers(
    parameters: GapParameters,
    headings_rad: Floats,
    exit_ranges_m: Floats,
    ranges_m: Floats,
    goals_m: Floats,
    selected_headings_rad: Floats,
    actions: Floats,
) -> None:
    """Select a heading and compute the action of each vehicle, as the array form of `GapFollower.step` does.

    Args:
        parameters: The properties of the car, and the gains.
        headings_rad: [headings]: the candidates, of which the middle one is straight ahead.
        exit_ranges_m: [rays, headings padded to whole vectors]: where each ray leaves each corridor.
        ranges_m: [vehicles, rays].
        goals_m: [vehicles, 2] in the body frame, or no rows without a goal.
        selected_headings_rad: [vehicles, 1]: the headings of the previous step, which are updated in place.
        actions: Output [vehicles, 2].
    """
    for index in range(len(ranges_m)):
        target = (0.0, parameters.max_range_m)
        if len(goals_m):
            target = compute_goal_target(parameters, goals_m[index, 0], goals_m[index, 1])
        min_cost = math.inf
        best_heading = 0
        forward_distance_m = 0.0
        for first_heading in range(0, len(headings_rad), SIMD_WIDTH):
            heading_count = len(headings_rad) - first_heading
            free_distances_m = _find_free_distances(
                ranges_m[index], exit_ranges_m, first_heading, parameters.max_range_m
            )
            forward_lane = len(headings_rad) // 2 - first_heading
            if 0 <= forward_lane < SIMD_WIDTH:
                forward_distance_m = extract_lane(free_distances_m, forward_lane)
            candidates_rad = load_partial(headings_rad, first_heading, heading_count)
            costs = compute_heading_cost(
                parameters, candidates_rad, free_distances_m, selected_headings_rad[index, 0], target
            )
            cost = find_min_lane(where(make_prefix_mask(heading_count), costs, math.inf))
            if cost < min_cost:
                min_cost = cost
                lane, _ = pop_lowest_bit(to_bitmask(costs <= cost, heading_count))
                best_heading = first_heading + lane
        heading_rad = headings_rad[best_heading]
        selected_headings_rad[index, 0] = heading_rad
        actions[index, 0], actions[index, 1] = compute_command(parameters, heading_rad, forward_distance_m)


@inline
def _find_free_distances(
    ranges_m: Floats, exit_ranges_m: Floats, first_heading: int, max_range_m: float
) -> Float32x16:
    """Return the range of the nearest return in the corridor of each heading from `first_heading` on."""
    nearest_m = broadcast(max_range_m)
    for ray in range(len(exit_ranges_m)):
        range_m = load_broadcast(ranges_m, ray)
        is_in_corridor = range_m < load(exit_ranges_m, (ray, first_heading))
        nearest_m = min(nearest_m, where(is_in_corridor, range_m, max_range_m))
    return nearest_m
