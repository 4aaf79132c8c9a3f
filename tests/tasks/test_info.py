"""Gymnasium's `info`, against the environment's other outputs and brute-force geometry."""

import copy
import json
import pickle
import weakref

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import vector as vector_wrappers

from jink.tasks import make_task
from jink.tasks.info import INFO_KEYS

ENV_COUNT = 19  # one full SIMD block and a partial one
SETTINGS = {
    "Drive": {"pool": 2},
    "Roam": {"pool": 1, "vehicle": "f1tenth"},
    "Navigate": {"pool": 1},
    "Flip": {"reverse": True},
    "Fly": {"pool": 2},
}
TERMS = {
    "Drive": ["straight", "collision"],
    "Roam": ["displacement", "proximity", "collision"],
    "Navigate": ["progress", "arrival", "turn_change", "proximity", "collision"],
    "Flip": ["progress", "hover", "overspeed"],
    "Fly": ["tracking", "proximity", "crash"],
}


def make_env(name, **options):
    env = gymnasium.make_vec(f"jink/{name}-v0", ENV_COUNT, world_seed=0, **SETTINGS[name], **options)
    env.action_space.seed(0)
    return env


def iter_steps(env, step_count):
    """Yield the actions and the outputs of each step. An action is held for 20 steps, so vehicles crash."""
    env.reset(seed=0)
    for step in range(step_count):
        if step % 20 == 0:
            actions = env.action_space.sample()
        yield actions, env.step(actions)


@pytest.mark.parametrize("name", SETTINGS)
def test_info_read_after_later_steps_matches_the_outputs_of_its_own_step(name):
    env = make_env(name)
    steps = [(actions, outputs, env.get_true_state()) for actions, outputs in iter_steps(env, 300)]
    expected_step_counts = np.zeros(ENV_COUNT)
    for actions, (_, rewards, terminated, truncated, info), true_state in steps:
        expected_step_counts += 1
        np.testing.assert_array_equal(info["step_count"], expected_step_counts)
        expected_step_counts[terminated | truncated] = -1
        np.testing.assert_array_equal(info["action"], actions)
        np.testing.assert_array_equal(info["reward"], rewards)
        assert list(info["reward_terms"]) == TERMS[name]
        np.testing.assert_allclose(sum(info["reward_terms"].values()), rewards, atol=1e-6)
        outcome = info["outcome"]
        np.testing.assert_array_equal([outcome["terminated"], outcome["truncated"]], [terminated, truncated])
        causes = [outcome[key] for key in ("collided", "out_of_bounds", "arrived") if key in outcome]
        np.testing.assert_array_equal(np.any(causes, axis=0), terminated)
        for field, value in env.task.state_spec.unpack(true_state).items():
            if field in info["state"]:
                np.testing.assert_array_equal(info["state"][field], np.float32(value))
    assert any(outputs[2].any() for _, outputs, _ in steps)


def compute_obstacle_distance(world, points_m):
    """Return the least distance from any of `points_m` [n, 2] to a circle or a segment of `world`."""
    to_circles = np.linalg.norm(points_m[:, None] - world.circles[:, :2], axis=-1) - world.circles[:, 2]
    starts, ends = np.split(world.segments, 2, axis=1)
    offsets = points_m[:, None] - starts
    fractions = ((offsets * (ends - starts)).sum(-1) / ((ends - starts) ** 2).sum(-1)).clip(0, 1)
    to_segments = np.linalg.norm(offsets - fractions[..., None] * (ends - starts), axis=-1)
    return min(to_circles.min(initial=np.inf), to_segments.min(initial=np.inf))


@pytest.mark.parametrize("name", ["Drive", "Roam", "Fly"])
def test_clearance_matches_brute_force(name):
    env = make_env(name)
    task = env.task
    *_, (_, (*_, info)) = iter_steps(env, 15)
    for index in range(ENV_COUNT):
        position_m = info["state"]["position_m"][index, :2]
        if name == "Roam":
            corners_m = task.geometry.outline_m
            outline_m = np.linspace(corners_m, np.roll(corners_m, 1, axis=0), 200).reshape(-1, 2)
            cos, sin = info["state"]["heading"][index]
            points_m = position_m + outline_m @ [[cos, sin], [-sin, cos]]
            expected_m = compute_obstacle_distance(env.get_world(index), points_m)
        else:
            center_m = position_m + (task.forest.start_m if name == "Fly" else 0)
            distance_m = compute_obstacle_distance(env.get_world(index), center_m[None])
            expected_m = min(distance_m, task.range_m) - task.radius_m
        expected_m = 0 if info["outcome"]["collided"][index] else expected_m
        assert info["clearance_m"][index] == pytest.approx(expected_m, abs=2e-3)


