"""The search graph of a costmap: a quadtree whose leaves are single cells beside obstacles."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jink.core.arrays import Array, Ints
from jink.core.errors import JinkError
from jink.routes.costmap import BLOCK_CELLS, Costmap, pool_minimum

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_NODE_COUNT = 1_000_000
NO_NODE = -1

_LEVEL_COUNT = BLOCK_CELLS.bit_length()
_MERGE_CLEARANCE_SIDES = 0.75  # a block is a leaf if this fraction of its side is free beside the body


class Graph(NamedTuple):
    """A node is a square block of cells. Edges join blocks that touch, and have the cost of their segment."""

    cell_nodes: Ints
    """[rows, columns]: the node that contains each cell, or `NO_NODE` where the body does not fit."""
    positions_m: Array
    """[nodes]: the centers of the blocks."""
    edge_costs: csr_array
    """[nodes, nodes], symmetric."""


def build_graph(costmap: Costmap) -> Graph:
    """Build the graph of `costmap`. Its size grows with the length of the walls, and barely with the area.

    Raises:
        JinkError: If the graph would have over `MAX_NODE_COUNT` nodes.
    """
    from scipy.sparse import csr_array

    cell_nodes, (rows, columns, sides) = _split_into_blocks(costmap)
    node_count = len(rows)
    positions_m = costmap.get_cell_centers(rows + (sides - 1) / 2, columns + (sides - 1) / 2)
    costs = costmap.cost_table[costmap.squared_distances[rows + sides // 2, columns + sides // 2]]

    # Probing the cells around its corners finds each neighbor that is no smaller than a block.
    keys = []
    for probe_rows, probe_columns in itertools.product(
        (rows, rows - 1, rows + sides), (columns, columns - 1, columns + sides)
    ):
        neighbors = cell_nodes[probe_rows, probe_columns]
        is_edge = (neighbors != NO_NODE) & (neighbors != np.arange(node_count))
        is_edge &= (cell_nodes[probe_rows, columns] != NO_NODE) & (cell_nodes[rows, probe_columns] != NO_NODE)
        nodes = np.flatnonzero(is_edge)
        neighbors = neighbors[nodes].astype(np.int64)
        keys += [
            nodes * node_count + neighbors,
            (neighbors * node_count + nodes)[sides[neighbors] != sides[nodes]],
        ]
    sorted_keys = np.sort(np.concatenate(keys))  # several times as fast as `np.unique`
    sources, targets = np.divmod(sorted_keys[np.diff(sorted_keys, prepend=-1) > 0], max(1, node_count))
    weights = np.abs(positions_m[sources] - positions_m[targets]) * (costs[sources] + costs[targets]) / 2
    row_starts = sources.searchsorted(np.arange(node_count + 1))
    edge_costs = csr_array(
        (weights, targets.astype(np.int32), row_starts.astype(np.int32)), (node_count, node_count)
    )
    return Graph(cell_nodes, positions_m, edge_costs)


def _split_into_blocks(costmap: Costmap) -> tuple[Ints, Ints]:
    """Return each cell's node, and [3, nodes]: each node's first row, first column and side in cells."""
    pyramid = [costmap.squared_distances]
    for _ in range(_LEVEL_COUNT - 1):
        pyramid.append(pool_minimum(pyramid[-1], 2))
    block_nodes = np.full(pyramid[-1].shape, NO_NODE, np.int32)
    blocks = []
    node_count = 0
    for level in reversed(range(_LEVEL_COUNT)):
        side = 2**level
        if level:
            clearance_m = costmap.car.bounding_radius_m + _MERGE_CLEARANCE_SIDES * side * costmap.cell_m
            is_allowed = costmap.clearance_table_m >= min(clearance_m, costmap.inflation_radius_m)
        else:
            is_allowed = costmap.cost_table < np.inf
        is_leaf = (pyramid[level] >= int(is_allowed.argmax())) & (block_nodes == NO_NODE)
        rows, columns = np.divmod(np.flatnonzero(is_leaf), is_leaf.shape[1])
        block_nodes[rows, columns] = node_count + np.arange(len(rows))
        node_count += len(rows)
        if node_count > MAX_NODE_COUNT:
            raise JinkError(
                f"the map needs over {MAX_NODE_COUNT:,} nodes, which is the planner's limit: "
                "remove the speckle noise from the map, or crop it"
            )
        blocks.append([side * rows, side * columns, np.full(len(rows), side)])
        if level:
            block_nodes = block_nodes.repeat(2, axis=1).repeat(2, axis=0)
    return block_nodes, np.concatenate(blocks, axis=1)
