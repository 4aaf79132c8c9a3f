"""Tests against Stable-Baselines3's own VecEnv classes, which are imported without PyTorch."""

import copy
import importlib
import runpy
import sys
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from unittest.mock import MagicMock

import gymnasium
import numpy as np
import pytest

import jink
from tests.conftest import skip_or_fail

ENV_COUNT = 19  # more than one SIMD block


@pytest.fixture(scope="module")
def vec_env():
    """The package `stable_baselines3.common.vec_env`. It imports PyTorch, but its classes do not use it."""
    spec = find_spec("stable_baselines3") or skip_or_fail("Stable-Baselines3 is not installed")
    if "stable_baselines3" in sys.modules:
        yield importlib.import_module("stable_baselines3.common.vec_env")
        return
    with pytest.MonkeyPatch.context() as patch:
        sys.modules["stable_baselines3"] = module_from_spec(spec)  # its __init__ imports the algorithms
        for name in ("torch", "torch.nn"):
            patch.setitem(sys.modules, name, MagicMock())
        package = importlib.import_module("stable_baselines3.common.vec_env")
    yield package
    for name in list(sys.modules):
        if name.startswith(("stable_baselines3", "jink.interop.sb3_vec_env")):
            del sys.modules[name]


def compute_actions(observations, space):
    """Return actions that depend only on each environment's own observation."""
    fractions = (1_000 * observations[:, :4]) % 1
    if isinstance(space, gymnasium.spaces.Discrete):
        return (fractions[:, 0] * space.n).astype(int)
    return space.low + (space.high - space.low) * fractions[:, : space.shape[0]]


def record_next_step_transitions(env, step_count):
    """Return each environment's transitions from Gymnasium's vector environment, without the reset steps."""
    transitions = [[] for _ in range(env.num_envs)]
    observations, _ = env.reset(seed=3)
    dones = np.zeros(env.num_envs, bool)
    for _ in range(step_count):
        actions = compute_actions(observations, env.single_action_space)
        next_observations, rewards, terminated, truncated, info = env.step(actions)
        columns = (observations, next_observations, rewards, terminated, truncated, info["step_count"])
        for index in np.flatnonzero(~dones):
            transitions[index].append([column[index] for column in columns])
        observations = next_observations
        dones = terminated | truncated
    return transitions


@pytest.mark.parametrize(
    ("task", "settings", "end_kinds"),
    [
        ("drive", {"pool": 4, "max_episode_steps": 20}, {True, False}),
        ("navigate", {"pool": 4, "world": "small", "max_episode_steps": 10}, {True}),
        ("flip", {"max_episode_steps": 25}, {False}),
        ("fly", {"pool": 4, "max_episode_steps": 10}, {True}),
        ("balance", {"max_episode_steps": 25}, {True}),
    ],
)
def test_transitions_equal_those_of_the_gymnasium_environment(task, settings, end_kinds, vec_env):
    if task == "balance":
        runpy.run_path(str(Path(__file__).parents[2] / "examples/custom_task.py"))
    reference_env = gymnasium.make_vec(f"jink/{task.title()}-v0", ENV_COUNT, **settings)
    expected_transitions = record_next_step_transitions(reference_env, 90)
    env = jink.make_sb3_env(task, ENV_COUNT, seed=3, **settings)
    assert isinstance(env, vec_env.VecEnv)
    observations = env.reset()
    truncation_flags = set()
    for step in range(60):
        next_observations, rewards, dones, infos = env.step(compute_actions(observations, env.action_space))
        for index, info in enumerate(infos):
            is_truncated = info["TimeLimit.truncated"]
            assert ("terminal_observation" in info) == dones[index]
            final_observation = info.get("terminal_observation", next_observations[index])
            is_terminated = dones[index] and not is_truncated
            np.testing.assert_array_equal(
                np.hstack(
                    [observations[index], final_observation, rewards[index], is_terminated, is_truncated]
                ),
                np.hstack(expected_transitions[index][step][:-1]),
            )
            if dones[index]:
                assert info["step_count"] == expected_transitions[index][step][-1]
                truncation_flags.add(is_truncated)
        observations = next_observations
    assert end_kinds <= truncation_flags


def test_seed_applies_to_the_next_reset_only(vec_env):
    env = jink.make_sb3_env("drive", 4, pool=4)
    observations = []
    for seed in (1, None, 2, 1):
        if seed:
            env.seed(seed)
        env.reset()
        observations.append(b"".join(env.step(np.ones(4, int))[0].tobytes() for _ in range(50)))
    assert (observations[0] == observations[3], len(set(observations))) == (True, 3)


@pytest.mark.parametrize("has_info", [True, False])
def test_wrappers_modify_the_terminal_info(has_info, vec_env):
    native_env = jink.make_sb3_env("drive", 3, seed=0, world="empty", max_episode_steps=4, info=has_info)
    env = vec_env.VecMonitor(vec_env.VecFrameStack(vec_env.VecNormalize(native_env, clip_obs=2), 2))
    env.reset()
    *_, (_, _, dones, infos) = [env.step(np.ones(3, int)) for _ in range(4)]
    assert dones.all()
    for info in copy.deepcopy(infos):
        assert (info["episode"]["l"], info["TimeLimit.truncated"]) == (4, True)
        assert (info["terminal_observation"].shape, info["terminal_observation"].max() <= 2) == ((40,), True)
        assert ("outcome" in info) == has_info


def test_render_tiles_the_environments(vec_env):
    env = jink.make_sb3_env("drive", 4, pool=2, render_mode="rgb_array")
    env.reset()
    height, width, _ = env.get_images()[0].shape
    assert env.render().shape == (2 * height, 2 * width, 3)


def test_invalid_use_is_refused(vec_env):
    with pytest.raises(jink.JinkError, match="n_envs cannot be 0"):
        jink.make_sb3_env("drive", 0)
    env = jink.make_sb3_env("drive", 2, pool=2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.ones(2, int))
    with pytest.raises(jink.JinkError, match="pass settings to make_sb3_env"):
        env.set_attr("beams", 3)
