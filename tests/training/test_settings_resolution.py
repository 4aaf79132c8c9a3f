"""Every setting that a user gives either takes effect or is rejected by name."""

import tomllib
from dataclasses import replace
from pathlib import Path

import gymnasium
import pytest
import tomli_w

import jink
from jink.evaluation.episodes import load_policy_and_task
from jink.tasks import make_task
from jink.training.config import RunConfig
from jink.training.resolution import resolve_run_settings
from jink.training.run_directory import RunDirectory
from jink.training.settings_file import read_settings_file

# A policy, its task's settings, and an override on which other defaults depend.
SCENARIOS = [
    ("braitenberg", {"task": "drive"}, {"range_m": 12.0}),
    ("roam-gap", {"task": "roam"}, {"vehicle": "jackal"}),
    ("navigate-gap", {"task": "navigate"}, {"vehicle": "f1tenth"}),
    ("navigate-gap", {"task": "navigate"}, {"world": "rooms"}),
    ("flip", {"task": "flip"}, {"vehicle": "crazyflie"}),
    ("avoider", {"task": "fly"}, {"preset": "crazyflie"}),
]
DISCRETE_ROAM = {"task": "roam", "learner": "neural"}
OPTIONAL_VALUES = {"goal_m": 6.0, "goal_radius_m": 0.5, "time_limit_s": 30.0, "start_view_m": 4.0}


def resolve_config(arguments, **sources):
    return resolve_run_settings(arguments, **sources)[0]


def get_task_values(task):
    return {name: value for name, value, _ in reversed(list(task.iter_fields()))}


def get_run_values(config):
    return {name: value for name, value, _ in reversed(list(config.iter_settings()))}


def iter_perturbations(values, names):
    """Yield each numeric or boolean setting with a value other than its default."""
    for name in names:
        match values.get(name):
            case bool(value):
                yield name, not value
            case int(value):
                yield name, value + 1
            case float(value):
                yield name, round(0.9 * value, 6) or 0.01
            case None if name in OPTIONAL_VALUES:
                yield name, OPTIONAL_VALUES[name]


def write_run_settings(values, record_explicit=True):
    """Write a run's settings.toml. Files of format 1 need not list the explicit settings."""
    directory = RunDirectory(Path())
    config = RunConfig.resolve(values)
    directory.write_settings(config if record_explicit else replace(config, explicit_names=()))
    return directory.settings


def make_stored_policy(name, values):
    return replace(jink.load_policy(name), task_settings=RunConfig.resolve(values).task.to_dict())


@pytest.mark.parametrize(("policy_name", "base_settings", "override"), SCENARIOS)
def test_every_setting_takes_effect_or_is_rejected_by_name(policy_name, base_settings, override):
    values = base_settings | override
    config = RunConfig.resolve(values)
    Path("user.toml").write_text(tomli_w.dumps(values))
    policy = make_stored_policy(policy_name, values)
    entry_points = [
        lambda overrides: resolve_config(values | overrides).task,
        lambda overrides: resolve_config(overrides, settings_path="user.toml").task,
        lambda overrides: resolve_config(overrides, start_from=policy).task,
        lambda overrides: load_policy_and_task(policy, overrides)[1],
    ]
    applied_count = 0
    for name, value in iter_perturbations(get_task_values(config.task), config.task.get_setting_names()):
        for build_task in entry_points:
            try:
                task = build_task({name: value})
            except jink.JinkError as error:
                error_message = str(error)
            else:
                assert get_task_values(task)[name] == value, name
                assert name not in task.find_unused_settings()
                applied_count += 1
                continue
            assert name in error_message
    assert applied_count >= 20


@pytest.mark.parametrize(("policy_name", "base_settings", "override"), SCENARIOS)
def test_overriding_a_stored_run_equals_resolving_the_merged_settings(policy_name, base_settings, override):
    """Check that `override` preserves each explicit value, and that every default is derived again."""
    default_config = RunConfig.resolve(base_settings)
    defaults = get_run_values(default_config)
    superseded_names = default_config.task.find_superseded_settings(override)
    compared_count = 0
    for name, value in list(iter_perturbations(defaults, defaults))[::3]:
        values = base_settings | {name: value}
        try:
            resolve_config(values)
            expected = resolve_config(values | override)
        except jink.JinkError:
            continue
        if name in (
            *superseded_names,
            "length_m",
            "width_m",
            "turns",
        ):  # the preset of a car is inferred from its body
            continue
        path = write_run_settings(values, record_explicit=False)
        assert resolve_config(override, settings_path=path).to_dict() == expected.to_dict(), name
        if policy_name != "flip":
            assert (
                load_policy_and_task(make_stored_policy(policy_name, values), override)[1] == expected.task
            ), name
        compared_count += 1
    assert compared_count >= 5


