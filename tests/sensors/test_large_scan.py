"""Scans of many beams with occlusion and back-face culling, against brute force."""

import numpy as np
import pytest
from scipy import ndimage

from jink.tasks import make_task
from jink.tasks.cars.config import STATE_SPEC
from jink.tasks.task import Split
from tests import references
from tests.factories import write_map

TOLERANCE_M = 1e-3


def assert_scans_match_reference(settings, pose_count):
    task = make_task("roam", {"noise_m": 0, "dropout": 0} | settings)
    env = task.make_rewardless_eval_env(Split.TEST, 0, range(pose_count))
    observations, _ = env.reset()
    car = task.vehicle
    for index, state in enumerate(env.get_true_state()):
        heading = complex(*STATE_SPEC.get_field(state, "heading"))
        laser_m = complex(*STATE_SPEC.get_field(state, "position_m")) + heading * complex(*car.laser_m)
        expected_m = references.cast_scan(
            env.get_world(index),
            laser_m.real,
            laser_m.imag,
            np.angle(heading) + car.bearings_rad,
            car.range_m,
        )
        np.testing.assert_allclose(observations[index, : car.beams], expected_m, atol=TOLERANCE_M, rtol=0)


@pytest.mark.parametrize("world", ["clutter", "rooms", "corridors", "tracks"])
@pytest.mark.parametrize(("fov_deg", "range_m"), [(270, 30), (359, 2.5)])
def test_scans_match_reference_in_generated_worlds(world, fov_deg, range_m):
    settings = {"world": world, "fov_deg": fov_deg, "range_m": range_m, "beams": 333}
    assert_scans_match_reference(settings | {"length_m": 0.3, "width_m": 0.2, "laser_m": (0.1, 0)}, 4)


@pytest.mark.parametrize(("fov_deg", "range_m"), [(270, 30), (359, 6), (90, 12)])
def test_scans_match_reference_in_map_with_thousands_of_segments(fov_deg, range_m):
    rng = np.random.default_rng(0)
    is_occupied = ndimage.gaussian_filter(rng.normal(size=(200, 200)), 5) > 0.06
    is_occupied |= rng.random(is_occupied.shape) < 0.002
    path = write_map(np.where(is_occupied, 0, 254), origin=[-3.0, 2.0, 0.4])
    assert_scans_match_reference({"world": path, "fov_deg": fov_deg, "range_m": range_m, "beams": 400}, 3)
