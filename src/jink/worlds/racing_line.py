"""The minimum-curvature line of a track, and the fastest speed profile along a closed curve."""

import math

import numpy as np

from jink.backends.jit import kernel
from jink.core.arrays import Array, Floats
from jink.worlds.track import (
    Centerline,
    compute_curvatures,
    compute_edges,
    compute_tangents,
    resample_curve,
    smooth_curve,
)

_KNOT_SPACING_M = 0.4
_NORMAL_SMOOTHING_M = 0.5
_LINE_SMOOTHING_M = 0.3
_MIN_OFFSET_BOUND_M = 0.01
_MAX_OFFSET_RADII = 0.8  # towards the center of a turn, where the normals would cross
_MIN_CURVATURE_PER_M = 1e-6

_ITERATION_COUNT = 24
_INITIAL_BARRIER = 1e-2
_BARRIER_DECAY = 0.55
_BOUNDARY_FRACTION = 0.95  # of the step to the nearest bound
_BANDWIDTH = 4


def compute_minimum_curvature_line(centerline: Centerline, margin_m: float) -> Array:
    """Minimize the integral of the squared curvature over lateral offsets from the centerline.

    Each turn is weighted by the square of its length relative to the centerline's. That favors the inside of
    a corner, as the usual linearized formulation does, and laps faster than the unweighted optimum.
    The solver is a primal-dual interior-point method with a Gauss-Newton Hessian.

    Args:
        centerline: The centerline and the track's widths.
        margin_m: The distance to keep from both sides. A narrower track is driven on its centerline.

    Returns:
        A closed curve of evenly spaced points.
    """
    knots_m, left_widths_m, right_widths_m, smoothed_m = resample_curve(
        *centerline, smooth_curve(centerline.points_m, _NORMAL_SMOOTHING_M), spacing_m=_KNOT_SPACING_M
    )
    normals = 1j * compute_tangents(smoothed_m)
    # Row 0 is the bound on the left, and row 1 the bound on the right.
    signs = np.array([[1.0], [-1.0]])
    inner_radii_m = 1 / np.maximum(signs * compute_curvatures(smoothed_m), _MIN_CURVATURE_PER_M)
    bounds_m = np.minimum(
        np.stack([left_widths_m, right_widths_m]) - margin_m, _MAX_OFFSET_RADII * inner_radii_m
    )
    bounds_m = np.maximum(bounds_m, _MIN_OFFSET_BOUND_M)

    offsets_m = np.zeros(len(knots_m))
    multipliers = _INITIAL_BARRIER / bounds_m
    for iteration in range(_ITERATION_COUNT):
        barrier = _INITIAL_BARRIER * _BARRIER_DECAY**iteration
        slacks_m = bounds_m - signs * offsets_m
        gradient, diagonals = _linearize_curvature_cost(knots_m + offsets_m * normals, normals)
        diagonals[0] += (multipliers / slacks_m).sum(axis=0)
        step_m = _solve_cyclic_system(diagonals, -gradient - (signs * barrier / slacks_m).sum(axis=0))
        multiplier_steps = (barrier + multipliers * signs * step_m) / slacks_m - multipliers
        offsets_m += _limit_step_size(slacks_m, -signs * step_m) * step_m
        multipliers += _limit_step_size(multipliers, multiplier_steps) * multiplier_steps
    (line_m,) = resample_curve(knots_m + offsets_m * normals)
    return resample_curve(smooth_curve(line_m, _LINE_SMOOTHING_M))[0]


def _limit_step_size(values: Floats, steps: Floats) -> float:
    """Return the largest step size up to 1 at which all of `values` stay positive."""
    return _BOUNDARY_FRACTION / max(_BOUNDARY_FRACTION, float((-steps / values).max()))