def test_vehicle_override_rederives_period_world_scale_and_feature_range():
    config = resolve_config({"vehicle": "f1tenth"}, settings_path=write_run_settings({"task": "navigate"}))
    assert (config.task.dt_s, config.task.world.gap_m, config.adapter.sight_m) == (0.05, 1.48, 6.0)


def test_an_explicit_value_that_equals_the_default_is_kept():
    values = {"task": "navigate", "dt_s": 0.1}
    Path("user.toml").write_text(tomli_w.dumps(values))
    for path in ("user.toml", write_run_settings(values)):
        assert resolve_config({"vehicle": "f1tenth"}, settings_path=path).task.dt_s == 0.1


def test_an_edited_value_of_a_run_file_is_explicit():
    path = write_run_settings({"task": "navigate"})
    table = tomllib.loads(path.read_text())
    table["task"]["episode_s"] = 77
    path.write_text(tomli_w.dumps(table))
    assert resolve_config({"world": "rooms"}, settings_path=path).task.episode_s == 77
    table["task"]["vehicle"]["dt_s"] = 0.05
    path.write_text(tomli_w.dumps(table))
    with pytest.raises(jink.JinkError, match=r"dt_s is 0\.1 under \[task\] but 0\.05"):
        resolve_config({}, settings_path=path)


def test_world_override_keeps_goal_radius_and_time_limit_and_clears_coordinates(caplog):
    values = {"task": "navigate", "goal_radius_m": 0.1, "episode_s": 40, "world": {"size_m": 10}}
    policy = make_stored_policy("navigate-jackal", values | {"start": (2, 2, 0), "goal": (8, 8)})
    assert load_policy_and_task(policy, {"world": {"size_m": 10}})[1].goal == (8, 8)
    assert not caplog.text
    task = load_policy_and_task(policy, {"world": "rooms"})[1]
    assert (task.goal_tolerance_m, task.episode_s, task.start, task.goal) == (0.1, 40, None, None)
    assert "start, goal" in caplog.text


def test_a_vehicle_file_replaces_the_earlier_overrides_of_the_car():
    car = make_task("navigate", {"latency_s": 0.02}).vehicle
    Path("car.toml").write_text(tomli_w.dumps(car.to_dict()))
    policy = make_stored_policy("navigate-jackal", {"task": "navigate", "latency_s": 0.2})
    assert load_policy_and_task(policy, {"vehicle": "car.toml"})[1].vehicle == car


def test_a_beam_grid_replaces_the_beams_of_a_preset():
    task = resolve_config({"task": "fly", "preset": "crazyflie", "bearings": 3}).task
    assert len(task.pattern_deg) == 3 * len(task.elevations_deg)
    assert make_task("fly", task.to_dict()) == task


def test_a_stored_run_with_an_ignored_beam_grid_keeps_the_training_beam_pattern():
    values = RunConfig.resolve({"task": "fly", "preset": "crazyflie"}).task.to_dict() | {
        "task": "fly",
        "bearings": 3,
    }
    path = write_run_settings(values, record_explicit=False)
    assert len(resolve_config({}, settings_path=path).task.pattern_deg) == 5
    assert (
        len(load_policy_and_task(make_stored_policy("avoider", values), {"scatter": 1})[1].pattern_deg) == 5
    )


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ({"task": "fly", "beams_deg": [[0, 0]], "bearings": 32}, "bearings"),
        ({"task": "hover", "axis": "pitch"}, "axis"),
        ({"task": "hover", "practice_midway": 0.1}, "practice_midway"),
        ({"task": "navigate", "steering_rate_rad_s": 1}, "steering_rate_rad_s"),
        ({"task": "navigate", "speed_choices": 3}, "speed_choices"),
        ({"task": "navigate", "start": "1,1,0", "awkwardness": 2}, "awkwardness"),
        ({"task": "navigate", "start": "1,1,0", "practice_awkwardness": 2}, "practice_awkwardness"),
        ({"task": "roam", "start": "1,1,0", "start_room": 2}, "start_room"),
        ({"task": "roam", "yaw_acceleration_rad_s2": 1}, "yaw_acceleration_rad_s2"),
        ({"task": "roam", "practice_width": 2}, "practice_width"),
        ({"task": "drive", "sectors": 3}, "sectors"),
        ({"task": "drive", "world": "maze", "practice_crowding": 2}, "practice_crowding"),
        ({"task": "drive", "straight_reward": 0.01, "practice_reward": 0.02}, "straight_reward"),
        ({"task": "drive", "practice_width": 3}, "practice_width"),
        ({"task": "drive", "practice_episode_s": 0.01}, "practice_episode_s"),
        ({"task": "navigate", "scatter": 0.5, "practice_scatter": 0}, "practice_scatter"),
        ({"task": "flip", "scatter": 0.5, "practice_scatter": 0}, "practice_scatter"),
        (DISCRETE_ROAM | {"straight_reward": 0.01, "practice_reward": 0.02}, "straight_reward"),
        (DISCRETE_ROAM | {"straight_reward": 0.02, "practice_reward": 0.01}, "practice_reward"),
    ],
)
def test_a_setting_without_effect_is_rejected(values, name):
    with pytest.raises(jink.JinkError, match=f"^{name} has no effect"):
        jink.train(**values)


