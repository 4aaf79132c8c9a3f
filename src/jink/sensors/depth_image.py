"""Exact depth images of 3D worlds.

Blocks of solids are culled by the view frustum, and then single solids. Each remaining solid is intersected
with only the rays in its bounding rectangle, `HALF_WIDTH` pixels of a row at a time, by inverse depths.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jink.backends.jit import compile_methods, inline, kernel
from jink.backends.simd import (
    HALF_WIDTH,
    SIMD_WIDTH,
    allocate_stack,
    broadcast,
    load,
    load_broadcast,
    load_half,
    pop_lowest_bit,
    store,
    store_half,
    to_bitmask,
    to_pointer,
    where,
)
from jink.core.arrays import Floats, Ints
from jink.geometry.inverse_depths import (
    EnclosureTarget,
    RayTarget,
    make_box_target,
    make_cylinder_target,
    make_sphere_target,
)
from jink.geometry.rotations import (
    BodyAxes,
    Quaternion,
    Vector3,
    add_scaled,
    compute_body_axes,
    rotate_to_body,
    scale_vector,
)
from jink.geometry.solids import BOX, CYLINDER, SOLID
from jink.sensors.camera import Camera
from jink.sensors.frustum import Frustum, compute_pixel_range, intersects_frustum, make_view_box
from jink.worlds.three_d.index import BOUNDS, SolidIndex, broadcast_vector3, load_lanes, load_solid_axes

compile_methods(RayTarget)

# The vectors of a block that are spilled to the stack, each in the frames of the solids.
_ORIGIN, _HALF_SIZE, _FORWARD, _LEFT, _UP = range(5)
_STACK_VECTOR_SIZE = 3 * SIMD_WIDTH
_STACK_SIZE = 5 * _STACK_VECTOR_SIZE


class RayPattern(NamedTuple):
    """The rays of a `Camera`."""

    column_offsets: Floats
    """Followed by `HALF_WIDTH` NaN values, whose rays leave the pixels of the next row unchanged."""
    row_offsets: Floats
    column_count: int
    frustum: Frustum


def make_ray_pattern(camera: Camera) -> RayPattern:
    """Return the rays of `camera` in the form that `render_depths` takes."""
    column_offsets, row_offsets = camera.compute_pixel_offsets()
    return RayPattern(
        np.append(column_offsets, [np.nan] * HALF_WIDTH).astype(np.float32),
        row_offsets.astype(np.float32),
        camera.columns,
        Frustum(*camera.half_extents, camera.range_m),
    )


def allocate_images(image_count: int, camera: Camera) -> Floats:
    """Return a buffer with a row for each image, padded as `render_depths` requires."""
    padded_count = camera.pixel_count + HALF_WIDTH
    return np.zeros((image_count, padded_count + -padded_count % SIMD_WIDTH), np.float32)


@inline
def _rasterize_solid(
    target: RayTarget, view: BodyAxes, window: tuple[int, int, int, int], pattern: RayPattern, image: Floats
) -> None:
    """Raise the inverse depths of `image` to those of `target`. `view` is in the target's frame."""
    column_start, column_stop, row_start, row_stop = window
    for column in range(column_start, column_stop, HALF_WIDTH):
        column_rays = add_scaled(view.forward, load_half(pattern.column_offsets, column), view.left)
        for row in range(row_start, row_stop):
            rays = add_scaled(column_rays, load_broadcast(pattern.row_offsets, row), view.up)
            pixel = row * pattern.column_count + column
            store_half(image, pixel, max(load_half(image, pixel), target.compute_inverse_depth(rays)))


@inline
def _store_stack_vector(stack: Floats, slot: int, vector: Vector3) -> None:
    store(stack, slot * _STACK_VECTOR_SIZE, vector.x, SIMD_WIDTH)
    store(stack, slot * _STACK_VECTOR_SIZE + SIMD_WIDTH, vector.y, SIMD_WIDTH)
    store(stack, slot * _STACK_VECTOR_SIZE + 2 * SIMD_WIDTH, vector.z, SIMD_WIDTH)


@inline
def _broadcast_lane(stack: Floats, slot: int, lane: int) -> Vector3:
    start = slot * _STACK_VECTOR_SIZE + lane
    return Vector3(
        load_broadcast(stack, start),
        load_broadcast(stack, start + SIMD_WIDTH),
        load_broadcast(stack, start + 2 * SIMD_WIDTH),
    )


@inline
def _transpose_axes(axes: BodyAxes) -> BodyAxes:
    a, b, c = axes
    return BodyAxes(Vector3(a.x, b.x, c.x), Vector3(a.y, b.y, c.y), Vector3(a.z, b.z, c.z))


