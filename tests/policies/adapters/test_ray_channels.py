"""The ray channels, against closed forms, and their compiled form against their array form."""

import numpy as np
import pytest

import jink.backends.jit  # noqa: F401 (enables the kernels)
from jink.core.errors import JinkError
from jink.networks.mlp import Mlp
from jink.networks.scan_encoder import ScanEncoder
from jink.policies.adapters.car import CarAdapter
from jink.policies.adapters.ray_channels.equations import MOTION_CHANNELS
from jink.vehicles.car.config import find_car

SIGHT_M = 4.5


def make_adapter(vehicle="jackal", channels="motion", **settings):
    car = find_car(vehicle)
    return CarAdapter(
        vehicle=car,
        has_goal=True,
        channels=channels,
        sight_m=min(SIGHT_M, car.range_m),
        cutoff_m=0.2,
        **settings,
    )


def observe_circles(car, centers, radii_m, speed_m_s=0.0, yaw_rate_rad_s=0.0):
    """Return an observation of circles whose `centers` are complex numbers in the body frame."""
    offsets = (np.asarray(centers) - complex(*car.laser_m)) * np.exp(-1j * car.bearings_rad[:, None])
    squared_half_chords = np.square(radii_m) - offsets.imag**2
    is_hit = (squared_half_chords > 0) & (offsets.real > 0)
    ranges_m = np.where(is_hit, offsets.real - np.sqrt(np.abs(squared_half_chords)), car.range_m).min(axis=1)
    return np.array([[*ranges_m, 5, 0, speed_m_s, yaw_rate_rad_s]], np.float32)


def compute_last_channels(adapter, observations):
    state = adapter.create_initial_state(1)
    for observation in observations:
        state, features = adapter.compute_features(np, state, observation)
    return MOTION_CHANNELS.unpack(
        features[0, : adapter.rays * MOTION_CHANNELS.size].reshape(adapter.rays, -1)
    )


@pytest.mark.parametrize("vehicle", ["jackal", "f1tenth"])
@pytest.mark.parametrize("velocity_m_s", [0, 1.2j, -1 - 0.8j])
def test_obstacle_velocity_is_estimated_from_a_turning_car(vehicle, velocity_m_s):
    adapter = make_adapter(vehicle)
    car = adapter.vehicle
    speed_m_s = 1.0
    yaw_rate_rad_s = 0.8
    times_s = np.arange(-8, 1) * car.dt_s  # the car reaches the origin at time 0
    headings = np.exp(1j * yaw_rate_rad_s * times_s)
    positions = (headings - 1) * speed_m_s / (1j * yaw_rate_rad_s)
    centers = (2 + velocity_m_s * times_s - positions) / headings
    observations = [observe_circles(car, [center], [0.4], speed_m_s, yaw_rate_rad_s) for center in centers]
    channels = compute_last_channels(adapter, observations)

    ray = adapter.rays // 2
    weight = 1 - (1.6 - car.laser_m[0]) / SIGHT_M
    along_ray = (-channels["closing_speed"][ray] + 1j * channels["crossing_speed"][ray]) / weight
    estimate_m_s = along_ray * np.exp(1j * adapter.downsampler.bearings_rad[ray])
    assert abs(estimate_m_s - velocity_m_s) < 0.25


def test_approach_peaks_on_the_collision_course_and_not_toward_the_obstacle():
    adapter = make_adapter()
    centers = (
        2.5 - 1.5j + 1.2j * np.arange(-8, 1) * adapter.vehicle.dt_s
    )  # at 2 m/s, they meet straight ahead
    channels = compute_last_channels(adapter, [observe_circles(adapter.vehicle, [c], [0.3]) for c in centers])
    bearings_deg = np.degrees(adapter.downsampler.bearings_rad)
    assert abs(np.average(bearings_deg, weights=channels["fast_approach"])) < 10
    assert bearings_deg[channels["proximity"].argmax()] == pytest.approx(-31, abs=5)


