"""The safety filter for a batch of simulated cars. Importing this module imports Numba."""

import math
from itertools import batched, groupby
from operator import itemgetter

import numpy as np

from jink.core.arrays import Array, Floats, Ints
from jink.policies.safety.filter import create_context, create_memories
from jink.policies.safety.kernels import RUN_LENGTH, ScanLayout, add_scans, filter_actions
from jink.policies.safety.polar_bins import (
    POLAR_BINS,
    AngularBins,
    find_bin_indices,
    make_beam_bins,
    split_beams,
)
from jink.policies.safety.settings import SafetySettings
from jink.vehicles.car.config import Car

_MIN_CAST_RANGE_M = 2.0  # covers the blind zone and the search for moving obstacles, with their margins
_CAST_MARGIN_M = 0.2  # for the background of a thin obstacle
_MAX_CAST_FRACTION = 0.5  # of the scanner's range; a longer cast saves too little


class BatchSafetyFilter:
    """Filters the actions of cars whose episodes start together. Each step calls both methods, in order.

    Args:
        car: The car, whose scans are the first columns of the observations.
        settings: The speed cap and the margins.
        vehicle_count: The number of cars.
        policy_range_m: The range beyond which the policy ignores the scan.

    Attributes:
        cast_range_m: The range to which the simulator must cast its beams.
    """

    def __init__(
        self, car: Car, settings: SafetySettings, vehicle_count: int, policy_range_m: float = math.inf
    ) -> None:
        self._car = car
        origin_m = complex(*car.laser_m)
        self._context = create_context(car, settings, car.dt_s, car.range_m, origin_m)
        self._memories = create_memories(vehicle_count, origin_m)
        self._predicted_velocities = np.zeros((vehicle_count, 2))
        self._step_count = 0
        moving_range_m = _MIN_CAST_RANGE_M + car.bounding_radius_m + settings.moving_margin_m
        cast_range_m = max(policy_range_m, self._context.braking_range_m + _CAST_MARGIN_M, moving_range_m)
        is_truncated = cast_range_m < _MAX_CAST_FRACTION * car.range_m
        self.cast_range_m = cast_range_m if is_truncated else car.range_m
        # A truncated beam counts as a far return, whether or not the simulator really truncates it.
        no_return_m = math.inf if is_truncated else float(np.float32(car.range_m))
        beam_bins = make_beam_bins(car)
        self._layout = ScanLayout(_list_beam_runs(beam_bins), beam_bins, no_return_m)

    def add_scans(self, observations: Floats, poses: Array) -> Floats:
        """Update the memories with one scan each.

        Args:
            observations: [vehicles, d], float32. The scans may be modified.
            poses: [vehicles, 2], complex: the position and the x axis of each body, in its odometry frame.

        Returns:
            The observations for the policy, whose scans also have the remembered obstacles.

        Raises:
            ValueError: If an argument has the wrong shape.
        """
        vehicle_count = len(self._memories)
        scans_m = observations[:, : self._car.beams]
        if poses.shape != (vehicle_count, 2) or scans_m.shape != (vehicle_count, self._car.beams):
            raise ValueError(
                f"expected {vehicle_count} poses and scans of {self._car.beams} beams; "
                f"got the shapes {poses.shape} and {observations.shape}"
            )
        time_s = self._step_count * self._car.dt_s
        self._step_count += 1
        observations = np.require(observations, np.float32, ["C", "W"])
        poses = np.require(poses, complex, ["C", "W"])
        add_scans(self._context, self._memories, self._layout, observations, poses, time_s)
        return observations

    def filter_actions(self, actions: Floats, measured_velocities: Floats) -> Floats:
        """Return the actions to apply in place of `actions`. Both arguments are [vehicles, 2].

        Raises:
            ValueError: If an argument has the wrong shape.
        """
        predicted = self._predicted_velocities
        if not actions.shape == measured_velocities.shape == predicted.shape:
            raise ValueError(
                f"actions and measured_velocities must have the shape {predicted.shape}; "
                f"got {actions.shape} and {measured_velocities.shape}"
            )
        filtered = np.array(actions, float, order="C")
        measured = np.array(measured_velocities, float, order="C")
        filter_actions(self._context, self._memories, measured, predicted, filtered, self._car.dt_s)
        return filtered.astype(np.float32)

    def select_envs(self, indices: Ints) -> None:
        """Keep only the vehicles at `indices`, in that order."""
        self._memories = self._memories[indices]
        self._predicted_velocities = self._predicted_velocities[indices]


def _list_beam_runs(beam_bins: AngularBins) -> Ints:
    """Return the `runs` of a `ScanLayout`, by the rule that resamples a robot's scan."""
    increment_rad = beam_bins.width_rad * (beam_bins.size > 1)
    beams, angles_rad = split_beams(beam_bins.size, beam_bins.first_center_rad, increment_rad, POLAR_BINS)
    ray_bins = find_bin_indices(POLAR_BINS, np.exp(1j * angles_rad))
    runs = [
        (bin_index, *run, *run[-1:] * (RUN_LENGTH - len(run)))
        for bin_index, rays in groupby(zip(ray_bins.tolist(), beams.tolist(), strict=True), itemgetter(0))
        for run in batched(map(itemgetter(1), rays), RUN_LENGTH, strict=False)
    ]
    return np.array(runs, np.uint16)
