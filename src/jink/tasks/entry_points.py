"""The entry points of `gymnasium.make` and `gymnasium.make_vec`."""

import inspect
from typing import Annotated, Any

import gymnasium
import numpy as np
from pydantic import Field

from jink.core.arrays import Array
from jink.core.config import Count, Seed, Settings
from jink.core.errors import JinkError, UnknownNameError
from jink.tasks import get_task_class, make_checked_task, resolve_task_name
from jink.tasks.seeded_worlds import SeededEpisodeEnv, SeededWorldsEnv
from jink.tasks.task import Task
from jink.tasks.vector import RENDER_MODES, TaskEnv
from jink.worlds.loaders.barn import Barn

_TIME_LIMIT_SETTINGS = ("episode_s", "time_limit_s")  # a task has at most one of these settings
_NO_STEP_LIMIT = -1  # Gymnasium's max_episode_steps for omitting its TimeLimit wrapper
_MAX_STEP_LIMIT = 2**31 - 2  # environments count steps in int32


class _Options(Settings):
    info: bool = True
    threads: Count | None = None
    world_seed: Seed | None = None
    max_episode_steps: Annotated[Count, Field(le=_MAX_STEP_LIMIT)] | None = None


def make_vector_env(
    task: str, num_envs: int = 1, render_mode: str | None = None, **settings: Any
) -> TaskEnv | SeededWorldsEnv:
    """Build the vector environment of a task.

    Args:
        task: The name of the task.
        num_envs: The number of environments.
        render_mode: None or "rgb_array".
        settings: The task's settings, `info`, `threads`, `world_seed` and `max_episode_steps`.

    Raises:
        JinkError: If a setting is unknown, invalid or without effect.
    """
    return _make_env(task, num_envs, render_mode, settings, SeededWorldsEnv)


def _make_env(
    task_name: str,
    env_count: int,
    render_mode: str | None,
    settings: dict[str, Any],
    seeded_env_class: type[SeededWorldsEnv],
) -> TaskEnv | SeededWorldsEnv:
    if render_mode not in (None, *RENDER_MODES):
        raise UnknownNameError("render mode", render_mode, RENDER_MODES)
    if settings.get("max_episode_steps") == _NO_STEP_LIMIT:
        del settings["max_episode_steps"]
    options = _Options.parse(
        {name: settings.pop(name) for name in _Options.get_setting_names() if name in settings}
    )
    defaults = get_task_class(resolve_task_name(task_name, settings)).gymnasium_defaults
    task = make_checked_task(task_name, {**defaults, **settings})
    if options.max_episode_steps:
        task = _apply_step_limit(task, options.max_episode_steps, settings)
    samples_worlds = "pool" in task.get_setting_names() and not isinstance(getattr(task, "world", None), Barn)
    env: TaskEnv | SeededWorldsEnv
    if samples_worlds and options.world_seed is None:
        env = seeded_env_class(task, env_count, options.threads, render_mode)
    else:
        env = task.make_train_env(env_count, options.world_seed or 0, options.threads)
        env.render_mode = render_mode
    env.has_info = options.info
    return env


def _apply_step_limit(task: Task, step_limit: int, settings: dict[str, Any]) -> Task:
    """Replace the default time limit by `step_limit`. If `settings` has a limit, the shorter applies."""
    name = next((name for name in _TIME_LIMIT_SETTINGS if name in task.get_setting_names()), None)
    if name is None:
        raise JinkError(f"max_episode_steps needs a task with an episode_s setting, and {task.name} has none")
    if settings.get(name) is not None and task.max_steps <= step_limit:
        return task
    # The bounds on a time limit protect evaluation, which stores whole episodes. They do not apply here.
    return task.model_copy(update={name: step_limit * task.dt_s})


def _get_requested_step_limit() -> int | None:
    """Return the `max_episode_steps` of the `gymnasium.make` call that is constructing the caller, if any.

    Unlike `make_vec`, `make` does not pass it to the entry point. It only adds a TimeLimit wrapper, which
    cannot lengthen the task's own limit. The value is therefore read from the frame of `make`.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not gymnasium.make.__code__:
        frame = frame.f_back
    if frame is None:
        return None
    return frame.f_locals["max_episode_steps"] or frame.f_locals["env_spec"].max_episode_steps


class SingleEnv(gymnasium.Env[Any, Any]):
    """Adapts a vector environment with `num_envs=1` to the `gymnasium.Env` interface."""

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012 (Gymnasium reads it from the class)

    def __init__(self, task: str, render_mode: str | None = None, **settings: Any) -> None:
        settings.setdefault("max_episode_steps", _get_requested_step_limit())
        self._vector_env = vector_env = _make_env(task, 1, render_mode, settings, SeededEpisodeEnv)
        vector_env.is_info_batched = False
        self.observation_space = vector_env.single_observation_space
        self.action_space = vector_env.single_action_space
        self.render_mode = vector_env.render_mode
        self.metadata = {key: vector_env.metadata[key] for key in ("render_modes", "render_fps")}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None:
            self._vector_env.np_random = self.np_random
        observations, info = self._vector_env.reset(seed=seed, options=options)
        self._np_random = self._vector_env.np_random
        return observations[0], info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self._vector_env.step(np.asarray(action)[None])
        return observations[0], rewards.item(), terminated.item(), truncated.item(), info

    def render(self) -> Any:
        frames = self._vector_env.render()
        return frames[0] if frames else None

    def close(self) -> None:
        self._vector_env.close()
