"""A user's reward function: its registry, and the wrapper that trains with it."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorWrapper
from numpy.typing import ArrayLike

from jink.core.arrays import Array, Floats
from jink.core.errors import JinkError, UnknownNameError, find_close_match
from jink.core.registry import Registry
from jink.core.user_code import format_user_error
from jink.tasks.info import StepInfo
from jink.tasks.vector import TaskEnv
from jink.training.multirate_wrapper import MultirateWrapper

type RewardFunction = Callable[[dict[str, Any]], ArrayLike]
"""Maps the `info` of one step of many environments to one reward for each."""

BUILT_IN_REWARD = "built-in"
"""The value of the setting `reward` that selects the task's own reward."""


class RegisteredReward(NamedTuple):
    function: RewardFunction
    module: str
    """The module that registered `function`, which the workers of a study import."""


REWARDS: Registry[RegisteredReward] = Registry("reward", {})


def get_reward_name(reward: RewardFunction | str) -> str:
    """Return the name under which a run stores `reward`, or raise JinkError if it has another type."""
    if isinstance(reward, str):
        return reward
    if not callable(reward):
        raise JinkError(f"reward must be a function or the name of a registered one, not {reward!r:.60}")
    function = getattr(reward, "func", reward)  # of a `functools.partial`
    return getattr(function, "__name__", type(function).__name__)


def register_reward[F: RewardFunction](function: F, name: str | None = None) -> F:
    """Register a reward function, so that a settings file, a study or `--reward` can name it.

    Args:
        function: Maps the `info` of a step to one reward for each environment. `register_reward` can be
            used as its decorator.
        name: By default the name of `function`.

    Returns:
        `function`.

    Raises:
        JinkError: If `function` is not callable, or `name` is "built-in".
    """
    if not callable(function):
        raise JinkError(f"register_reward takes a function and then an optional name, not {function!r:.60}")
    if name == BUILT_IN_REWARD:
        raise JinkError(f"the name {BUILT_IN_REWARD} selects the task's own reward: choose another name")
    module = sys._getframemodulename(1) or "__main__"
    REWARDS.register(name or get_reward_name(function), RegisteredReward(function, module))
    return function


def find_reward(name: str) -> RegisteredReward:
    """Return the reward that is registered as `name`. This never imports a module.

    Raises:
        JinkError: If `name` is not registered.
    """
    if name in REWARDS:
        return REWARDS[name]
    if find_close_match(name, choices := [BUILT_IN_REWARD, *REWARDS]):
        raise UnknownNameError("registered reward", name, choices)
    raise JinkError(
        f"the reward function {name!r:.100} is not registered: decorate it with @jink.register_reward and "
        "give --import MODULE, or pass it to jink.train or jink.resume as reward=function"
    )


def apply_reward(env: VectorWrapper, function: RewardFunction | None, name: str | None) -> VectorWrapper:
    """Return `env` with the rewards of `function`, called `name` in errors, or `env` if it is None."""
    if function is None:
        return env
    if isinstance(env, MultirateWrapper):  # the function receives every control period
        env.period_env = _CustomRewardWrapper(env.env, function, name)
        return env
    return _CustomRewardWrapper(env, function, name)


class _CustomRewardWrapper(VectorWrapper):
    """Replaces the rewards of a task's environment by the results of a `RewardFunction`."""

    def __init__(self, env: VectorWrapper | TaskEnv, function: RewardFunction, name: str | None) -> None:
        super().__init__(env)
        task_env = env.unwrapped
        assert isinstance(task_env, TaskEnv)
        task_env.has_info = True
        self._function = function
        self._name = name
        self._previous_state: dict[str, Floats] | None = None

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environments, and call the function once, so that a faulty one fails before training."""
        observations, info = self.env.reset(seed=seed, options=options)
        assert isinstance(info, StepInfo)
        self._compute_rewards(info)
        return observations, {}

    def step(self, actions: Array) -> tuple[Any, ...]:
        """Step the environments, and raise JinkError if the function raises or its result is invalid."""
        observations, _, terminated, truncated, info = self.env.step(actions)
        assert isinstance(info, StepInfo)
        return observations, self._compute_rewards(info), terminated, truncated, {}

    def _compute_rewards(self, info: StepInfo) -> Floats:
        decoder, array, columns = info.get_source()
        array.flags.writeable = False  # the function gets views of it again, as `previous_state`
        array = array[:, columns]
        state = dict(info["state"])
        info["previous_state"] = self._previous_state or state
        self._previous_state = state
        rewards = self._call_function(info).astype(np.float32)
        rewards[~decoder.compute_valid_mask(array)] = 0
        if not math.isfinite(rewards.sum()):
            index = int(np.argmax(np.abs(rewards)))  # NaN ranks highest
            position = f"environment {index}, at step {decoder.decode_field(array, 'step_count')[index]}"
            raise JinkError(
                f"the reward function {self._name} returned {rewards[index]} for {position} of its episode; "
                "rewards must be finite in float32"
            )
        return rewards

    def _call_function(self, info: StepInfo) -> Array:
        """Return the function's result, which is checked to be numbers of the shape [num_envs]."""
        try:
            result = self._function(info)
            rewards = np.asarray(result)
        except Exception as error:
            hint = f"; info has {_format_fields(info)}" if isinstance(error, KeyError) else ""
            message = f"the reward function {self._name} raised {format_user_error(error)}{hint}"
            raise JinkError(message) from error
        if rewards.dtype.kind not in "biuf":
            description = f"an array of {rewards.dtype}" if rewards.ndim else type(result).__name__
            raise JinkError(f"the reward function {self._name} must return real numbers, not {description}")
        if rewards.shape != (self.num_envs,):
            raise JinkError(
                f"the reward function {self._name} must return one reward for each environment, "
                f"with the shape ({self.num_envs},), not {rewards.shape}"
            )
        return rewards


def _format_fields(info: StepInfo) -> str:
    """List the keys of `info`, with those of each nested dictionary in parentheses."""
    return ", ".join(
        f"{key} ({', '.join(value)})" if isinstance(value, dict) and key != "previous_state" else key
        for key, value in info.items()
    )
