"""The uniform grid's traversal in JAX: a query reads every shape of its cell, without culling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jink.core.arrays import Tensor
from jink.geometry.arcs import Arc, compute_arc_point_distance, compute_arc_segment_distance
from jink.geometry.intersection import intersect_circle, intersect_segment
from jink.geometry.rotations import rotate_2d
from jink.worlds.uniform_grid import UniformGrid

_CIRCLE_FIELD_COUNT = 3
_SEGMENT_FIELD_COUNT = 4
# Sizes are rounded up to multiples of these, so that similar pools share a compiled function.
_SHAPE_COUNT_MULTIPLE = 8
_FLOAT_COUNT_MULTIPLE = 2**20


class NearbyShapes(NamedTuple):
    """The shapes of one cell, relative to a query point. Each array is [slots, ...]."""

    circles: tuple[Tensor, Tensor, Tensor]
    """The x and y of the centers, and the radii."""
    is_circle: Tensor
    """False in the slots after the cell's last circle."""
    segments: tuple[Tensor, Tensor, Tensor, Tensor]
    """The x and y of the first endpoints, and those of the second."""
    is_segment: Tensor

    def cast_rays(self, direction_x: Tensor, direction_y: Tensor, max_range_m: float) -> Tensor:
        """Return the ranges [rays, ...] along world-frame unit directions [rays, ...]."""
        rays = (direction_x[:, None], direction_y[:, None], max_range_m)
        circle_ranges_m = intersect_circle(*rays, *self.circles)
        segment_ranges_m = intersect_segment(*rays, *self.segments)
        return jnp.minimum(
            circle_ranges_m.min(axis=1, where=self.is_circle, initial=max_range_m),
            segment_ranges_m.min(axis=1, where=self.is_segment, initial=max_range_m),
        )

    def touches_swept_disc(self, cos: Tensor, sin: Tensor, arc: Arc, radius_m: float) -> Tensor:
        """Return where a disc of `radius_m` touches a shape along `arc`, from the heading (`cos`, `sin`)."""
        x_m, y_m, circle_radius_m = self.circles
        center_distances_m = compute_arc_point_distance(arc, *rotate_2d(x_m, y_m, cos, -sin))
        ax_m, ay_m, bx_m, by_m = self.segments
        segment_distances_m = compute_arc_segment_distance(
            arc, *rotate_2d(ax_m, ay_m, cos, -sin), *rotate_2d(bx_m, by_m, cos, -sin)
        )
        touches_circle = self.is_circle & (center_distances_m <= radius_m + circle_radius_m)
        touches_segment = self.is_segment & (segment_distances_m <= radius_m)
        return touches_circle.any(axis=0) | touches_segment.any(axis=0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JaxGrid:
    """A `UniformGrid` as a pytree, with the number of shapes that a query reads."""

    cells: Tensor
    shapes: Tensor
    cell_counts: Tensor
    """The numbers of rows and of columns, without padding."""
    cell_size_m: Tensor
    corner_m: Tensor
    circle_slot_count: int = field(metadata={"static": True})
    segment_slot_count: int = field(metadata={"static": True})

    def load_shapes(self, world_index: Tensor, x_m: Tensor, y_m: Tensor) -> NearbyShapes:
        """Return the shapes of the cell of a world-frame point, or of the nearest cell if it is outside."""
        row_count, column_count = self.cell_counts
        column, cell_x_m = self._find_cell_index(x_m - self.corner_m[0], column_count)
        row, cell_y_m = self._find_cell_index(y_m - self.corner_m[1], row_count)
        offset, circle_count, segment_count = jnp.unstack(self.cells[world_index, row, column], axis=-1)
        (x, y, radius), is_circle = self._load_fields(
            offset, circle_count, _CIRCLE_FIELD_COUNT, self.circle_slot_count
        )
        segment_offset = offset + _CIRCLE_FIELD_COUNT * circle_count
        (ax, ay, bx, by), is_segment = self._load_fields(
            segment_offset, segment_count, _SEGMENT_FIELD_COUNT, self.segment_slot_count
        )
        return NearbyShapes(
            (x - cell_x_m, y - cell_y_m, radius),
            is_circle,
            (ax - cell_x_m, ay - cell_y_m, bx - cell_x_m, by - cell_y_m),
            is_segment,
        )

    def _find_cell_index(self, coordinate_m: Tensor, cell_count: Tensor) -> tuple[Tensor, Tensor]:
        """Return the row or column of `coordinate_m`, and the coordinate relative to that cell's center."""
        index = jnp.clip(jnp.floor(coordinate_m / self.cell_size_m), 0, cell_count - 1)
        return index.astype(jnp.int32), coordinate_m - (index + 0.5) * self.cell_size_m

    def _load_fields(
        self, offset: Tensor, shape_count: Tensor, field_count: int, slot_count: int
    ) -> tuple[list[Tensor], Tensor]:
        """Return each field [slots, ...] of the shapes at `offset`, and which slots hold a shape."""
        slots = jnp.arange(slot_count).reshape(slot_count, *offset.ndim * [1])
        fields = [
            self.shapes.at[offset + field_index * shape_count + slots].get(mode="clip")
            for field_index in range(field_count)
        ]
        return fields, slots < shape_count


def convert_grids(grids: Sequence[UniformGrid]) -> list[JaxGrid]:
    """Convert `grids` to pytrees of NumPy arrays, padded to the same shapes so that they can be stacked."""
    cell_shape = np.max([grid.cells.shape for grid in grids], axis=0)
    _, circle_count, segment_count = np.max([grid.cells.max(axis=(0, 1, 2)) for grid in grids], axis=0)
    float_count = _round_up(max(len(grid.shapes) for grid in grids), _FLOAT_COUNT_MULTIPLE)
    return [
        JaxGrid(
            cells=np.pad(
                grid.cells, [(0, excess) for excess in np.subtract(cell_shape, grid.cells.shape).tolist()]
            ),
            shapes=np.pad(grid.shapes, (0, float_count - len(grid.shapes))),
            cell_counts=np.array(grid.cells.shape[1:3], np.int32),
            cell_size_m=np.float32(grid.cell_size_m),
            corner_m=np.array(grid.corner_m, np.float32),
            circle_slot_count=_round_up(circle_count, _SHAPE_COUNT_MULTIPLE),
            segment_slot_count=_round_up(segment_count, _SHAPE_COUNT_MULTIPLE),
        )
        for grid in grids
    ]


def _round_up(count: int, multiple: int) -> int:
    return multiple * math.ceil(count / multiple)
