"""The metrics of `roam` and `navigate`, computed from ground-truth trajectories."""

import math
from typing import TYPE_CHECKING

import numpy as np

from jink.core.arrays import Array, Bools, Floats
from jink.tasks import ground_metrics
from jink.tasks.cars.config import STATE_SPEC
from jink.tasks.task import FailureCause, Figure, Trajectories
from jink.vehicles.car.config import Car

if TYPE_CHECKING:  # these modules import Numba
    from jink.worlds.clearance import Region
    from jink.worlds.laps import Lap

# The simple car's window of 2.5 s and cell of 5 m, in bounding radii of the car.
WINDOW_RADII = 30
_CELL_RADII = 4

_CELL_KEY_STRIDES = np.array([2**31, 1])  # combine a cell's column and row into one integer
_CELL_RASTER_STRIDE = 2
_MAX_STUCK_WINDOWS = 5
_STUCK_EPISODE_DIVISOR = 3  # in a short episode, the last third is tested

_ARRIVAL_ROUNDING_M = 1e-3  # trajectories are float32
_SCORE_TIME_RATIOS = (2, 8)  # BARN clips the time to these multiples of the reference time

ROAM_METRICS = (
    *ground_metrics.METRICS,
    Figure("pace_m_s", "pace (m/s)", "mean", weight="windows", better="higher", bounds=(0, math.inf)),
    Figure("stuck", "stuck at the end", "rate", better="lower"),
    Figure(
        "lap_m_s",
        "progress round a loop (m/s)",
        "mean",
        weight="seconds",
        optional=True,
        better="higher",
        bounds=(0, math.inf),
    ),
)
NAVIGATE_METRICS = (
    Figure("success", "success", "rate", better="higher"),
    Figure("score", "score", "mean", better="higher", bounds=(0, 0.5)),
    Figure("crashed", "crashed", "rate", better="lower"),
    Figure("arrival_s", "time to arrive (s)", "median", better="lower"),
)
NAVIGATE_FAILURE_CAUSES = (
    FailureCause("collision", "collision", "crashed"),
    FailureCause("timeout", "timeout", "crashed", failing_value=False),
)


def compute_window_s(car: Car) -> float:
    """Return the duration of the windows in which straightness and net speed are measured."""
    return WINDOW_RADII * car.bounding_radius_m / car.speed_m_s


def count_coverage_cells(region: Region, car: Car) -> int:
    """Return the number of coverage cells that `region` overlaps; at least 1."""
    stride = _CELL_RASTER_STRIDE
    overlaps = region.cells[::stride, ::stride]
    for axis, coordinates_m in zip((1, 0), region.get_axes_m(), strict=True):
        cell_indices = _compute_cell_indices(coordinates_m[::stride], car)
        (first_cells,) = (cell_indices.searchsorted(cell_indices) == np.arange(len(cell_indices))).nonzero()
        overlaps = np.logical_or.reduceat(overlaps, first_cells, axis)
    return max(1, int(overlaps.sum()))


def compute_roam_outcomes(
    trajectories: Trajectories, car: Car, loop: tuple[Region, Lap] | None
) -> dict[str, Array]:
    """Compute the outcomes of `ROAM_METRICS` for each episode.

    Args:
        trajectories: The episodes.
        car: The car, whose size and speed scale the windows and cells.
        loop: The region and lap of the world, if the world is fixed and has a loop; otherwise None.

    Returns:
        One value for each episode, by outcome. It is NaN where the outcome is undefined.
    """
    states = STATE_SPEC.unpack(trajectories.pad_with_final_state())
    positions_m = states["position_m"]
    collided = trajectories.terminated
    durations_s = trajectories.steps * car.dt_s
    window_steps = max(1, round(compute_window_s(car) / car.dt_s))
    window_counts = trajectories.steps // window_steps

    is_in_full_window = np.arange(len(positions_m) - 1)[:, None] < window_counts * window_steps
    path_lengths_m = _sum_distances(positions_m, is_in_full_window)
    path_lengths_m = np.maximum(path_lengths_m, window_counts * car.bounding_radius_m)
    displacements_m = _sum_distances(
        positions_m[::window_steps], is_in_full_window[window_steps - 1 :: window_steps]
    )
    coverage = np.minimum(1, _count_visited_cells(positions_m, car) / states["coverage_cell_count"][0])
    lap_progress_m = np.abs(_compute_lap_progress(positions_m, *loop)) if loop else np.nan
    return {
        "seconds": durations_s,
        "failed": collided,
        "windows": window_counts,
        "straightness": displacements_m / np.where(window_counts, path_lengths_m, np.nan),
        "coverage": np.where(collided, np.nan, coverage),
        "pace_m_s": displacements_m
        / np.where(window_counts, window_counts * window_steps * car.dt_s, np.nan),
        "stuck": ~collided & _is_stationary_at_end(positions_m, window_steps, car),
        "lap_m_s": lap_progress_m / durations_s,
    }


