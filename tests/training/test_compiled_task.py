"""A compiled task needs one registration, and no custom training defaults, adapter or scene."""

from pathlib import Path
from typing import ClassVar, NamedTuple

import gymnasium
import numba
import numpy as np
import pandas as pd
import pytest

import jink
from jink.backends.random import sample_symmetric
from jink.core.array_spec import ArrayField, ArraySpec
from jink.tasks import TASKS
from jink.tasks.autoreset import Transition
from jink.tasks.compiled_env import CompiledEnv
from jink.tasks.info import InfoDecoder, InfoLayout
from jink.tasks.simulation import step_environments
from jink.tasks.task import Figure, Task
from jink.training.config import RunConfig

DT_S = 0.1
MAX_STEPS = 20
TARGET_M = 3.0
TOLERANCE_M = 0.2
STATE_SPEC = ArraySpec(ArrayField("position_m", "m"))
INFO_LAYOUT = InfoLayout(STATE_SPEC, action_size=1, outcomes=(), reward_terms=("distance",))
INFO = INFO_LAYOUT.offsets


class CartSimulation(NamedTuple):
    """A cart on a line. An action of 1 holds it still, and 0 and 2 move it at 1 m/s in either direction."""

    positions_m: np.ndarray

    def step_dynamics(self, actions, start_index, env_count):
        for index in range(start_index, start_index + env_count):
            self.positions_m[index] += DT_S * (actions[index, 0] - 1)

    def reset_episode(self, rng_states, index):
        self.positions_m[index] = TARGET_M + sample_symmetric(rng_states, index, 1.0)

    def compute_transition(self, actions, step_count, index):
        return Transition(-DT_S * abs(self.positions_m[index] - TARGET_M), False, step_count >= MAX_STEPS)

    def write_observation(self, rng_states, step_count, observation, index):
        observation[0] = self.positions_m[index]

    def write_info(self, info, start_index, env_count):
        for index in range(start_index, start_index + env_count):
            info[INFO.state, index] = self.positions_m[index]
            info[INFO.distance, index] = info[INFO.reward, index]


@numba.njit(nogil=True)
def step_carts(simulation, episodes, actions, outputs, queue):
    step_environments(simulation, episodes, actions, outputs, queue)


class CartEnv(CompiledEnv):
    def __init__(self, task, env_count, thread_count):
        super().__init__(
            task,
            env_count,
            lambda: CartSimulation(np.zeros(env_count)),
            step_carts,
            info_decoder=InfoDecoder(INFO_LAYOUT),
            step_cost_s=1e-8,
            threads=thread_count,
        )

    def _step_all(self, actions, *arguments):
        return super()._step_all(actions.reshape(-1, 1).astype(np.float32), *arguments)

    def get_true_state(self):
        return self.simulation.positions_m[:, None].copy()


class Cart(Task):
    """Move a cart to `TARGET_M`. Neither the observation's range nor the action's is centered on zero."""

    name: ClassVar = "cart"
    figures: ClassVar = (Figure("success", "success", "rate"),)
    max_steps: ClassVar = MAX_STEPS
    state_spec: ClassVar = STATE_SPEC
    observation_spec: ClassVar = ArraySpec(ArrayField("odometry_m", "m", low=0, high=6))
    action_spec: ClassVar = ArraySpec(ArrayField("throttle", low=0, high=2))

    dt_s: float = DT_S

    def make_train_env(self, count, seed=0, threads=None):
        return CartEnv(self, count, threads)

    def make_eval_env(self, split, seed, episodes):
        env = CartEnv(self, len(episodes), thread_count=1)
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env

    def judge(self, tracks):
        success = np.abs(self.state_spec.get_field(tracks.last(), "position_m") - TARGET_M) < TOLERANCE_M
        return {"seconds": tracks.steps * self.dt_s, "failed": ~success, "success": success}

    def merit(self, figures):
        return figures["success"]


class DiscreteCart(Cart):
    name: ClassVar = "discretecart"
    discrete_action_count: ClassVar = 3


class UnboundedCart(Cart):
    name: ClassVar = "unboundedcart"
    observation_spec: ClassVar = ArraySpec(ArrayField("odometry_m", "m", low=0))


class NoisyCart(Cart):
    name: ClassVar = "noisycart"
    noise: float = 0.1


@pytest.fixture(scope="module", autouse=True)
def register_tasks():
    task_classes = [
        jink.register(task_class) for task_class in (Cart, DiscreteCart, UnboundedCart, NoisyCart)
    ]
    yield
    for task_class in task_classes:
        del TASKS._entries[task_class.name], gymnasium.registry[f"jink/{task_class.name.title()}-v0"]


@pytest.mark.parametrize("task_name", ["cart", "discretecart"])
def test_registered_compiled_task_trains_evaluates_and_replays(task_name):
    run = jink.train(task_name, steps=300_000, checks=1, finalists=1, test_episodes=100, progress=False)
    assert run.curve[0]["success"] < 0.6
    assert jink.evaluate(run.folder, 100, seed=1)["success"].value > 0.95
    jink.replay(run.folder, "cart.html", csv="cart.csv")
    assert "position_m" in Path("cart.html").read_text(encoding="utf-8")
    assert pd.read_csv("cart.csv").position_m.iloc[-1] == pytest.approx(TARGET_M, abs=TOLERANCE_M)


def test_default_adapter_maps_the_bounds_of_the_specs_to_the_unit_interval():
    adapter = RunConfig.resolve({"task": "cart"}).adapter
    state = adapter.create_initial_state(3)
    _, features = adapter.compute_features(np, state, np.float32([[0], [3], [6]]))
    _, actions = adapter.compute_actions(np, state, np.float32([[-1], [0], [1]]))
    assert features.ravel().tolist() == [-1, 0, 1]
    assert actions.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("task_name", "message"),
    [
        ("unboundedcart", "observation_spec: the field odometry_m has low=0 and high=inf"),
        ("noisycart", r"setting noise in both \[task\] and \[learner\]"),
    ],
)
def test_task_that_cannot_use_the_defaults_is_rejected(task_name, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.train(task_name)
