"""A Stable-Baselines3 `VecEnv` over a task's native vector environment."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from jink.core.arrays import Array, Bools, Floats
from jink.core.errors import JinkError
from jink.tasks.info import StepInfo
from jink.tasks.seeded_worlds import SeededWorldsEnv
from jink.tasks.vector import StepResult, TaskEnv


class InfoList(Sequence[dict[str, Any]]):
    """The info dictionary of each environment. They are built only when one of them is read."""

    source: tuple[StepResult, Floats]
    """The result of `TaskEnv.step_and_reset`. A constructor for it would slow a small step."""

    def __len__(self) -> int:
        return len(self.source[1])

    def __getitem__(self, index: Any) -> Any:
        return self._infos[index]

    def __setitem__(self, index: Any, info: Any) -> None:
        self._infos[index] = info

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._infos)

    def __repr__(self) -> str:
        return repr(self._infos)

    @cached_property
    def _infos(self) -> list[dict[str, Any]]:
        (_, _, terminated, truncated, vector_info), final_observations = self.source
        infos = _split_info(vector_info, len(self))
        for info, is_truncated in zip(infos, truncated.tolist(), strict=True):
            info["TimeLimit.truncated"] = is_truncated
        for index in np.flatnonzero(terminated | truncated):
            infos[index]["terminal_observation"] = final_observations[index].copy()
        return infos


def _split_info(vector_info: dict[str, Any], env_count: int) -> list[dict[str, Any]]:
    if isinstance(vector_info, StepInfo):
        return list(map(vector_info.select_env, range(env_count)))
    return [{} for _ in range(env_count)]


class NativeVecEnv(VecEnv):
    """Steps every environment of `env` in one call, with same-step autoreset.

    There is no Python object for each environment, so attributes are those of `env`, and are read-only.
    """

    def __init__(self, env: TaskEnv | SeededWorldsEnv) -> None:
        self.env = env
        self._step_and_reset = env.step_and_reset
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.metadata["render_fps"] = env.metadata["render_fps"]

    def reset(self) -> Floats:
        """Start new episodes. The first seed from `seed` selects the worlds and all random streams."""
        observations, info = self.env.reset(seed=self._seeds[0], options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _split_info(info, self.num_envs)
        self._step_and_reset = self.env.step_and_reset  # a new seed replaces the environment behind it
        return observations

    def step(self, actions: Array) -> tuple[Floats, Floats, Bools, InfoList]:
        infos = InfoList()
        infos.source = self._step_and_reset(actions)
        observations, rewards, terminated, truncated, _ = infos.source[0]
        return observations, rewards, terminated | truncated, infos

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Floats, Floats, Bools, InfoList]:
        return self.step(self._actions)

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[Array | None]:
        return self.env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        value = getattr(self.env, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise JinkError(f"{attr_name} cannot be set on a running environment: pass settings to make_sb3_env")

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise JinkError(f"the environments are one batch, so call {method_name} on the attribute env")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