@inline
def _render_block(
    blocks: Floats, block: int, position_m: Vector3, view: BodyAxes, pattern: RayPattern, image: Floats
) -> None:
    offset_m = add_scaled(load_lanes(blocks, block, SOLID.center_m), -1.0, position_m)
    half_size_m = load_lanes(blocks, block, SOLID.half_size_m)
    axes = load_solid_axes(blocks, block)
    local_view = BodyAxes(
        rotate_to_body(axes, view.forward), rotate_to_body(axes, view.left), rotate_to_body(axes, view.up)
    )
    box = make_view_box(rotate_to_body(view, offset_m), _transpose_axes(local_view), half_size_m)
    frustum = pattern.frustum
    visible_lanes = to_bitmask(intersects_frustum(box, frustum), SIMD_WIDTH)
    if not visible_lanes:
        return
    columns = compute_pixel_range(box.left, box.depth, frustum.half_width, pattern.column_count)
    rows = compute_pixel_range(box.up, box.depth, frustum.half_height, len(pattern.row_offsets))
    visible_lanes &= to_bitmask((columns[0] < columns[1]) & (rows[0] < rows[1]), SIMD_WIDTH)
    column_starts = to_pointer(columns[0])
    column_stops = to_pointer(columns[1])
    row_starts = to_pointer(rows[0])
    row_stops = to_pointer(rows[1])
    stack = allocate_stack(_STACK_SIZE)
    _store_stack_vector(stack, _ORIGIN, scale_vector(-1.0, rotate_to_body(axes, offset_m)))
    _store_stack_vector(stack, _HALF_SIZE, half_size_m)
    _store_stack_vector(stack, _FORWARD, local_view.forward)
    _store_stack_vector(stack, _LEFT, local_view.left)
    _store_stack_vector(stack, _UP, local_view.up)
    while visible_lanes:
        lane, visible_lanes = pop_lowest_bit(visible_lanes)
        window = (
            int(column_starts[lane]),
            int(column_stops[lane]),
            int(row_starts[lane]),
            int(row_stops[lane]),
        )
        origin_m = _broadcast_lane(stack, _ORIGIN, lane)
        size_m = _broadcast_lane(stack, _HALF_SIZE, lane)
        solid_view = BodyAxes(
            _broadcast_lane(stack, _FORWARD, lane),
            _broadcast_lane(stack, _LEFT, lane),
            _broadcast_lane(stack, _UP, lane),
        )
        kind = blocks[block, SOLID.kind, lane]
        if kind == BOX:
            _rasterize_solid(make_box_target(origin_m, size_m), solid_view, window, pattern, image)
        elif kind == CYLINDER:
            _rasterize_solid(make_cylinder_target(origin_m, size_m), solid_view, window, pattern, image)
        else:
            _rasterize_solid(make_sphere_target(origin_m, size_m), solid_view, window, pattern, image)


@inline
def _broadcast_components(vector: Vector3) -> Vector3:
    return Vector3(broadcast(vector.x), broadcast(vector.y), broadcast(vector.z))


@inline
def render_depths(
    index: SolidIndex,
    world_index: int,
    position_m: Vector3,
    attitude: Quaternion,
    pattern: RayPattern,
    image: Floats,
) -> None:
    """Measure the true depth of each pixel, which is 0 from inside a solid.

    Args:
        index: The worlds.
        world_index: The world that the camera is in.
        position_m: The position of the camera.
        attitude: The attitude of the camera, as a unit quaternion.
        pattern: The rays.
        image: A row of `allocate_images`, which receives the pixels from the top left, row by row.
    """
    w, x, y, z = attitude
    view = compute_body_axes(Quaternion(broadcast(w), broadcast(x), broadcast(y), broadcast(z)))
    position_m = _broadcast_components(position_m)
    range_m = pattern.frustum.range_m
    for pixel in range(0, len(image), SIMD_WIDTH):
        store(image, pixel, broadcast(0), SIMD_WIDTH)
    enclosure = make_box_target(
        add_scaled(position_m, -1.0, broadcast_vector3(index.enclosures, world_index, BOUNDS.center_m)),
        broadcast_vector3(index.enclosures, world_index, BOUNDS.half_size_m),
    )
    window = 0, pattern.column_count, 0, len(pattern.row_offsets)
    _rasterize_solid(EnclosureTarget(enclosure), view, window, pattern, image)

    first_block, block_count, first_group = index.spans[world_index]
    for block_offset in range(0, block_count, SIMD_WIDTH):
        group = first_group + block_offset // SIMD_WIDTH
        offset_m = add_scaled(load_lanes(index.groups, group, BOUNDS.center_m), -1.0, position_m)
        half_size_m = load_lanes(index.groups, group, BOUNDS.half_size_m)
        bounds = make_view_box(rotate_to_body(view, offset_m), _transpose_axes(view), half_size_m)
        visible_blocks = to_bitmask(intersects_frustum(bounds, pattern.frustum), block_count - block_offset)
        while visible_blocks:
            lane, visible_blocks = pop_lowest_bit(visible_blocks)
            _render_block(index.blocks, first_block + block_offset + lane, position_m, view, pattern, image)

    for pixel in range(0, len(image), SIMD_WIDTH):
        inverse_depths = load(image, pixel)
        store(image, pixel, where(inverse_depths * range_m > 1.0, 1.0 / inverse_depths, range_m), SIMD_WIDTH)


def render_depth_images(
    index: SolidIndex, camera: Camera, world_indices: ArrayLike, positions_m: Floats, attitudes_wxyz: Floats
) -> Floats:
    """Return noise-free images [n, rows, columns] from n poses, each in its world of `world_indices`."""
    poses = np.ascontiguousarray(np.hstack([positions_m, attitudes_wxyz]), np.float32)
    images = allocate_images(len(poses), camera)
    _fill_images(index, np.full(len(poses), world_indices, np.int64), poses, make_ray_pattern(camera), images)
    return images[:, : camera.pixel_count].reshape(-1, camera.rows, camera.columns)


@kernel
def _fill_images(
    index: SolidIndex, world_indices: Ints, poses: Floats, pattern: RayPattern, images: Floats
) -> None:
    for row in range(len(poses)):
        x_m, y_m, z_m, w, x, y, z = poses[row]
        position_m = Vector3(x_m, y_m, z_m)
        render_depths(index, world_indices[row], position_m, Quaternion(w, x, y, z), pattern, images[row])