@pytest.mark.parametrize(("gap_m", "is_blocked"), [(0.4, True), (0.75, False)])
def test_path_is_blocked_only_by_a_gap_narrower_than_the_body(gap_m, is_blocked):
    adapter = make_adapter(rays=61)
    legs = [1 + 0.5j * gap_m, 1 - 0.5j * gap_m]
    channels = compute_last_channels(adapter, [observe_circles(adapter.vehicle, legs, [0.006, 0.006])])
    assert channels["proximity"][30] == 0
    assert channels["path_proximity"][30] == pytest.approx(is_blocked * (1 - 1 / SIGHT_M) ** 4, abs=0.02)


@pytest.mark.parametrize(
    ("vehicle", "channels", "ray_count"),
    [("jackal", "motion", 60), ("turtlebot3", "motion", 37), ("jackal", "path", 16)],
)
def test_batch_matches_single_vehicle(vehicle, channels, ray_count):
    adapter = make_adapter(vehicle, channels, rays=ray_count)
    rng = np.random.default_rng(0)
    centers, velocities_m_s = rng.normal(size=(2, 3, 9)) + 1j * rng.normal(size=(2, 3, 9))
    radii_m = rng.uniform(0.02, 0.5, 9)
    states = adapter.create_initial_state(3)
    for step in range(12):
        observations = np.concatenate(
            [
                observe_circles(adapter.vehicle, row, radii_m, *rng.normal(0, 0.3, 2))
                for row in 2.5 * centers + 0.1 * step * velocities_m_s
            ]
        )
        for value in (np.nan, np.inf, -np.inf):
            observations[rng.random(observations.shape) < 0.001] = value
        next_states, features = adapter.compute_features(np, states, observations)
        for index in range(len(states)):
            expected = adapter.compute_features(np, states[[index]], observations[[index]])
            assert expected[0].dtype == expected[1].dtype == np.float32
            np.testing.assert_allclose(next_states[[index]], expected[0], atol=1e-3)
            np.testing.assert_allclose(features[[index]], expected[1], atol=1e-3, equal_nan=False)
        states = next_states


def test_channels_require_inverse_features():
    with pytest.raises(JinkError, match="channels = path requires features = inverse"):
        make_adapter(channels="path").replace(features="minima")


@pytest.mark.parametrize(("channels", "ray_count"), [("motion", 60), ("path", 18), ("range", 60)])
def test_symmetric_network_mirrors_its_actions_in_a_mirrored_scene(channels, ray_count):
    adapter = make_adapter(channels=channels, rays=ray_count)
    encoder = ScanEncoder(beams=ray_count, beam_channels=adapter.scan_channel_count)
    model = Mlp.from_space(
        adapter.feature_space, hidden=(16, 16), encoder=encoder, outputs=2, meaning="action"
    )
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.8, shape).astype("f") for name, shape in model.weight_shapes.items()}
    symmetric_weights = model.symmetrize_weights(adapter.mirror, weights)
    states = adapter.create_initial_state(2)
    for step in range(6):
        centers = np.array([2 + 1j - 0.1j * step, 1 - 2j + 0.1 * step])
        scene = observe_circles(adapter.vehicle, centers, [0.4, 0.3], 1.0, 0.5)[0]
        scene[-3] = 2.0  # the goal's y
        mirrored_scene = np.concatenate([scene[-5::-1], scene[-4:] * np.float32([1, -1, 1, -1])])
        states, features = adapter.compute_features(np, states, np.stack([scene, mirrored_scene]))
        actions = model.compute_outputs(np, symmetric_weights, features)
        np.testing.assert_allclose(actions[1], actions[0] * [1, -1], rtol=1e-3, atol=1e-3)
        assert abs(actions[0, 1]) > 1e-2
        states, _ = adapter.compute_actions(np, states, actions.clip(-1, 1))
