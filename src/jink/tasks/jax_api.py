"""Selects and creates the JAX form of a task."""

from collections.abc import Sequence
from typing import Any

import jax

from jink.core.errors import JinkError
from jink.tasks import make_checked_task
from jink.tasks.drive.jax_env import create_drive_envs
from jink.tasks.drive.task import Drive
from jink.tasks.flip.jax_env import create_flip_env
from jink.tasks.flip.task import Flip, Hover
from jink.tasks.jax_env import JaxEnv
from jink.tasks.task import Task


def make_jax_env(task: str, *, seed: int = 0, **settings: Any) -> JaxEnv[Any]:
    """Create a task as pure JAX functions, which support `jit` and `vmap`, and for a quadrotor `grad`.

    `reset(key)` returns a state and an observation. `step(key, state, action)` returns the next state,
    and a tuple of the observation, the reward, `terminated` and `truncated`.

    Args:
        task: "drive", "hover" or "flip".
        seed: The random seed of the pool of worlds, for drive.
        settings: Settings of the task, such as `beams=60` or `turns=2`.

    Returns:
        The environment, which is a pytree on JAX's default device.

    Raises:
        JinkError: If a setting is invalid, or the task with these settings has no JAX simulator.
    """
    if type(seed) is not int or seed < 0:
        raise JinkError(f"seed must be an integer of at least 0; got {seed!r}")
    (env,) = create_jax_envs(make_checked_task(task, settings), [seed])
    return jax.device_put(env)


def find_jax_limitation(task: Task) -> str | None:
    """Return why `task` has no JAX simulator, or None if it has one."""
    # A subclass may replace the environment, so it does not count.
    if type(task) is Drive:
        return "moving obstacles have no JAX simulator" if task.has_moving_obstacles else None
    if type(task) is Flip or type(task) is Hover:
        return (
            None if task.is_ideal else "hardware conditions, paths and repeated flips have no JAX simulator"
        )
    return f"{task.name} has no JAX simulator"


def create_jax_envs(task: Task, seeds: Sequence[int]) -> Sequence[JaxEnv[Any]]:
    """Create the training environment of each of `seeds`, as pytrees of NumPy arrays that can be stacked.

    Raises:
        JinkError: If `task` has no JAX simulator.
    """
    if limitation := find_jax_limitation(task):
        raise JinkError(f"{limitation}; drive in a static world, and the nominal hover and flip, have one")
    if isinstance(task, Drive):
        return create_drive_envs(task, seeds)
    assert isinstance(task, Flip)
    return len(seeds) * [create_flip_env(task)]
