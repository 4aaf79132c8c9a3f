"""Moving obstacles against brute force: their scans, their collisions, and the critic's view of them."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image

import jink
from jink.tasks import make_task
from jink.tasks.task import Split
from tests import references
from tests.factories import write_map

EXACT_LIDAR = {"noise_m": 0, "dropout": 0}
CROWDED_ROOM = {"size_m": 12, "pedestrians": 9, "scripted_obstacles": 11}


def make_env(name, settings, episodes=range(4)):
    env = make_task(name, settings).make_eval_env(Split.TEST, 0, episodes)
    env.has_info = True
    env.reset()
    return env


def step_env(env, action):
    return env.step(np.broadcast_to(action, env.action_space.shape))


def make_trajectory_world(keyframes, radius_m=0.2):
    trajectory = {"radius_m": radius_m, "keyframes": keyframes}
    return {"size_m": 20, "trajectory": [trajectory], "max_start_time_s": 0}


def run_until_collision(keyframes, action, step_count=30, **settings):
    """Return the info of the last step of a Jackal that starts at (10, 10), along x."""
    settings |= {"world": make_trajectory_world(keyframes), "start": (10, 10, 0), "vehicle": "jackal"}
    env = make_env("roam", settings, range(1))
    for _ in range(step_count):
        *_, terminated, _, info = step_env(env, action)
        if terminated[0]:
            break
    return info.select_env(0)


def assert_scans_match_reference(env, observations, max_range_m):
    geometry = env.task.geometry
    obstacle_hit_count = 0
    for index, (state, obstacles) in enumerate(
        zip(env.get_true_state(), env.get_moving_obstacles(), strict=True)
    ):
        heading = complex(*state[2:4])
        laser_m = complex(*state[:2]) + heading * complex(*geometry.laser_m)
        rays = (laser_m.real, laser_m.imag, np.angle(heading) + geometry.bearings_rad, max_range_m)
        world = env.get_world(index)
        circles = np.vstack([world.circles, obstacles[obstacles[:, 2] > 0, :3]])
        expected_m = references.cast_scan(replace(world, circles=circles), *rays)
        np.testing.assert_allclose(
            observations[index, : len(expected_m)].clip(max=max_range_m), expected_m, atol=2e-3
        )
        obstacle_hit_count += np.count_nonzero(expected_m < references.cast_scan(world, *rays))
    assert obstacle_hit_count


@pytest.mark.parametrize(
    ("vehicle", "beams", "max_range_m"),
    [
        ("jackal", 5, 30),
        ("jackal", 21, 30),
        ("jackal", 183, 3),
        ("turtlebot3", 360, 3.5),
        ("jackal", 720, 30),
    ],
)
def test_scan_matches_brute_force(vehicle, beams, max_range_m):
    env = make_env("navigate", {"world": CROWDED_ROOM, "vehicle": vehicle, "beams": beams} | EXACT_LIDAR)
    env.limit_scan_range(max_range_m)
    step_env(env, [0.2, 0.3])
    assert_scans_match_reference(env, step_env(env, [0.2, 0.3])[0], max_range_m)


def test_trajectory_interpolates_its_keyframes_and_restarts():
    keyframes = np.array([[0, 1, 1], [0.73, 2, 3], [0.79, 2.1, 3], [2.03, 4, 1]])
    env = make_env("roam", {"world": make_trajectory_world(keyframes.tolist()), "start": (15, 15, 0)})
    for step in range(1, 150):
        step_env(env, [0, 0])
        time_s = step * env.task.dt_s % keyframes[-1, 0]
        expected_m = [np.interp(time_s, keyframes[:, 0], keyframes[:, axis]) for axis in (1, 2)]
        np.testing.assert_allclose(env.get_moving_obstacles()[0, 0, :2], expected_m, atol=1e-4)


@pytest.mark.parametrize(
    ("keyframes", "action", "expected_field"),
    [
        ([[0, 12, 10], [9, 12, 10]], (1, 0), "moved_into_obstacle"),  # stationary, ahead
        ([[0, 13, 10], [3, 10, 10]], (0, 0), "was_hit"),
        ([[0, 13, 10], [3, 10, 10]], (0.1, 0), "moved_into_obstacle"),
        ([[0, 12, 10], [3, 6, 10]], (-0.3, 0), "was_hit"),  # while it retreats
        ([[0, 10, 12], [3, 10.9, 6]], (0.3, 0), "was_hit"),  # from the side
        ([[0, 10.5, 10], [9, 10.5, 10]], (0, 1), "moved_into_obstacle"),  # with a corner, as it turns
        ([[0, 10, 11], [0.1, 10, 9], [9, 10, 9]], (0, 0), "was_hit"),  # between two steps
        ([[0, 10, 11], [0.05, 10, 10.4], [0.1, 10, 11], [9, 10, 11]], (0, 0), "was_hit"),  # at a keyframe
    ],
)
def test_collision_is_attributed_by_the_motion_of_the_contact_point(keyframes, action, expected_field):
    info = run_until_collision(keyframes, action)
    assert info["outcome"]["collided"]
    assert [name for name in ("moved_into_obstacle", "was_hit") if info["state"][name]] == [expected_field]
    assert info["reward"] == info["reward_terms"]["collision"] == -4  # moving_crash_cost


def test_restart_of_a_trajectory_does_not_sweep_across_the_car():
    info = run_until_collision([[0, 9, 10], [0.3, 10, 12], [0.55, 11, 10]], (0, 0))
    assert not info["outcome"]["collided"]


@pytest.mark.parametrize(("moving_near_m", "expected_fraction"), [(0.3, 1 / 3), (0.8, 0.75), (0.1, 0)])
def test_proximity_penalty_has_a_separate_threshold(moving_near_m, expected_fraction):
    y_m = 10 + 0.215 + 0.2 + 0.2  # a clearance of 0.2 m
    info = run_until_collision(
        [[0, 10, y_m], [9, 10, y_m]], (0, 0), 1, moving_near_m=moving_near_m, moving_near_cost=1
    )
    assert info["clearance_m"] == pytest.approx(0.2, abs=1e-4)
    assert info["reward"] == pytest.approx(-0.1 * expected_fraction, abs=1e-5)


def test_collisions_match_brute_force_between_steps():
    settings = {"world": {"size_m": 16, "pedestrians": 40, "yield_distance_m": 0}, "start": (8, 8, 0)}
    env = make_env("roam", settings | {"vehicle": "jackal", "beams": 8}, range(32))
    body = shapely.Polygon(env.task.geometry.outline_m)
    fractions = np.linspace(0, 1, 41)[:, None, None, None]
    collision_count = 0
    for _ in range(25):
        states = env.get_true_state()
        obstacles = env.get_moving_obstacles()
        *_, terminated, _, info = step_env(env, [1.5, 1])
        poses = (1 - fractions[..., 0]) * states + fractions[..., 0] * env.get_true_state()
        circles = (1 - fractions) * obstacles + fractions * env.get_moving_obstacles()
        offsets_m = (circles[..., :2] - poses[..., None, :2]) @ [1, 1j]
        offsets_m *= np.exp(-1j * np.arctan2(poses[..., 3:4], poses[..., 2:3]))
        is_near = np.abs(offsets_m) < 0.7
        clearances_m = np.ones(offsets_m.shape)
        points = shapely.points(offsets_m[is_near].real, offsets_m[is_near].imag)
        clearances_m[is_near] = shapely.distance(body, points) - circles[is_near, 2]
        clearances_m = clearances_m.min(axis=(0, 2))
        is_decided = (info["step_count"] > 0) & (np.abs(clearances_m) > 5e-3)
        np.testing.assert_array_equal(terminated[is_decided], clearances_m[is_decided] < 0)
        collision_count += terminated[is_decided].sum()
    assert collision_count > 10


def test_critic_observes_the_obstacles_by_decreasing_collision_risk():
    paths = [[[0, 11, 10], [9, 20, 10]], [[0, 10, 13], [3, 10, 7]], [[0, 19, 19], [9, 19, 19]]]
    trajectories = [{"radius_m": 0.25, "keyframes": keyframes} for keyframes in paths]
    world = {"size_m": 20, "trajectory": trajectories, "max_start_time_s": 0}
    env = make_env("navigate", {"world": world, "start": (10, 10, 90)})
    critical = env.privileged_spec.unpack(env.get_privileged_observations()[0])
    np.testing.assert_allclose(
        critical["obstacle_0"], [0.6, 0, -1, 0, 0.5], atol=1e-6
    )  # on a collision course
    np.testing.assert_allclose(critical["obstacle_1"], [0, -0.2, 0, -0.5, 0.5], atol=1e-6)  # nearer, receding
    assert not critical["obstacle_2"].any()


@pytest.mark.parametrize("settings", [{"dynamic_fraction": 0.7}, {"pedestrians": 5, "yaw_slip": 0.5}])
def test_episode_does_not_depend_on_its_batch(settings):
    batch_env = make_env("navigate", settings | {"beams": 40}, range(6))
    single_envs = [
        make_env("navigate", settings | {"beams": 40}, range(index, index + 1)) for index in (2, 5)
    ]
    for step in range(20):
        if step == 10:
            batch_env.select_envs(np.array([2, 5]))
        observations = step_env(batch_env, [0.1, 0.5])[0]
        expected = np.vstack([step_env(env, [0.1, 0.5])[0] for env in single_envs])
    np.testing.assert_array_equal(observations, expected)
    assert batch_env.get_moving_obstacles().any()
    np.testing.assert_array_equal(
        batch_env.get_moving_obstacles(), np.vstack([env.get_moving_obstacles() for env in single_envs])
    )


@pytest.mark.parametrize("vehicle", ["jackal", "turtlebot3"])
def test_pooled_arena_has_new_motion_in_each_episode_and_no_contact_at_the_start(vehicle):
    env = make_task("navigate", {"dynamic_fraction": 1, "pool": 4, "vehicle": vehicle}).make_train_env(200)
    env.has_info = True
    _, info = env.reset(seed=0)
    assert info["clearance_m"].min() > 0
    assert len(np.unique(env.get_moving_obstacles(), axis=0)) == 200


def test_scripted_obstacles_keep_their_speeds_and_return_to_the_world():
    world = {"size_m": 10, "scripted_obstacles": 3, "scripted_speed_m_s": "1,2", "scripted_radius_m": 0.01}
    env = make_env("roam", {"world": world, "vehicle": "turtlebot3", "beams": 8}, range(8))
    history = []
    for _ in range(280):
        step_env(env, [0, 0])
        history.append(env.get_moving_obstacles())
    history = np.array(history)
    speeds_m_s = np.linalg.norm(history[..., 3:], axis=-1)
    assert (speeds_m_s.min(), speeds_m_s.max()) == pytest.approx((1, 2), abs=0.02)
    assert np.ptp(speeds_m_s, axis=0).min() > 0.3
    assert 5.3 < np.abs(history[..., :2] - 5).max() < 6


def test_pedestrians_in_a_map_stay_in_the_region_and_out_of_obstacles():
    image = np.full((120, 200), 254)
    image[:, 130] = 0  # a thin wall, behind which is another region
    image[40:80, 40:70] = 0
    env = make_env("roam", {"world": write_map(image), "pedestrians": 6, "vehicle": "turtlebot3", "beams": 8})
    world = env.get_world(0)
    history = []
    for _ in range(280):
        step_env(env, [0, 0])
        history.append(env.get_moving_obstacles())
    history = np.array(history)
    walls = shapely.multilinestrings(world.segments.reshape(-1, 2, 2))
    assert (shapely.distance(walls, shapely.points(history[..., :2])) > history[..., 2]).all()
    assert history[..., 0].max() < world.corner_m[0] + 0.65 * world.size_m[0]
    assert np.linalg.norm(history[..., 3:], axis=-1).mean(axis=0).min() > 0.4


@pytest.mark.parametrize(
    "settings",
    [{}, {"pedestrian_radius_m": (0.01, 0.4), "pedestrian_speed_m_s": (3, 9)}, {"pedestrian_radius_m": 0.01}],
)
def test_pedestrians_in_clutter_touch_no_obstacle_between_steps(settings):
    env = make_env("roam", {"pedestrians": 10, "vehicle": "turtlebot3", "beams": 8} | settings)
    worlds = [env.get_world(index) for index in range(env.num_envs)]
    speeds_m_s = []
    for _ in range(60):
        previous = env.get_moving_obstacles()
        is_continued = step_env(env, [0, 0])[-1]["step_count"] > 0
        obstacles = env.get_moving_obstacles()
        for index in np.flatnonzero(is_continued):
            world = worlds[index]
            paths = shapely.linestrings(np.stack([previous[index, :, :2], obstacles[index, :, :2]], axis=1))
            distances_m = np.column_stack(
                [
                    shapely.distance(paths, shapely.multilinestrings(world.segments.reshape(-1, 2, 2))),
                    shapely.distance(paths[:, None], shapely.points(world.circles[:, :2]))
                    - world.circles[:, 2],
                ]
            )
            assert (distances_m.min(axis=1) >= obstacles[index, :, 2])[obstacles[index, :, 2] > 0].all()
            speeds_m_s.extend(np.linalg.norm(obstacles[index, :, 3:], axis=1))
    assert np.mean(speeds_m_s) > 0.4


def test_pedestrians_avoid_each_other():
    env = make_env("roam", {"world": {"size_m": 8, "pedestrians": 12}, "vehicle": "turtlebot3", "beams": 8})
    for _ in range(200):
        step_env(env, [0, 0])
        obstacles = env.get_moving_obstacles()
        first, second = obstacles[:, np.triu_indices(12, 1)].transpose(1, 3, 0, 2)
        assert (np.linalg.norm(first[:2] - second[:2], axis=0) > 0.8 * (first[2] + second[2])).all()


@pytest.mark.parametrize(
    ("settings", "is_avoided"),
    [
        ({"yield_distance_m": 1}, True),
        ({"yield_distance_m": 0}, False),
        ({"non_yielding_fraction": 1}, False),
    ],
)
@pytest.mark.parametrize("action", [(0, 0), (0.22, 0.3)])
def test_only_yielding_pedestrians_avoid_a_slow_car(settings, is_avoided, action):
    world = {"size_m": 10, "pedestrians": 10, "pedestrian_speed_m_s": (0.5, 1.2)} | settings
    env = make_env(
        "roam", {"world": world, "vehicle": "turtlebot3", "beams": 8, "start": (5, 5, 0)}, range(32)
    )
    collision_count = sum(step_env(env, action)[2].sum() for _ in range(200))
    assert collision_count == 0 if is_avoided else collision_count > 32


def test_simple_car_detects_and_collides_with_moving_obstacles():
    settings = {"world": "empty", "scripted_obstacles": 100, "pedestrians": 100, "episode_s": 3}
    env = make_env("drive", settings)
    assert_scans_match_reference(env, step_env(env, 0)[0], env.task.range_m)
    evaluation = jink.evaluate("drive", 30, **settings)
    causes = evaluation.plain()["failure_causes"]
    assert causes["moved_into_obstacle"] > causes["was_hit"]


def test_simple_car_is_swept_along_its_arc():
    env = make_env(
        "drive", {"world": "empty", "pedestrians": 200, "yield_distance_m": 0, "dt_s": 0.3}, range(99)
    )
    states = env.get_true_state()
    obstacles = env.get_moving_obstacles()
    step_env(env, 2)
    fractions = np.linspace(0, 1, 41)[:, None, None]
    circles = (1 - fractions[..., None]) * obstacles + fractions[..., None] * env.get_moving_obstacles()
    paths_m = np.stack(
        [
            references.integrate_arc(x, y, np.arctan2(sin, cos), 4.8, -1.2, 40)
            for x, y, cos, sin, *_ in states
        ],
        1,
    )
    distances_m = np.linalg.norm(circles[..., :2] - paths_m[:, :, None], axis=-1)
    clearances_m = (distances_m - circles[..., 2] - env.task.radius_m).min(axis=(0, 2))
    is_decided = np.abs(clearances_m) > 0.03
    has_contact = env.get_true_state()[:, 4:].any(axis=1)
    np.testing.assert_array_equal(has_contact[is_decided], clearances_m[is_decided] < 0)
    assert has_contact.sum() > 10


def test_path_distance_continues_beyond_the_open_sides_of_an_arena():
    env = make_env("navigate", {"dynamic_fraction": 1, "beams": 8}, range(64))
    for _ in range(200):
        info = step_env(env, [2, 0])[-1]
    state = info["state"]
    distances_m = np.linalg.norm(state["position_m"] - state["goal_m"], axis=1)
    ratios = (state["path_distance_m"] / distances_m)[distances_m > 30]
    assert len(ratios) > 3
    assert np.median(ratios) == pytest.approx(1.15, abs=0.2)
    assert ratios.max() < 1.6


def test_replay_and_frames_show_the_obstacles(open_page):
    world = make_trajectory_world([[0, 2, 18], [4, 18, 18]], radius_m=1)
    settings = {"world": world, "vehicle": "jackal", "start": (10, 4, 0), "episode_s": 3}
    (recording,) = jink.replay("roam-gap", "replay.html", gif="replay.gif", **settings)
    np.testing.assert_allclose(recording.moving_obstacles[20], [[10, 18, 1, 4, 0]], atol=1e-4)
    color = [0xA7, 0x8B, 0xFA]
    assert make_env("roam", settings).render_frame(0)[51, 51].tolist() == color

    page = open_page(Path("replay.html"))
    page.click("#play")
    page.locator("#scrub").fill("20")
    image = np.asarray(Image.open(io.BytesIO(page.locator("#viewport").screenshot())).convert("RGB"))
    rows, columns = np.nonzero((image == color).all(axis=-1))
    assert columns.mean() / image.shape[1] == pytest.approx(0.5, abs=0.01)
    assert rows.mean() / image.shape[0] < 0.3