def _linearize_curvature_cost(points_m: Array, normals: Array) -> tuple[Floats, Floats]:
    """Return the gradient [n] and the three upper diagonals [3, n] of the Gauss-Newton Hessian.

    The residual of a point is its turning angle times the square root of its share of the length.
    """
    following = np.arange(1, len(points_m) + 1) % len(points_m)
    preceding = np.arange(-1, len(points_m) - 1)
    exit_edges_m = compute_edges(points_m)
    entry_edges_m = exit_edges_m[preceding]
    angles_rad = np.angle(exit_edges_m / entry_edges_m)
    lengths_m = (np.abs(exit_edges_m) + np.abs(entry_edges_m)) / 2
    weights = np.sqrt(lengths_m) / _KNOT_SPACING_M

    def compute_derivative(edges_m: Array, changes: Array, angle_sign: int) -> Floats:
        """Return the derivative of each residual when one of its edges changes by `changes`."""
        log_changes = changes / edges_m  # the relative change of length, and the change of direction
        length_changes = np.abs(edges_m) * log_changes.real / 2
        return weights * (angle_sign * log_changes.imag + angles_rad * length_changes / (2 * lengths_m))

    by_previous = compute_derivative(entry_edges_m, -normals[preceding], -1)
    by_current = compute_derivative(entry_edges_m, normals, -1) + compute_derivative(
        exit_edges_m, -normals, 1
    )
    by_next = compute_derivative(exit_edges_m, normals[following], 1)
    residuals = weights * angles_rad
    gradient = (
        (by_previous * residuals)[following] + by_current * residuals + (by_next * residuals)[preceding]
    )
    diagonals = [
        (by_previous**2)[following] + by_current**2 + (by_next**2)[preceding],
        by_current * by_next + (by_previous * by_current)[following],
        (by_previous * by_next)[following],
    ]
    return gradient, np.array(diagonals)


def _solve_cyclic_system(diagonals: Floats, right_side: Floats) -> Floats:
    """Solve a symmetric cyclic pentadiagonal system, which is banded in the order 0, n - 1, 1, n - 2, ..."""
    from scipy.linalg import solveh_banded

    size = len(right_side)
    indices = np.arange(size)
    ranks = np.minimum(2 * indices, 2 * (size - indices) - 1)
    bands = np.zeros((_BANDWIDTH + 1, size))
    for offset, diagonal in enumerate(diagonals):
        other_ranks = ranks[(indices + offset) % size]
        bands[np.abs(ranks - other_ranks), np.minimum(ranks, other_ranks)] = diagonal
    permuted_side = np.empty(size)
    permuted_side[ranks] = right_side
    return solveh_banded(bands, permuted_side, lower=True, check_finite=False)[ranks]


def compute_speed_profile(curve_m: Array, max_speed_m_s: float, grip_m_s2: float) -> Floats:
    """Return the highest speed in m/s at each point of an evenly sampled closed curve, on a flying lap.

    The magnitudes of the longitudinal and the lateral acceleration sum to at most `grip_m_s2`.
    """
    curvatures_per_m = np.maximum(np.abs(compute_curvatures(curve_m)), _MIN_CURVATURE_PER_M)
    speeds_m_s = np.minimum(max_speed_m_s, np.sqrt(grip_m_s2 / curvatures_per_m))
    _limit_speed_changes(
        speeds_m_s, curvatures_per_m, float(np.abs(compute_edges(curve_m)).mean()), grip_m_s2
    )
    return speeds_m_s


@kernel
def _limit_speed_changes(
    speeds_m_s: Floats, curvatures_per_m: Floats, spacing_m: float, grip_m_s2: float
) -> None:
    """Run a forward pass (acceleration) and a backward pass (braking), each over two laps."""
    point_count = len(speeds_m_s)
    for direction in (1, -1):
        for step in range(2 * point_count):
            index = direction * step % point_count
            next_index = (index + direction) % point_count
            squared_m2_s2 = speeds_m_s[index] ** 2
            available_m_s2 = max(0.0, grip_m_s2 - squared_m2_s2 * curvatures_per_m[index])
            reachable_m_s = math.sqrt(squared_m2_s2 + 2 * available_m_s2 * spacing_m)
            speeds_m_s[next_index] = min(speeds_m_s[next_index], reachable_m_s)
