"""The race task on a circular track, whose laps have closed forms, and its baselines."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import shapely

import jink
from jink.evaluation.evaluation import evaluate_with_baseline
from jink.evaluation.statistics import estimate_pooled_quantile
from jink.geometry.complex_plane import to_points
from jink.tasks import make_task
from jink.tasks.race.config import STATE_SPEC
from jink.tasks.race.metrics import compute_time_gaps
from jink.tasks.task import Split, Trajectories
from jink.vehicles.car.single_track_batch import SINGLE_TRACK_STATE_SPEC

RADIUS_M = 6.0
PUBLISHED_LAPS_S = {
    "race-line": {"aut": 16.79, "esp": 35.92, "gbr": 31.24, "mco": 28.08},
    "race-gap": {"aut": 19.10, "esp": 45.78, "gbr": 39.34, "mco": 34.99},
}


@pytest.fixture
def ring():
    """Return the file of a counter-clockwise circular track that is 6 m wide."""
    angles_rad = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    rows = [RADIUS_M * np.cos(angles_rad), RADIUS_M * np.sin(angles_rad), np.full(360, 3), np.full(360, 3)]
    np.savetxt("ring.csv", np.transpose(rows), delimiter=",")
    return "ring.csv"


def run_episode(world, get_action, **settings):
    """Return the outcomes, the states and the last info of one episode with `get_action(state)`."""
    task = make_task("race", {"world": world, "beams": 4, "servo": "proportional", **settings})
    env = task.make_eval_env(Split.TEST, 0, range(1))
    env.has_info = True
    env.reset()
    states = [env.get_true_state()]
    terminated = truncated = False
    while not (terminated or truncated):
        _, reward, terminated, truncated, info = env.step(
            np.array([get_action(STATE_SPEC.unpack(states[-1][0]))])
        )
        assert sum(info["reward_terms"].values()) == pytest.approx(reward, abs=1e-6)
        states.append(env.get_true_state())
    outcomes = task.judge(Trajectories(np.array(states), np.array([len(states) - 1]), terminated))
    return (
        {key: values[0] for key, values in outcomes.items()},
        STATE_SPEC.unpack(np.array(states)[:, 0]),
        info,
    )


def follow_ring(state, speed_m_s=4.0):
    """Hold the centerline with the steady-state steering angle, and feedback on the course and the offset."""
    course = complex(*state["heading"]) * np.exp(1j * state["slip_angle_rad"])
    course_error_rad = np.angle(course / (1j * complex(*state["position_m"])))
    feedforward_rad = (0.3302 + 0.00279 * state["speed_m_s"] ** 2) / RADIUS_M
    return speed_m_s, feedforward_rad - 0.3 * course_error_rad - 0.2 * state["offset_m"]


@pytest.mark.parametrize("lap_count", [1, 2])
def test_lap_time_progress_and_lateral_acceleration_agree_with_closed_forms(ring, lap_count):
    outcomes, states, info = run_episode(ring, follow_ring, laps=lap_count)
    positions_m = states["position_m"] @ [1, 1j]
    angles_rad = np.unwrap(np.angle(positions_m))
    launch_delay_s = 0.29  # at 9.51 m/s² up to 2 m/s, and then with a time constant of 0.21 s
    duration_s = (lap_count - 0.005) * 2 * np.pi * RADIUS_M / 4 + launch_delay_s
    assert states["progress_m"] == pytest.approx(RADIUS_M * (angles_rad - angles_rad[0]), abs=0.01)
    assert states["offset_m"] == pytest.approx(RADIUS_M - np.abs(positions_m), abs=0.005)
    assert outcomes["completed"]
    assert info["outcome"]["finished"]
    assert lap_count * outcomes["lap_s"] == pytest.approx(duration_s, rel=0.01)
    assert np.median(outcomes["lateral_windows_m_s2"]) == pytest.approx(4**2 / RADIUS_M, rel=0.01)


def test_without_a_lap_count_an_episode_runs_to_its_time_limit(ring):
    outcomes, _, info = run_episode(ring, follow_ring, laps=0, episode_s=24)
    assert info["outcome"]["truncated"]
    assert outcomes["completed"]
    assert outcomes["lap_s"] == pytest.approx(2 * np.pi * RADIUS_M / 4, rel=0.03)


@pytest.mark.parametrize(
    ("cause", "get_action", "settings"),
    [
        ("crashed", lambda state: (3, 0), {}),
        ("wrong_way", lambda state: (2, 0.4), {}),
        ("wrong_way", lambda state: (-1, 0.05), {"reverse_m_s": 1}),
        ("spun", lambda state: (5, 0.4), {"tires": "saturating", "friction": 0.5, "rear_stiffness": 0.5}),
        ("timed_out", lambda state: (0, 0), {"episode_s": 2}),
    ],
)
def test_each_failure_has_one_named_cause_and_no_lap_time(ring, cause, get_action, settings):
    outcomes, _, _ = run_episode(ring, get_action, **settings)
    assert [name for name in ("crashed", "spun", "wrong_way", "timed_out") if outcomes[name]] == [cause]
    assert outcomes["failed"]
    assert np.isnan(outcomes["lap_s"])


def test_progress_follows_a_car_that_cuts_sharp_corners():
    Path("square.csv").write_text("0,0,1.5,1.5\n12,0,1.5,1.5\n12,12,1.5,1.5\n0,12,1.5,1.5\n")
    (recording,) = jink.replay("race-gap", world="square.csv")
    states = STATE_SPEC.unpack(recording.truth)
    centerline = shapely.linearrings(to_points(recording.world.centerline.points_m))
    stations_m = shapely.line_locate_point(centerline, shapely.points(states["position_m"]))
    assert recording.outcome["completed"]
    assert np.diff(states["progress_m"]).max() > 0.5
    errors_m = states["progress_m"] - (np.unwrap(stations_m, period=centerline.length) - stations_m[0])
    assert np.quantile(np.abs(errors_m), 0.95) < 0.05


def test_starts_are_uniform_and_only_rolling_starts_move(ring):
    env = make_task("race", {"world": ring, "beams": 4, "rolling_starts": 0.25}).make_train_env(2_000)
    env.reset(seed=0)
    states = STATE_SPEC.unpack(env.get_true_state())
    positions_m = states["position_m"] @ [1, 1j]
    is_rolling = states["speed_m_s"] > 0
    assert is_rolling.mean() == pytest.approx(0.25, abs=0.03)
    assert np.histogram(np.angle(positions_m), 4)[0] == pytest.approx(500, abs=70)
    assert (states["heading"] @ [1, 1j] / positions_m)[~is_rolling] == pytest.approx(1j / RADIUS_M, abs=0.004)
    assert 2 < np.abs(states["offset_m"]).max() < 3 - 0.33


def test_domain_randomization_covers_its_stated_ranges(ring):
    settings = {
        "world": ring,
        "beams": 4,
        "scatter": 1,
        "tires": "mixed",
        "servo": "mixed",
        "bang_bang_share": 0.2,
        "friction_variation": 0.2,
        "steering_variation": 0.3,
        "latency_variation_s": 0.02,
    }
    env = make_task("race", settings).make_train_env(4_000)
    env.reset(seed=0)
    parameters = SINGLE_TRACK_STATE_SPEC.unpack(env.simulation.cars.states)
    expected_ranges = {
        "friction": (0.8 * 1.0489, 1.2 * 1.0489),
        "front_stiffness": (0.85 * 4.718, 1.15 * 4.718),
        "rear_stiffness": (0.85 * 5.4562, 1.15 * 5.4562),
        "mass_gain": (0.85, 1.15),
        "steering_stop_rad": (0.7 * 0.4189, 0.4189),
        "latency_substeps": (1, 5),
        "speed_latency_substeps": (0, 2),
    }
    for name, expected_range in expected_ranges.items():
        assert (parameters[name].min(), parameters[name].max()) == pytest.approx(expected_range, rel=0.02), (
            name
        )
    assert parameters["is_saturating"].mean() == pytest.approx(0.5, abs=0.03)
    assert parameters["is_bang_bang"].mean() == pytest.approx(0.2, abs=0.03)


def test_gymnasium_environment_has_the_benchmark_spaces_and_renders():
    env = gymnasium.make("jink/Race-v0", render_mode="rgb_array", pool=2)
    env.reset(seed=0)
    observation, _, _, _, info = env.step(np.array([2.0, 0.0], np.float32))
    assert observation.shape == (1_082,)
    assert observation in env.observation_space
    assert [*env.action_space.low, *env.action_space.high] == pytest.approx([0, -0.4189, 8, 0.4189])
    assert info["state"]["speed_m_s"] == pytest.approx(observation[-2])
    assert info["clearance_m"] == pytest.approx(observation[:-2].min() - 0.155, abs=0.1)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 3


def test_both_baselines_are_reported_and_the_privileged_one_is_marked():
    line, gap = evaluate_with_baseline("race-line", 6, 0)
    assert (line.failures, gap.failures) == (0, 0)
    assert line["speed_m_s"].value > gap["speed_m_s"].value > 4
    assert line.plain()["benchmark_differences"].keys() == {"observes_line"}
    assert gap.plain()["benchmark_differences"] == {}
    with pytest.raises(jink.JinkError, match="needs the map and the true pose"):
        jink.evaluate("race-line", observes_line=False)


@pytest.mark.parametrize("name", PUBLISHED_LAPS_S)
@pytest.mark.parametrize(
    "track", ["aut", *(pytest.param(name, marks=pytest.mark.long) for name in ("esp", "gbr", "mco"))]
)
def test_baseline_is_within_3_percent_of_its_published_lap_time(name, track, shared_data_directory):
    evaluation = jink.evaluate(name, 10, world=shared_data_directory / "tracks" / f"{track}.yaml")
    assert evaluation["completed"].value == 1
    assert evaluation["lap_s"].value == pytest.approx(PUBLISHED_LAPS_S[name][track], rel=0.03)


@pytest.mark.parametrize("name", PUBLISHED_LAPS_S)
def test_baseline_completes_laps_on_saturating_tires(name):
    assert jink.evaluate(name, 6, tires="saturating").failures <= 1


def test_percentile_pools_the_windows_of_all_episodes():
    rng = np.random.default_rng(0)
    groups = [rng.uniform(0, 10, 1_000) for _ in range(30)] + [np.full(10, 50.0), np.empty(0)]
    value, low, high = estimate_pooled_quantile(np.fromiter(groups, object), 0.99)
    assert value == pytest.approx(np.percentile(np.concatenate(groups), 99))
    assert 9.85 < low < 9.9 < high < 9.95


def test_time_gap_compares_equal_progress():
    states = np.zeros((2, 11, STATE_SPEC.size))
    STATE_SPEC.get_field(states, "progress_m")[:] = np.outer([1, 2], np.arange(11))
    slow, fast = states
    assert compute_time_gaps(slow, fast, 0.1) == pytest.approx(0.05 * np.arange(11))
    assert compute_time_gaps(fast, slow, 0.1) == pytest.approx(
        [*(-0.1 * np.arange(6)), *[np.nan] * 5], nan_ok=True
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vehicle": "f1tenth"}, "race needs a car with kind=single-track"),
        ({"centerline": "line.csv"}, "needs its map"),
        ({"start": "0,0,0"}, "start has no effect in a race"),
        ({"lag_s": 0.1}, "lag_s has no effect with servo=bang-bang"),
        ({"world": "empty"}, "no closed loop"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(jink.JinkError, match=message):
        gymnasium.make("jink/Race-v0", **settings)
