"""Writes the shipped `fly3d` policy: the mean of the weights of a run and of its continuation.

python scripts/ship_fly3d.py RUN CONTINUED_RUN
"""

import dataclasses
import sys
from pathlib import Path

import jink.policies
from jink.policies.policy import LearnedPolicy
from jink.policies.serialization import write_policy

SHIPPED_PATH = Path(jink.policies.__file__).parent / "shipped/fly3d.npz"
ADAPTER_SETTINGS = {"decision_s": 0.04, "max_climb_m_s": 1.0}  # selected on validation worlds


def average_policies(first: LearnedPolicy, second: LearnedPolicy) -> LearnedPolicy:
    """Return `second` with `ADAPTER_SETTINGS`, and with the symmetrized mean of both policies' weights."""
    weights = {name: (first.weights[name] + values) / 2 for name, values in second.weights.items()}
    return dataclasses.replace(
        second,
        adapter=second.adapter.replace(**ADAPTER_SETTINGS),
        weights=second.model.symmetrize_weights(second.adapter.mirror, weights),
    )


if __name__ == "__main__":
    write_policy(average_policies(*map(jink.load_policy, sys.argv[1:])), SHIPPED_PATH)
