"""The entry point of the Stable-Baselines3 environment, which can be imported without that library."""

from typing import TYPE_CHECKING, Any

from jink.core.config import Count, Seed, Settings
from jink.core.errors import import_extra
from jink.tasks.entry_points import make_vector_env

if TYPE_CHECKING:
    from jink.interop.sb3_vec_env import NativeVecEnv


class _Options(Settings):
    n_envs: Count
    seed: Seed | None


def make_sb3_env(task: str, n_envs: int = 1, *, seed: int | None = None, **settings: Any) -> NativeVecEnv:
    """Create a Stable-Baselines3 `VecEnv` that steps all its environments in one native call.

    It needs the extra `sb3`. An episode that ends is reset in the same step, and its info has
    `terminal_observation`. Every info has `TimeLimit.truncated` and the fields of Gymnasium's `info`.

    Args:
        task: The name of the task.
        n_envs: The number of environments.
        seed: The seed of the first reset. The `seed` of a Stable-Baselines3 model replaces it.
        settings: The task's settings, and the options of `gymnasium.make_vec`, such as `world_seed`.

    Returns:
        The environment.

    Raises:
        JinkError: If Stable-Baselines3 is not installed, or an argument is invalid.
    """
    options = _Options.parse({"n_envs": n_envs, "seed": seed})
    module = import_extra("jink.interop.sb3_vec_env", "sb3")
    env = module.NativeVecEnv(make_vector_env(task, options.n_envs, **settings))
    if options.seed is not None:
        env.seed(options.seed)
    return env
