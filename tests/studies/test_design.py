from pathlib import Path

import numpy as np
import pytest

from jink.studies import BUILT_IN
from jink.studies.design import load_design
from tests.factories import write_map
from tests.studies.helpers import SMALL_STUDY, write_study

BASELINE_STUDY = 'task = "drive"\nsettings.baseline = "random"\nvary.beams = [10, 20]\n'


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (SMALL_STUDY + "[vary]\nbeems = [5, 9]", "did you mean 'beams'"),
        (SMALL_STUDY + "[vary]\nbeams = [20, 3]", "with beams = 3: "),
        (SMALL_STUDY + "[vary]\nlearner = ['table', 'ppo']\n[each]\nrule = 'sarsa'", "not of ppo"),
        (SMALL_STUDY + "[vary]\nrule = ['q', 'sarsa']\n[test]\nbeams = [40]", "does not fit"),
        (SMALL_STUDY + "[vary]\nrule = 'q'\n[test]\nworld = 'missing.yaml'", "cannot read"),
        (SMALL_STUDY + "[vary]\nrule = 'q'\n[test]\ngamma = 0.5", "gamma"),
        (SMALL_STUDY + "[vary]\ndensity = [1, 2]", "different worlds"),
        (SMALL_STUDY + "[vary]\nseed = [1, 2]", "seed cannot be set"),
        (SMALL_STUDY + "[vary]\ntask = ['drive', 'flip']", "task cannot be set"),
        (SMALL_STUDY + "[vary]\ntest_episodes = [1, 2]", "test_episodes cannot be set"),
        (SMALL_STUDY + "[vary]\nenvs = [8, 16]", "envs under [settings] has no effect"),
        (SMALL_STUDY + "[vary]\nrule = 'q'\n[each]\npool = 4", "pool under [settings] has no effect"),
        (SMALL_STUDY + "[vary]\nrule = 'q'\n[quick]\nseds = 2", "under [quick]"),
        (SMALL_STUDY + "[vary]\nrule = 'q'\n[quick]\nsettings = 2", "under [quick]"),
        (SMALL_STUDY + "[arms]\na = { baseline = 'navigate-gap' }", "unknown drive baseline"),
        (SMALL_STUDY + "[arms]\na = { baseline = ['random'] }", "unknown drive baseline"),
        (SMALL_STUDY + "[arms]\na = {}\nb = { baseline = 'random', gamma = 0.5 }", "gamma has no effect"),
        (SMALL_STUDY + "[varry]\nbeams = [5, 9]", "did you mean 'vary'"),
        (SMALL_STUDY, "defines no comparison"),
        (BASELINE_STUDY + "settings.steps = 100", "steps has no effect"),
        (BASELINE_STUDY + "settings.density = 2\ntest.world = 'classic'", "density has no effect"),
        (BASELINE_STUDY + "settings.pool = 4", "pool has no effect"),
        (SMALL_STUDY + "[vary]\nrule = 'q'\n[test]\nstraight_reward = 1", "straight_reward has no effect"),
        (BASELINE_STUDY + "tuning_seeds = 3", "tuning_seeds = 3 has no effect"),
        ("tuning_seeds = 3" + SMALL_STUDY + "[vary]\nrule = 'q'", "tuning_seeds = 3 has no effect"),
        (BASELINE_STUDY + "test.beams = 30", "beams has no effect"),
        (BASELINE_STUDY + "step_sizes = [2, 4]", "step_sizes = [2.0, 4.0] has no effect"),
    ],
)
def test_invalid_study_is_rejected_before_any_trial(text, expected_message, run_command):
    exit_code, _, stderr = run_command("study", write_study(text))
    assert (exit_code, stderr.count("\n")) == (1, 1)
    assert expected_message in stderr
    assert not Path("studies").exists()


