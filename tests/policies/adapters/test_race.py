import numpy as np
import pytest

from jink.core.errors import JinkError
from jink.policies.adapters.race import RaceAdapter
from jink.vehicles.car.config import PRESETS

CAR = PRESETS["f1tenth-race"]
ADAPTER = RaceAdapter(vehicle=CAR)


def compute_corridor_ranges(bearings_rad, left_m, right_m):
    """Return the ranges to two walls that are parallel to the car."""
    sines = np.sin(bearings_rad)
    return np.minimum(np.where(sines > 0, left_m, right_m) / np.abs(sines).clip(1e-9), CAR.range_m)


def make_observations(car, left_m=0.7, right_m=1.1, speed_m_s=0.0):
    return np.float32([[*compute_corridor_ranges(car.bearings_rad, left_m, right_m), speed_m_s, 0]])


def observe_speed(speed_m_s):
    """Return the adapter's state after its first observation."""
    observations = make_observations(CAR, speed_m_s=speed_m_s)
    return ADAPTER.compute_features(np, ADAPTER.create_initial_state(1), observations)[0]


@pytest.mark.parametrize("ray_count", [5, 39, 101])
def test_rays_are_symmetric_and_distinct_beams_of_the_training_scan(ray_count):
    adapter = ADAPTER.replace(rays=ray_count)
    bearings_deg = np.degrees(adapter.downsampler.bearings_rad)
    assert len(bearings_deg) == ray_count
    np.testing.assert_allclose(bearings_deg, -bearings_deg[::-1], atol=1e-9)
    beam_indices = (bearings_deg + 120) / 240 * (adapter.min_beam_count - 1)
    np.testing.assert_allclose(beam_indices, beam_indices.round(), atol=1e-9)
    spacings = np.diff(beam_indices.round())
    assert spacings[0] > spacings[ray_count // 2] >= spacings.min() >= 1


@pytest.mark.parametrize(("lidar", "tolerance"), [({"beams": 97, "fov_deg": 240}, 1e-5), ({}, 0.08)])
def test_scan_features_are_log_ranges_with_either_scan(lidar, tolerance):
    adapter = ADAPTER.replace(vehicle=CAR.replace(**lidar))
    observations = make_observations(adapter.vehicle)
    _, features = adapter.compute_features(np, adapter.create_initial_state(1), observations)
    expected_m = compute_corridor_ranges(ADAPTER.downsampler.bearings_rad, 0.7, 1.1).clip(max=12)
    np.testing.assert_allclose(features[0, : adapter.rays], np.log(expected_m / 2), atol=tolerance)


def test_isolated_lost_beams_barely_change_the_features():
    observations = make_observations(CAR).repeat(2, axis=0)
    observations[1, : CAR.beams : 2] = np.nan
    _, features = ADAPTER.compute_features(np, ADAPTER.create_initial_state(2), observations)
    np.testing.assert_allclose(features[1], features[0], atol=0.1)


def test_side_rays_show_a_drift_only_from_the_second_scan():
    state = ADAPTER.create_initial_state(1)
    flows = []
    for left_m, right_m in [(1.0, 1.0), (0.95, 1.05)]:
        state, features = ADAPTER.compute_features(np, state, make_observations(CAR, left_m, right_m))
        flows.append(features[0, ADAPTER.rays : ADAPTER.rays + 4])
    np.testing.assert_allclose(flows, [np.zeros(4), 5 * np.log([1.05, 1.05, 0.95, 0.95])], atol=1e-5)


@pytest.mark.parametrize(
    ("speed_m_s", "model_action", "expected_action"),
    [
        (3.0, (1, 1), (5.0, 0.4189)),  # 2 m/s of error gives the full 9.51 m/s²
        (7.04, (-1, -1), (6.24, -0.4189 / 2)),
        (7.5, (1, 0), (8.0, 0)),
        (0.0, (-1, 0.5), (1.0, 0.4189 / 2)),
    ],
)
def test_actions_are_relative_to_the_measured_speed(speed_m_s, model_action, expected_action):
    _, actions = ADAPTER.compute_actions(np, observe_speed(speed_m_s), np.float32([model_action]))
    np.testing.assert_allclose(actions[0], expected_action, atol=1e-5)


@pytest.mark.parametrize("model_action", [(0.6, -0.3), (-0.4, 0.9)])
def test_state_holds_the_model_action_that_gives_the_applied_action(model_action):
    state = observe_speed(5.0)
    _, actions = ADAPTER.compute_actions(np, state, np.float32([model_action]))
    next_state = ADAPTER.set_applied_action(np, state, actions)
    np.testing.assert_allclose(ADAPTER.state_spec.get_field(next_state, "last_action")[0], model_action, 1e-5)


def test_filtered_action_replaces_the_steering_but_not_the_requested_speed():
    observed_state = observe_speed(1.0)
    commanded_state, _ = ADAPTER.compute_actions(np, observed_state, np.float32([[0.8, 0.5]]))
    state = ADAPTER.replace_actions(observed_state, commanded_state, np.float32([[1.0, -0.4189]]))
    np.testing.assert_allclose(ADAPTER.state_spec.get_field(state, "last_action")[0], [0.8, -1], 1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"rays": 40}, "must be odd"), ({"sight_m": 31}, "exceeds"), ({"vehicle": PRESETS["jackal"]}, "kind")],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(JinkError, match=message):
        ADAPTER.replace(**settings)
