"""Runs the loop of a GPU on the CPU, unless there is a GPU."""

from pathlib import Path

import jax
import numpy as np
import pytest

import jink
from jink.backends.devices import find_device, has_gpu
from jink.training.config import RunConfig
from jink.training.device_selection import count_seeds_per_batch, describe_host_simulation
from jink.training.trainer import Trainer

SMALL_DRIVE_SETTINGS = {
    "steps": 122_880,
    "envs": 256,
    "pool": 16,
    "hidden": (16,),
    "minibatch": 256,
    "checks": 3,
    "check_episodes": 16,
    "episode_s": 10,
}


@pytest.fixture(autouse=True)
def substitute_cpu_for_gpu(monkeypatch):
    if not has_gpu():
        for module in ("jink.learners.optimizer", "jink.backends.devices"):
            monkeypatch.setattr(f"{module}.find_device", lambda _: find_device("cpu"))


def create_trainer(device):
    return Trainer(RunConfig.resolve({"task": "drive", "device": device, **SMALL_DRIVE_SETTINGS}), 1)


def test_loop_continues_a_checkpoint_and_logs_as_the_host_does():
    host_trainer = create_trainer("cpu")
    for validation in host_trainer.iter_training():
        if validation and len(host_trainer.curve) == 2:
            host_trainer.save_state(Path("host.npz"))
    trainer = create_trainer("gpu")
    trainer.load_state(Path("host.npz"))
    assert all(trainer.iter_training())  # the host is involved only at validations

    assert [list(row) for row in trainer.curve] == [list(row) for row in host_trainer.curve]
    assert [row["steps"] for row in trainer.curve] == [0, 40_960, 81_920, 122_880]
    assert trainer.curve[-1]["seconds_between_crashes"] > 10 * trainer.curve[0]["seconds_between_crashes"]
    assert trainer.curve[-1]["td_error"] == pytest.approx(host_trainer.curve[-1]["td_error"], rel=0.5)
    for name in ("steps", "training_return", "training_episode_length"):
        assert trainer.training_curve[-1][name] == pytest.approx(
            host_trainer.training_curve[-1][name], rel=0.4
        )
    assert 0.3 < trainer.termination_count / host_trainer.termination_count < 1

    trainer.save_state(Path("device.npz"))
    host_trainer.load_state(Path("device.npz"))
    np.testing.assert_equal(host_trainer.learner.get_state(), trainer.learner.get_state())


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_only_a_cpu_loss_calls_the_compiled_dense_kernels(device):
    learner = create_trainer(device).learner
    jaxpr = jax.make_jaxpr(learner.optimizer.objective.compute_loss)(
        learner.parameters, learner._collect_rollout()
    )
    assert ("ffi_call" in str(jaxpr)) == (device == "cpu")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"task": "fly"}, "fly has no JAX simulator"),
        ({"task": "flip", "conditions": "hardware"}, "hardware conditions"),
        ({"task": "drive", "reward": "my_reward"}, "the reward my_reward is a NumPy function"),
        ({"task": "drive", "network": "gru"}, "network = gru"),
    ],
)
def test_notice_says_why_the_simulator_stays_on_the_cpu(settings, reason):
    config = RunConfig.resolve(settings | {"device": "gpu"})
    assert reason in describe_host_simulation(config)
    assert count_seeds_per_batch(config) == 0
    assert describe_host_simulation(RunConfig.resolve(settings)) is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('[vary]\nlearner = ["table", "linear"]', "no arm has the learner neural or ppo"),
        ('[vary]\ndevice = ["cpu", "gpu"]', "conflicts with the setting device"),
    ],
)
def test_study_refuses_a_device_that_it_cannot_apply(source, message):
    Path("study.toml").write_text(f'task = "drive"\n{source}')
    with pytest.raises(jink.JinkError, match=message):
        jink.study("study.toml", device="gpu")


@pytest.mark.long
def test_study_trains_the_seeds_of_an_arm_together():
    Path("study.toml").write_text(
        'task = "drive"\nseeds = 3\nepisodes = 16\nstep_sizes = [1]\n'
        "[settings]\nsteps = 300_000\npool = 16\nchecks = 2\nepisode_s = 20\n"
        '[arms.ppo]\nlearner = "ppo"\nepochs = 2\n[arms.table]\nlearner = "table"\n'
    )
    rows = jink.study("study.toml", device="gpu", workers=1).rows
    ppo_rows = [row for row in rows if row["arm"] == "ppo"]
    assert len(rows) == 6
    assert len({row["practice_crashes"] for row in ppo_rows}) == 3
    assert np.median([row["seconds_between_crashes"] for row in ppo_rows]) > 10  # 1.5 s before training
    assert len({row["cpu_s"] for row in ppo_rows}) == 1


@pytest.mark.long
def test_flip_reaches_the_quality_of_the_numba_backend():
    run = jink.train("flip", device="gpu")
    assert run.evaluation["success"].value >= 0.99
    assert run.comparisons[0]["success"].value >= 0.97
    assert run.evaluation["height_span_m"].value <= 0.25
    assert run.evaluation["sideways_m"].value <= 0.15


@pytest.mark.long
def test_drive_reaches_the_quality_of_the_numba_backend():
    evaluation = jink.train("drive", device="gpu").evaluation
    assert evaluation["seconds_between_crashes"].value >= 2_000
    assert evaluation["straightness"].value >= 0.85