@pytest.mark.parametrize("test_table", ["world = 'rooms'", "scatter = 1", "vehicle = 'jackal'"])
@pytest.mark.parametrize(
    ("name", "values"),
    [("goal_radius_m", [0.1, 1.0]), ("episode_s", [50, 70]), ("goal_m", [3, 4]), ("latency_s", [0.01, 0.09])],
)
def test_arm_keeps_its_settings_under_test_overrides(name, values, test_table):
    design = load_design(write_study(f"task = 'navigate'\nvary.{name} = {values}\ntest.{test_table}"))
    test_tasks = [task for arm in design.arms for task in arm.test_tasks.values()]
    assert [(dict(task.vehicle) | dict(task))[name] for task in test_tasks] == values


def test_world_settings_apply_to_tests_only_when_no_test_world_is_given():
    text = "task = 'drive'\nsettings.density = 2\nvary.beams = [10]\n"
    (arm,) = load_design(write_study(text + "test.episode_s = 5")).arms
    assert arm.test_tasks["episode_s = 5"].world.density == 2
    (arm,) = load_design(write_study(text + "test.world = 'empty'")).arms
    assert (arm.run_config.task.world.density, arm.test_tasks["world = empty"].world.density) == (2, 0)


@pytest.mark.parametrize("table", ["settings", "each", "test", "vary", "arms.a"])
@pytest.mark.parametrize("world", ["'map.yaml'", "{ generator = 'map', path = 'map.yaml' }"])
def test_paths_are_relative_to_the_study_file(table, world):
    path = write_study(f"task = 'drive'\nvary.beams = [10]\n{table}.world = {world}", "project/custom.toml")
    write_map(np.pad(np.full((8, 8), 254, np.uint8), 1), name="project/map")
    (task,) = load_design(path).arms[-1].test_tasks.values()
    assert task.world.path == Path("project/map.yaml").absolute()


def test_baseline_does_not_increase_the_step_budget():
    learner_design = load_design(write_study("task = 'drive'\narms.a.learner = 'table'"))
    baseline_design = load_design(
        write_study("task = 'drive'\narms.a.learner = 'table'\narms.b.baseline = 'random'")
    )
    assert baseline_design.arms[0].run_config == learner_design.arms[0].run_config


def test_final_episodes_enables_the_final_selection_for_all_arms():
    design = load_design(write_study(SMALL_STUDY + "[arms]\na = {}\nb = { final_episodes = 7 }"))
    assert [arm.run_config.run.finalists for arm in design.arms] == [2, 2]


@pytest.mark.parametrize(
    ("arm_settings", "expected_count"),
    [("learner = 'neural'", 0), ("learner = 'table'", 1), ("learner = 'neural', finalists = 3", 3)],
)
def test_trial_keeps_the_last_checkpoint_if_the_learner_does_by_default(arm_settings, expected_count):
    (arm,) = load_design(write_study(f"task = 'drive'\narms.a = {{ {arm_settings} }}")).arms
    assert arm.run_config.run.finalists == expected_count


@pytest.mark.parametrize("task_name", ["navigate", "race", "fly3d"])
def test_terminations_are_not_ranked_if_a_success_also_terminates(task_name):
    design = load_design(write_study(f"task = '{task_name}'\nvary.gamma = [0.9]"))
    assert design.metrics["practice_crashes"].direction is None


def test_memory_study_has_a_stateless_control_and_one_kind_of_memory_in_each_other_arm():
    configs = [arm.run_config for arm in load_design("memory").arms]
    assert [(config.adapter.needs_odometry, config.learner.network) for config in configs] == [
        (False, "mlp"),
        (True, "mlp"),
        (False, "gru"),
    ]
    assert all(config.training_task == configs[0].training_task for config in configs)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_study_has_ten_seeds_and_equal_budgets(name):
    design = load_design(name)
    assert design.config.seeds >= 10
    assert len({arm.run_config.learner.steps for arm in design.arms if not arm.baseline}) == 1
    assert load_design(name, quick=True).is_quick
