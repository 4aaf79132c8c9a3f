"""The compiled form of the velocity-obstacle baseline's search, for batches in a simulator."""

from jink.backends.jit import inline, kernel
from jink.backends.simd import SIMD_WIDTH, Float32x16, broadcast, load, store
from jink.core.arrays import Floats
from jink.policies.baselines.obstacle_tracker import ABSENT_M, TRACK_COUNT
from jink.policies.baselines.velocity_obstacle_equations import (
    CostParameters,
    Obstacle,
    PathSegment,
    compute_obstacle_distance,
    compute_segment_cost,
    make_segment,
)


@kernel
def compute_primitive_costs(
    parameters: CostParameters,
    times_s: Floats,
    waypoints_m: Floats,
    obstacles: Floats,
    goals_m: Floats,
    costs: Floats,
) -> None:
    """Sum the costs of the segments of each primitive, with the primitives in the SIMD lanes.

    Args:
        parameters: The weights.
        times_s: [waypoints].
        waypoints_m: [vehicles, waypoints, 2, primitives], with a multiple of `SIMD_WIDTH` primitives.
        obstacles: [vehicles, fields of `Obstacle`, obstacles]: `TRACK_COUNT` discs, then the returns.
        goals_m: [vehicles, 2].
        costs: Output [vehicles, primitives].
    """
    for index in range(len(costs)):
        goal_m = (goals_m[index, 0], goals_m[index, 1])
        for first_primitive in range(0, costs.shape[1], SIMD_WIDTH):
            cost = broadcast(0.0)
            goal_distance_m = broadcast(ABSENT_M)
            for waypoint in range(len(times_s) - 1):
                segment = make_segment(
                    _load_waypoints(times_s, waypoints_m[index], waypoint, first_primitive),
                    _load_waypoints(times_s, waypoints_m[index], waypoint + 1, first_primitive),
                )
                obstacle_distances_m = (
                    _find_obstacle_distance(segment, obstacles[index], 0, TRACK_COUNT),
                    _find_obstacle_distance(segment, obstacles[index], TRACK_COUNT, obstacles.shape[2]),
                )
                segment_cost, goal_distance_m = compute_segment_cost(
                    parameters, segment, obstacle_distances_m, goal_m, goal_distance_m
                )
                cost += segment_cost
            store(costs, (index, first_primitive), cost, SIMD_WIDTH)


@inline
def _load_waypoints(
    times_s: Floats, waypoints_m: Floats, waypoint: int, first_primitive: int
) -> tuple[float, Float32x16, Float32x16]:
    x_m = load(waypoints_m, (waypoint, 0, first_primitive))
    y_m = load(waypoints_m, (waypoint, 1, first_primitive))
    return times_s[waypoint], x_m, y_m


@inline
def _find_obstacle_distance(segment: PathSegment, obstacles: Floats, start: int, stop: int) -> Float32x16:
    distance_m = broadcast(ABSENT_M)
    for index in range(start, stop):
        fields = obstacles[:, index]
        obstacle = Obstacle(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5])
        if obstacle.x_m < ABSENT_M:
            distance_m = min(distance_m, compute_obstacle_distance(segment, obstacle))
    return distance_m
