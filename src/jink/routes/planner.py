"""Plans a minimum-cost path on a map, with NumPy and SciPy alone."""

import functools
import math
from functools import cached_property

import numpy as np

from jink.core.arrays import Array, Floats, Ints
from jink.core.errors import JinkError
from jink.routes.costmap import Costmap
from jink.routes.graph import NO_NODE, Graph, build_graph
from jink.vehicles.car.config import Car
from jink.worlds.occupancy import Occupancy

_MAX_START_OFFSET_RADII = 3  # to the nearest traversable cell, which allows for localization error
_START_SPREAD_CELLS = 1.5  # the nearest cell may be isolated, so the search starts from all that are as near
_SAMPLES_PER_CELL = 2
_COST_TOLERANCE = 1e-6
_MAX_VERTEX_COST = 1e9  # replaces infinity, whose product with a length of 0 is NaN
_CACHED_PATH_COUNT = 2_048


class InvalidStartError(JinkError):
    """The start of a path is not in the map's free space."""


class UnreachableGoalError(JinkError):
    """No path through the map's free space leads to the goal."""


class Planner:
    """Plans paths for one car on one map. The map is processed in the first call of `plan_path`.

    Args:
        occupancy: The map. Only its free cells are traversable.
        car: The car, whose footprint sets the clearance.
        goal_tolerance_m: The distance from a goal within which a traversable cell must lie.
    """

    def __init__(self, occupancy: Occupancy, car: Car, goal_tolerance_m: float) -> None:
        self._occupancy = occupancy
        self._car = car
        self._goal_tolerance_m = goal_tolerance_m
        self.node_count = 0
        """The size of the graph that was last searched."""
        # Every policy of a comparison has the same episodes.
        self._plan_cached_path = functools.lru_cache(_CACHED_PATH_COUNT)(self._plan_static_path)

    @cached_property
    def costmap(self) -> Costmap:
        return Costmap.from_occupancy(self._occupancy, self._car)

    @cached_property
    def graph(self) -> Graph:
        return build_graph(self.costmap)

    def plan_path(self, start_m: complex, goal_m: complex, obstacles_m: Array | None = None) -> Array:
        """Return the vertices of a path from `start_m` to `goal_m`, in the map frame.

        Args:
            start_m: The first vertex.
            goal_m: The last vertex.
            obstacles_m: Points on obstacles that the map lacks.

        Raises:
            InvalidStartError: If no traversable cell is near `start_m`.
            UnreachableGoalError: If no path ends within the goal tolerance of `goal_m`.
            JinkError: If the map has no free cell, or is over a size limit.
        """
        if obstacles_m is None or not len(obstacles_m):
            return self._plan_cached_path(start_m, goal_m).copy()
        costmap = self.costmap.add_obstacles(obstacles_m)
        return self._search_graph(costmap, build_graph(costmap), start_m, goal_m)

    def _plan_static_path(self, start_m: complex, goal_m: complex) -> Array:
        return self._search_graph(self.costmap, self.graph, start_m, goal_m)

    def _search_graph(self, costmap: Costmap, graph: Graph, start_m: complex, goal_m: complex) -> Array:
        from scipy.sparse.csgraph import dijkstra

        self.node_count = len(graph.positions_m)
        max_offset_m = max(_MAX_START_OFFSET_RADII * self._car.bounding_radius_m, costmap.cell_m)
        start_nodes, offsets_m = _find_nodes_near(costmap, graph, start_m, max_offset_m)
        if not len(start_nodes):
            raise InvalidStartError(f"the start at {format_point(start_m)} is not in the map's free space")
        start_nodes = start_nodes[offsets_m <= offsets_m.min() + _START_SPREAD_CELLS * costmap.cell_m]
        costs, predecessors, _ = dijkstra(
            graph.edge_costs, indices=np.unique(start_nodes), return_predecessors=True, min_only=True
        )
        tolerance_m = max(self._goal_tolerance_m, costmap.cell_m / math.sqrt(2))
        goal_nodes, offsets_m = _find_nodes_near(costmap, graph, goal_m, tolerance_m)
        is_reachable = costs[goal_nodes] < np.inf
        if not is_reachable.any():
            raise UnreachableGoalError(
                f"no path through the map's free space leads from {format_point(start_m)} to the goal at "
                f"{format_point(goal_m)}, for a body {2 * min(self._car.half_extents_m):.3g} m wide"
            )
        nodes = [goal_nodes[np.where(is_reachable, offsets_m, np.inf).argmin()]]
        while predecessors[nodes[-1]] >= 0:
            nodes.append(predecessors[nodes[-1]])
        return _shorten_path(costmap, np.concatenate([[start_m], graph.positions_m[nodes[::-1]], [goal_m]]))


def format_point(point_m: complex) -> str:
    """Return `point_m` as "(x, y)"."""
    return f"({point_m.real:.4g}, {point_m.imag:.4g})"


def _find_nodes_near(
    costmap: Costmap, graph: Graph, point_m: complex, max_distance_m: float
) -> tuple[Ints, Floats]:
    """Return the node and the distance of each traversable cell within `max_distance_m` of `point_m`."""
    row, column = costmap.get_cell_indices(point_m)
    margin = math.ceil(max_distance_m / costmap.cell_m)
    first_row = max(0, int(row) - margin)
    first_column = max(0, int(column) - margin)
    window = graph.cell_nodes[first_row : row + margin + 1, first_column : column + margin + 1]
    rows, columns = np.nonzero(window != NO_NODE)
    distances_m = np.abs(costmap.get_cell_centers(first_row + rows, first_column + columns) - point_m)
    is_near = distances_m <= max_distance_m
    return window[rows, columns][is_near], distances_m[is_near]


def _shorten_path(costmap: Costmap, vertices_m: Array) -> Array:
    """Replace parts of a path by segments that have no higher total cost and no higher peak cost.

    The graph's edges have few directions, so its paths zigzag. As in the Douglas-Peucker algorithm, a part
    that cannot be replaced is split at the vertex that is farthest from the segment.
    """
    vertex_costs = costmap.get_costs(vertices_m)
    costs_per_m = np.maximum(vertex_costs[1:], vertex_costs[:-1]).clip(max=_MAX_VERTEX_COST)
    edge_costs = np.abs(np.diff(vertices_m)) * costs_per_m
    is_kept = np.ones(len(vertices_m), bool)
    parts = [(0, len(vertices_m) - 1)]
    while parts:
        first, last = parts.pop()
        if last - first < 2:
            continue
        chord_m = vertices_m[last] - vertices_m[first]
        sample_count = 1 + int(_SAMPLES_PER_CELL * abs(chord_m) / costmap.cell_m)
        costs = costmap.get_costs(vertices_m[first] + np.arange(sample_count + 1) * (chord_m / sample_count))
        peak_cost = costs.max()
        if (
            peak_cost < np.inf
            and peak_cost <= vertex_costs[first : last + 1].max()
            and abs(chord_m) * costs.mean() <= edge_costs[first:last].sum() + _COST_TOLERANCE
        ):
            is_kept[first + 1 : last] = False
            continue
        deviations = ((vertices_m[first + 1 : last] - vertices_m[first]) * chord_m.conjugate()).imag
        split = first + 1 + int(np.abs(deviations).argmax())
        parts += [(first, split), (split, last)]
    return vertices_m[is_kept]