def test_evaluation_and_gymnasium_reject_a_setting_without_effect():
    for entry_point in (jink.evaluate, jink.replay):
        with pytest.raises(jink.JinkError, match="lateral_m_s2 has no effect"):
            entry_point("navigate-jackal", lateral_m_s2=1)
    for entry_point in (gymnasium.make, gymnasium.make_vec):
        with pytest.raises(jink.JinkError, match="lateral_m_s2 has no effect"):
            entry_point("jink/Navigate-v0", lateral_m_s2=1)


@pytest.mark.parametrize(
    ("policy_name", "name"),
    [("drive", "straight_reward"), ("navigate-gap", "near_cost"), ("fly", "crash_cost"), ("fly", "pool")],
)
def test_evaluation_rejects_a_training_setting(policy_name, name):
    with pytest.raises(jink.JinkError, match=f"^{name} has no effect on an evaluation"):
        jink.evaluate(policy_name, **{name: 1})


def test_replay_applies_reward_settings_and_rejects_pool():
    (recording,) = jink.replay("braitenberg", straight_reward=0.25, episode_s=2)
    assert recording.rewards.max() == 0.25
    with pytest.raises(jink.JinkError, match=r"^pool has no effect"):
        jink.replay("braitenberg", pool=1)


@pytest.mark.parametrize(
    "values",
    [
        {"task": "drive", "sectors": 4},
        {"task": "navigate", "scatter": 1, "practice_scatter": 0.5},
        {"task": "navigate", "lateral_m_s2": 5},
        {"task": "hover", "axis": "pitch"},
    ],
)
def test_a_stored_run_with_a_setting_without_effect_can_be_repeated(values):
    path = write_run_settings(values, record_explicit=False)
    assert resolve_config({}, settings_path=path).to_dict() == RunConfig.resolve(values).to_dict()


@pytest.mark.parametrize("world", ["map.yaml", {"generator": "map", "path": "map.yaml"}, "courses"])
def test_paths_in_a_settings_file_are_relative_to_its_directory(world, table_run):
    directory = Path("project").absolute()
    (directory / "courses").mkdir(parents=True)
    (directory / "teacher").mkdir()
    (directory / "teacher/policy.npz").write_bytes((table_run.folder / "policy.npz").read_bytes())
    (directory / "user.toml").write_text(tomli_w.dumps({"start_from": "teacher", "world": world}))
    config = resolve_config({}, settings_path="project/user.toml")
    assert config.task.world.path.parent == directory
    assert Path(config.run.start_from) == (directory / "teacher").resolve()


def test_paths_of_routes_and_mixtures_are_relative_to_the_settings_file():
    Path("project").mkdir()
    mixture = {"generator": "mixture", "worlds": ["hall", {"generator": "sdf-3d", "path": "a.sdf"}]}
    path = Path("project/user.toml")
    path.write_text(tomli_w.dumps({"map": "a.yaml", "waypoints": "a.csv", "world": mixture}))
    values = read_settings_file(path).values
    paths = [values["map"], values["waypoints"], values["world"]["worlds"][1]["path"]]
    assert [Path(value).parent for value in paths] == [Path("project")] * 3
    path.write_text('waypoints = "1.5,2 3,4"')
    assert read_settings_file(path).values == {"waypoints": "1.5,2 3,4"}


def test_drive_warm_start_inherits_the_car_preset():
    for name in ("drive-f1tenth", "drive-turtlebot3"):
        task = resolve_config({"task": "drive"}, start_from=name).task
        assert task == load_policy_and_task(name, {})[1]
    assert (
        resolve_config({"task": "drive"}, settings_path=write_run_settings({"task": "roam"})).task.name
        == "roam"
    )


@pytest.mark.parametrize(
    ("policy", "overrides", "min_success"),
    [
        ("fly", {"vehicle": "crazyflie-brushless", "speed_m_s": 3}, 0.7),
        ("avoider", {"vehicle": "crazyflie-brushless", "speed_m_s": 3}, 0.7),
        ("avoider", {"preset": "crazyflie"}, 0.3),
    ],
)
def test_attitude_controller_adapts_to_the_vehicle(policy, overrides, min_success):
    assert jink.evaluate(policy, 32, **overrides)["success"].value >= min_success
