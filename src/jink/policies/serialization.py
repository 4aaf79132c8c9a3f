"""The policy file: a JSON header and float32 weights in an `.npz` archive."""

from pathlib import Path
from typing import Any

import numpy as np

from jink.core.arrays import Weights
from jink.core.config import Settings
from jink.core.errors import JinkError
from jink.core.files import read_archive, write_archive
from jink.networks import NETWORKS
from jink.networks.model import Model
from jink.policies.adapters import ADAPTERS
from jink.policies.adapters.adapter import Adapter
from jink.policies.autopilot.reactive_baseline import Avoider, ReactivePolicy
from jink.policies.policy import LearnedPolicy

FORMAT_VERSION = 1

# A policy file stores the fly baselines as networks without weights. `jink.networks` cannot import them.
NETWORKS.register("avoider", Avoider)


class _Header(Settings):
    task: str
    task_settings: dict[str, Any]
    adapter_kind: str
    """A name in `ADAPTERS`."""
    adapter: dict[str, Any]
    model: dict[str, Any]
    """Its `kind` is a name in `NETWORKS`."""
    origin: dict[str, Any]
    """The training configuration."""


def write_policy(policy: LearnedPolicy, path: Path) -> None:
    """Write `policy` to the file `path`, atomically.

    Raises:
        JinkError: If the class of `policy.adapter` is not in `ADAPTERS`, or `path` is not writable.
    """
    header = {
        "task": policy.task,
        "task_settings": dict(policy.task_settings),
        "adapter_kind": _get_adapter_kind(policy.adapter),
        "adapter": policy.adapter.to_dict(),
        "model": policy.model.to_dict(),
        "origin": dict(policy.training_config),
    }
    write_archive(path, "policy", FORMAT_VERSION, header, dict(sorted(policy.weights.items())))


def read_policy(path: Path, name: str) -> LearnedPolicy:
    """Read and validate a policy file.

    Args:
        path: The path of the `.npz` policy file.
        name: The name to give the policy.

    Returns:
        The policy.

    Raises:
        JinkError: If the file is unreadable, has a newer format, or is inconsistent.
    """
    header_values, weights = read_archive(path, "policy", FORMAT_VERSION)
    try:
        header = _Header.parse(header_values)
        adapter = ADAPTERS.resolve(header.adapter_kind).parse(header.adapter)
        model = NETWORKS.resolve(header.model.get("kind")).parse(header.model)
        _check_weights(weights, model)
        policy_class = ReactivePolicy if isinstance(model, Avoider) else LearnedPolicy
        policy = policy_class(name, header.task, header.task_settings, adapter, model, weights, header.origin)
        if not policy.dt > 0:
            raise JinkError(f"dt_s must be positive; got {policy.dt}")
        # One step raises if the shapes of the adapter and the network do not match.
        policy.start(1).act(np.ones((1, policy.observation_spec.size)))
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise JinkError(f"{path} is damaged: {error}") from error
    return policy


def _get_adapter_kind(adapter: Adapter) -> str:
    for kind, adapter_class in ADAPTERS.items():
        if type(adapter) is adapter_class:
            return kind
    raise JinkError(f"the adapter class {type(adapter).__name__} is not registered in ADAPTERS")


def _check_weights(weights: Weights, model: Model) -> None:
    for name in sorted(weights.keys() | model.weight_shapes.keys()):
        shape = weights[name].shape if name in weights else None
        expected_shape = model.weight_shapes.get(name)
        if shape != expected_shape:
            raise JinkError(
                f"the weights {name!r} have the shape {shape}; the model expects {expected_shape}"
            )
        if weights[name].dtype != np.float32 or not np.isfinite(weights[name]).all():
            raise JinkError(f"the weights {name!r} must be finite float32 values")