def test_diverged_step_has_no_reward_terms_and_no_other_outcome():
    env = make_env("Flip")
    env.reset(seed=0)
    env.simulation.quadrotors.vehicles[0, 0, 3] = np.inf
    info = env.step(np.zeros((ENV_COUNT, 4)))[-1].select_env(3)
    assert [name for name, value in info["outcome"].items() if value] == ["terminated", "diverged"]
    assert set(info["reward_terms"].values()) == {0}


@pytest.mark.parametrize("name", ["Drive", "Roam", "Flip"])
def test_single_environment_has_the_same_fields_without_batch_axis(name):
    env = gymnasium.make(f"jink/{name}-v0", **SETTINGS[name])
    assert env.reset(seed=0)[1]["step_count"] == 0
    _, reward, *_, info = env.step(env.action_space.sample())
    assert tuple(info) == INFO_KEYS
    assert info["reward"] == reward
    assert info["outcome"]["terminated"] is False
    assert info["state"]["position_m"].ndim == 1


def test_standard_vector_wrappers_add_to_and_split_the_info():
    env = vector_wrappers.DictInfoToList(vector_wrappers.RecordEpisodeStatistics(make_env("Drive")))
    final_infos = [info for _, outputs in iter_steps(env, 200) for info in outputs[-1] if "episode" in info]
    assert final_infos
    for info in final_infos:
        assert info["episode"]["l"] == info["step_count"]
        assert (info["outcome"]["collided"], info["clearance_m"]) == (True, 0)


@pytest.mark.parametrize(
    "convert",
    [
        dict,
        copy.copy,
        copy.deepcopy,
        lambda info: info.copy(),
        lambda info: {**info},
        lambda info: {} | info,
        lambda info: info | {},
        lambda info: dict(info.items()),
        lambda info: {key: info.get(key) for key in reversed(info)},
        lambda info: pickle.loads(pickle.dumps(info)),
    ],
)
def test_unread_info_converts_like_a_dictionary(convert):
    env = make_env("Drive")
    expected = {key: env.reset(seed=0)[1][key] for key in INFO_KEYS} | {"extra": 1}
    info = env.reset(seed=0)[1]
    info["extra"] = 1
    assert data_equivalence(dict(convert(info)), expected, exact=True)


def test_unread_info_serializes_and_supports_deletion():
    env = make_env("Drive")
    info = env.reset(seed=0)[1].select_env(0)
    assert tuple(json.loads(json.dumps(info, default=np.ndarray.tolist))) == INFO_KEYS
    info = env.reset(seed=0)[1]
    assert info.pop("step_count").tolist() == [0] * ENV_COUNT
    assert "step_count" not in info
    assert len(info) == len(INFO_KEYS) - 1


@pytest.mark.parametrize(
    ("retain", "get_state"),
    [
        (lambda info: info, lambda info: info["state"]),
        (lambda info: info["state"], lambda state: state),
        (lambda info: info.select_env(0), lambda info: info["state"]),
        (copy.deepcopy, lambda info: info["state"]),
    ],
)
def test_no_retained_part_of_an_info_is_overwritten(retain, get_state):
    env = make_env("Flip")
    observations, info = env.reset(seed=0)
    retained = retain(info)
    del info
    for _ in range(5):
        env.step(np.ones((ENV_COUNT, 4)))
    position_m = np.atleast_2d(get_state(retained)["position_m"])
    np.testing.assert_array_equal(position_m, observations[: len(position_m), :3])


def test_info_is_reused_only_if_dropped_unread_and_unmodified():
    env = make_env("Flip")
    env.reset(seed=0)
    actions = np.zeros((ENV_COUNT, 4))
    references = [weakref.ref(env.step(actions)[-1].get_source()[1]) for _ in range(6)]
    assert references[0]() is references[2]() is references[4]() is not None
    for step_count in range(7, 12):
        assert env.step(actions)[-1]["step_count"][0] == step_count
    for _ in range(5):
        assert env.step(actions)[-1].setdefault("extra", value := object()) is value


def test_padding_of_a_large_batch_is_hidden():
    env = gymnasium.make_vec("jink/Flip-v0", 256)
    observations, info = env.reset(seed=0)
    assert info["clearance_m"].shape == (256,)
    np.testing.assert_array_equal(copy.deepcopy(info)["state"]["position_m"], observations[:, :3])


def test_info_is_empty_in_training_and_when_disabled():
    for env in (make_task("flip", {}).make_train_env(ENV_COUNT), make_env("Flip", info=False)):
        assert env.reset(seed=0)[1] == env.step(np.zeros((ENV_COUNT, 4)))[-1] == {}
