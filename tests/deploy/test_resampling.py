import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jink.deploy.messages import Transform, TransformMessage
from jink.deploy.resampling import Resampler
from jink.deploy.transforms import ProjectedFrame
from jink.policies.safety.polar_bins import BEARINGS_DEG, compute_half_view
from jink.vehicles.car.config import PRESETS
from tests.deploy.scenes import BURGER_MOUNT, CIRCLES, DEGREE, make_controller, make_scan, step_controller

BURGER = PRESETS["turtlebot3"]
BACKWARD_MOUNT = ProjectedFrame.from_pose(-0.032, 0, math.pi)
INVERTED_MOUNT = ProjectedFrame.from_pose(-0.032, 0, math.pi / 2, upside_down=True)


@pytest.mark.parametrize(
    ("geometry", "settings", "quat_wxyz"),
    [
        ({"angle_min_rad": -math.pi}, {}, None),
        ({"angle_min_rad": math.pi, "increment_rad": -DEGREE}, {}, None),
        ({"mount": BACKWARD_MOUNT}, {"mount": "-0.032,0,180"}, None),
        ({"mount": BACKWARD_MOUNT}, {}, (0, 0, 0, 1)),
        ({"mount": INVERTED_MOUNT}, {"mount": "-0.032,0,90", "upside_down": True}, None),
        ({"mount": INVERTED_MOUNT}, {"upside_down": True}, (0.5**0.5, 0, 0, 0.5**0.5)),
        ({"mount": INVERTED_MOUNT}, {}, (0, 0.5**0.5, 0.5**0.5, 0)),
    ],
)
def test_the_same_scene_gives_the_same_command_with_any_scanner(geometry, settings, quat_wxyz):
    controller = make_controller(**settings)
    if quat_wxyz:
        deck = Transform("base_link", "deck", (-0.032, 0, 0.1), (1, 0, 0, 0))
        laser = Transform("deck", "laser", (0, 0, 0.05), quat_wxyz)
        controller.handle_message(TransformMessage(0, (laser, deck)), 0)
    expected = step_controller(make_controller(), make_scan())
    assert step_controller(controller, make_scan(**geometry)) == pytest.approx(expected, abs=1e-4)
    assert step_controller(make_controller(), make_scan(mount=BACKWARD_MOUNT)) != pytest.approx(
        expected, abs=1e-2
    )


@given(st.integers(90, 3_000), st.floats(-math.pi, math.pi), st.floats(-0.06, 0.06), st.booleans())
def test_any_scanner_approximates_the_training_scanner(beam_count, heading_rad, y_m, upside_down):
    mount = ProjectedFrame.from_pose(0.03, y_m, heading_rad, upside_down)
    scan = make_scan(mount=mount, increment_rad=math.tau / beam_count, beam_count=beam_count)
    resampled = Resampler(BURGER).resample_scan(scan, mount)
    expected_m = make_scan(angle_min_rad=BURGER.bearings_rad[0]).ranges_m.clip(max=3.5)
    assert np.mean(np.abs(resampled.beam_ranges_m - expected_m) < 0.1) > 0.85
    points_m = resampled.polar.get_points(resampled.polar.has_return)
    errors_m = np.min([abs(abs(points_m - center_m) - radius_m) for center_m, radius_m in CIRCLES], axis=0)
    assert errors_m.max() < 2.5 * (math.tau / beam_count + DEGREE) / 2


@pytest.mark.parametrize("bearing_rad", np.linspace(-3, 3, 7))
def test_a_single_return_among_many_beams_is_kept(bearing_rad):
    scan = make_scan([], increment_rad=math.tau / 4_000, beam_count=4_000)
    scan.ranges_m[round(bearing_rad / scan.angle_increment_rad)] = 0.8
    resampled = Resampler(BURGER).resample_scan(scan, BURGER_MOUNT)
    assert resampled.beam_ranges_m.min() == pytest.approx(0.8)
    assert resampled.polar.ranges_m.min() == pytest.approx(0.8)
    assert BURGER.bearings_rad[resampled.beam_ranges_m.argmin()] == pytest.approx(bearing_rad, abs=DEGREE)


@pytest.mark.parametrize(
    ("range_m", "nan_is_no_return", "expected_m"),
    [
        (np.inf, False, 3.5),
        (-np.inf, False, 0.12),
        (0, False, 3.5),
        (0.01, False, 3.5),
        (4.2, False, 3.5),
        (np.nan, False, np.nan),
        (np.nan, True, 3.5),
    ],
)
def test_special_range_values_follow_driver_conventions(range_m, nan_is_no_return, expected_m):
    scan = make_scan(CIRCLES[2:])
    scan.ranges_m[[0, 1, -1]] = range_m
    ranges_m = Resampler(BURGER, nan_is_no_return).resample_scan(scan, BURGER_MOUNT).beam_ranges_m
    assert ranges_m[180] == pytest.approx(expected_m, nan_ok=True)


@given(st.integers(0, 359), st.integers(0, 360))
def test_the_half_view_ends_at_the_nearest_wide_unobserved_sector(first_bin, width_deg):
    is_unobserved = np.roll(np.arange(360) < width_deg, first_bin)
    expected_deg = max(0, abs(BEARINGS_DEG[is_unobserved]).min() - 1) if width_deg >= 15 else 180
    assert compute_half_view(np.where(is_unobserved, np.nan, 1.0)) == expected_deg
