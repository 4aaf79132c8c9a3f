"""The settings of moving obstacles, DynaBARN directories, and the generator's optional worlds."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely

import jink
from jink.tasks import make_checked_task, make_task
from jink.tasks.task import Split
from jink.worlds.free_space import find_region
from jink.worlds.generators.arena import ArenaGenerator
from jink.worlds.generators.indoor import IndoorGenerator
from jink.worlds.laps import find_lap

CROWD = Path(__file__).parents[2] / "examples/crowd.toml"


def write_dynabarn(*contents):
    directory = Path("dynabarn")
    directory.mkdir()
    for index, content in enumerate(contents):
        (directory / f"world_{5 * index}.json").write_text(json.dumps(content))
    return directory


def generate_worlds(generator, world_count):
    return [generator.generate_world(np.random.default_rng(seed)) for seed in range(world_count)]


def make_trajectory_settings(keyframes):
    return {"world": {"size_m": 9, "trajectory": [{"radius_m": 0.2, "keyframes": keyframes}]}}


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"pedestrians": 200, "scripted_obstacles": 57}, "257 moving obstacles exceed the limit of 256"),
        ({"pedestrians": 1, "pedestrian_speed_m_s": "2,1"}, "2,1 must give the minimum first"),
        ({"yield_distance_m": 1}, "no effect without pedestrians"),
        ({"world": CROWD, "dynamic_fraction": 0.5}, "no effect in a world that is not generated"),
        ({"goal_drift": True}, "no effect without odometry_drift"),
        ({"min_goal_m": 9, "goal_m": 8}, "must be less than goal_m=8"),
        (make_trajectory_settings([[1, 0, 0], [2, 1, 1]]), "the first time is 1"),
        (make_trajectory_settings([[0, 0, 0], [2, 1, 1], [2, 1, 2]]), "times must increase; #3"),
        (make_trajectory_settings([[0, 0, 0], [0.01, 5, 5]]), "over 100 m/s"),
    ],
)
def test_invalid_settings_are_rejected(settings, expected_message):
    with pytest.raises(jink.JinkError, match=expected_message):
        make_checked_task("navigate", settings)


def test_settings_survive_storage():
    settings = make_trajectory_settings([[0, 0, 0], [2, 1, 1]]) | {"pedestrians": 3, "yaw_slip": 0.2}
    task = make_task("navigate", settings)
    assert make_task("navigate", json.loads(json.dumps(task.to_dict()))) == task


def test_crowd_example_has_goals_at_the_requested_distance():
    task = make_task("navigate", {"world": CROWD, "vehicle": "turtlebot3", "min_goal_m": 8, "goal_m": 8.1})
    env = task.make_rewardless_eval_env(Split.TEST, 0, range(20))
    goals_m = task.observation_spec.get_field(env.reset()[0], "goal_m")
    np.testing.assert_allclose(np.linalg.norm(goals_m, axis=1), 8.05, atol=0.0501)
    assert (env.get_moving_obstacles()[..., 2] > 0).sum() == 200


def test_dynabarn_directory_has_the_benchmark_course_and_start_times():
    directory = write_dynabarn({"obstacles": [[[0, -5, 3], [100, 5, 3]]]}, {"obstacles": []})
    task = make_task("navigate", {"world": directory})
    assert make_task("navigate", task.to_dict()) == task
    env = task.make_rewardless_eval_env(Split.TEST, 0, range(200))
    env.reset()
    np.testing.assert_allclose(env.get_true_state()[0, :4], [11, 0, np.cos(3.14), np.sin(3.14)])
    assert task.state_spec.get_field(env.get_true_state()[0], "goal_m").tolist() == [-9, 0]
    assert task.goal_tolerance_m == 1
    wall_bounds_m = [shapely.Polygon(polygon).bounds for polygon in env.get_world(0).polygons]
    assert wall_bounds_m == [(-10.25, -10, -9.75, 10), (-10, 9.75, 10, 10.25), (-10, -10.25, 10, -9.75)]
    assert not len(env.get_world(0).lines)

    obstacles = env.get_moving_obstacles()[:, 0]
    assert not obstacles[1::2].any()
    assert (obstacles[::2, 2] == 0.5).all()
    start_times_s = 10 * (obstacles[::2, 0] + 5)
    assert np.quantile(start_times_s, [0, 0.5, 1]) == pytest.approx([2, 30, 58], abs=7)


def test_dynabarn_is_evaluated_but_not_trained_on():
    directory = write_dynabarn({"obstacles": [[[0, 5, 8], [9, -5, 8]]]})
    evaluation = jink.evaluate("navigate-gap", 2, world=directory)
    assert (evaluation["success"].value, evaluation["was_hit"].value) == (1, 0)
    assert "1 DynaBARN worlds" in str(evaluation)
    with pytest.raises(jink.JinkError, match="DynaBARN is a test set"):
        jink.train("navigate", world=directory)


@pytest.mark.parametrize("content", [[], {"obstacles": 3}, {"obstacles": [[[0, 1, 2], [1, 2]]]}])
def test_malformed_dynabarn_world_is_named(content):
    with pytest.raises(jink.JinkError, match=r"cannot read the DynaBARN world .*world_0\.json"):
        jink.evaluate("navigate-gap", 1, world=write_dynabarn(content))


def test_arenas_scale_with_the_speed_of_the_car():
    fast_worlds = generate_worlds(ArenaGenerator(2.0, 0.33, is_enclosed=False), 300)
    slow_worlds = generate_worlds(ArenaGenerator(0.22, 0.1, is_enclosed=True), 300)
    sizes_m = np.array([world.size_m for world in fast_worlds])
    assert (sizes_m.min(), sizes_m.max()) == pytest.approx((8, 24), abs=0.3)
    assert np.max([world.size_m for world in slow_worlds]) < 12
    assert np.mean([world.moving_obstacles.pedestrians > 0 for world in fast_worlds]) == pytest.approx(
        0.4, abs=0.1
    )
    assert np.mean([world.moving_obstacles.pedestrians > 0 for world in slow_worlds]) > 0.75
    assert {len(world.lines) for world in fast_worlds} >= {1, 2, 3, 4}
    assert {len(world.lines) for world in slow_worlds} == {4}


def test_thin_obstacles_have_their_real_diameters():
    for world in generate_worlds(IndoorGenerator(clutter=1, thin_obstacles=1), 10):
        diameters_m = 2 * world.circles[:, 2]
        assert np.count_nonzero(diameters_m <= 0.030) >= 12
        assert diameters_m.min() >= 0.008


def test_hairpin_tracks_are_drivable_loops():
    for world in generate_worlds(IndoorGenerator(tracks=1, hairpins=1, size_m=18, gap_m=1), 10):
        assert find_lap(find_region(world, 0.4), allows_other_holes=False)


def test_switchbacks_are_one_connected_corridor():
    for world in generate_worlds(IndoorGenerator(corridors=1, hairpins=1), 10):
        solids = shapely.union_all([shapely.Polygon(polygon) for polygon in world.polygons])
        free_space = shapely.box(0, 0, 9, 9).difference(solids).buffer(-0.33)
        assert free_space.geom_type == "Polygon"
        assert free_space.length > 15
