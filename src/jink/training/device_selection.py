"""Decides whether the simulator of a run is on the GPU or on the CPU."""

from jink.tasks.ground import GroundTask
from jink.training.config import RunConfig

# These limits keep a batch of seeds within a few gigabytes of GPU memory.
_MAX_SEEDS_PER_BATCH = 128
_MAX_WORLD_POOLS_PER_BATCH = 32
_MAX_SAMPLES_PER_BATCH = 2**21


def uses_gpu(config: RunConfig) -> bool:
    """Return whether the learner of `config` has the setting `device` with the value "gpu"."""
    return getattr(config.learner, "device", None) == "gpu"


def trains_wholly_on_gpu(config: RunConfig) -> bool:
    """Return whether the simulator, the adapter and the update of `config` are one loop on the GPU."""
    return uses_gpu(config) and not _find_host_reason(config)


def count_seeds_per_batch(config: RunConfig) -> int:
    """Return how many seeds of `config` a GPU may train together, or 0 if the simulator is on the CPU."""
    if not trains_wholly_on_gpu(config):
        return 0
    max_seed_count = (
        _MAX_WORLD_POOLS_PER_BATCH if isinstance(config.task, GroundTask) else _MAX_SEEDS_PER_BATCH
    )
    sample_count = config.run.envs * config.learner.to_dict()["horizon"]
    return max(1, min(max_seed_count, _MAX_SAMPLES_PER_BATCH // sample_count))


def describe_host_simulation(config: RunConfig) -> str | None:
    """Return a notice if `config` updates its networks on the GPU but simulates on the CPU."""
    reason = _find_host_reason(config) if uses_gpu(config) else None
    return reason and f"The simulator stays on the CPU, because {reason}. Only the networks use the GPU."


def _find_host_reason(config: RunConfig) -> str | None:
    from jink.learners.rollout import RolloutSettings  # imports JAX
    from jink.tasks.jax_api import find_jax_limitation

    assert isinstance(config.learner, RolloutSettings)
    if config.run.reward is not None:
        return f"the reward {config.run.reward} is a NumPy function"
    setting = config.learner.find_host_only_setting()
    return find_jax_limitation(config.training_task) or (
        setting and f"the GPU loop does not support {setting}"
    )