def compute_navigate_outcomes(
    trajectories: Trajectories,
    dt_s: float,
    reference_speed_m_s: float,
    goal_tolerance_m: float,
    has_waypoints: bool = False,
) -> dict[str, Array]:
    """Compute the outcomes of `NAVIGATE_METRICS` for each episode.

    The score is the BARN Challenge's: success x T / clip(time, 2 T, 8 T), where T is the reference time.

    Args:
        trajectories: The episodes.
        dt_s: The control period.
        reference_speed_m_s: The speed that converts an episode's reference length to T.
        goal_tolerance_m: The distance from the goal within which the car has arrived.
        has_waypoints: Whether a car that is at the goal when its time runs out has waypoints left.

    Returns:
        One value for each episode, by outcome. It is NaN where the outcome is undefined.
    """
    final_state = STATE_SPEC.unpack(trajectories.last())
    durations_s = trajectories.steps * dt_s
    collided = final_state["collided"] > 0
    goal_distances_m = np.linalg.norm(final_state["position_m"] - final_state["goal_m"], axis=1)
    success = (goal_distances_m <= goal_tolerance_m + _ARRIVAL_ROUNDING_M) & ~collided
    if has_waypoints:
        success &= trajectories.terminated
    reference_s = final_state["reference_length_m"] / reference_speed_m_s
    min_ratio, max_ratio = _SCORE_TIME_RATIOS
    return {
        "seconds": durations_s,
        "failed": ~success,
        "success": success,
        "score": success
        * reference_s
        / np.clip(durations_s, min_ratio * reference_s, max_ratio * reference_s),
        "crashed": collided,
        "arrival_s": np.where(success, durations_s, np.nan),
    }


def _compute_cell_indices(coordinates_m: Floats, car: Car) -> Array:
    """Return the row or column of the square cell that contains each coordinate."""
    return np.floor(coordinates_m / (_CELL_RADII * car.bounding_radius_m)).astype(np.int64)


def _count_visited_cells(positions_m: Floats, car: Car) -> Array:
    cell_keys = np.sort(_compute_cell_indices(positions_m, car) @ _CELL_KEY_STRIDES, axis=0)
    return 1 + np.count_nonzero(np.diff(cell_keys, axis=0), axis=0)


def _sum_distances(positions_m: Floats, mask: Bools) -> Floats:
    """Sum, for each episode, the distances between consecutive positions where `mask` is true."""
    return np.sum(np.linalg.norm(np.diff(positions_m, axis=0), axis=-1), axis=0, where=mask)


def _is_stationary_at_end(positions_m: Floats, window_steps: int, car: Car) -> Bools:
    """Return whether the final positions of each episode span less than the width of a cell."""
    step_count = min(_MAX_STUCK_WINDOWS * window_steps, len(positions_m) // _STUCK_EPISODE_DIVISOR)
    extents_m = np.ptp(positions_m[-max(window_steps, step_count) :], axis=0)
    return extents_m.max(axis=-1) < _CELL_RADII * car.bounding_radius_m


def _compute_lap_progress(positions_m: Floats, region: Region, lap: Lap) -> Floats:
    """Return the signed net distance in meters along `lap`, where a full lap has length `lap.length_m`."""
    lap_positions_m = np.nan_to_num(lap.along_m[region.get_cell_indices(positions_m)], posinf=np.nan)
    changes_m = (np.diff(lap_positions_m, axis=0) + lap.length_m / 2) % lap.length_m - lap.length_m / 2
    return np.nansum(changes_m, axis=0)
