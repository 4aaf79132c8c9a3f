"""Behavior cloning: initializes a learner from the demonstrations of a policy with a different model."""

from typing import Any

import numpy as np

from jink.core.arrays import Array, Floats, Weights
from jink.learners.learner import Learner
from jink.networks.mlp import Mlp
from jink.networks.model import Model
from jink.networks.table import Table

_EPOCH_COUNT = 20
_MINIBATCH_SIZE = 256
_INITIAL_LEARNING_RATE = 3e-3


def clone_behavior(learner: Learner[Any], observations: Array, actions: Array) -> None:
    """Fit the weights of `learner` to demonstrations.

    Args:
        learner: The learner whose weights are replaced.
        observations: [samples, actor_size], the actor's observations.
        actions: The demonstrated action index or normalized action for each observation.
    """
    model = learner.model
    targets = actions
    if model.meaning != "action":
        # The demonstrated action gets the value 0 and all others less, to avoid overestimation.
        targets = learner.imitation_margin * (np.eye(model.outputs, dtype=np.float32)[actions] - 1)
    if isinstance(model, Table):
        learner.set_weights(_fit_table(model, observations, targets))
    elif isinstance(model, Mlp) and model.gru:
        learner.set_weights(_fit_direct_path(model, learner.get_weights(), observations, targets))
    else:
        learner.set_weights(_fit_network(model, learner.get_weights(), observations, targets))


def _fit_table(table: Table, observations: Array, targets: Floats) -> Weights:
    """Return the mean of `targets` in each state, and 0 in unvisited states."""
    state_indices = table.compute_state_indices(np, observations)
    target_sums = np.zeros(table.weight_shapes["table"], np.float32)
    np.add.at(target_sums, state_indices, targets)
    visit_counts = np.bincount(state_indices, minlength=len(target_sums)).clip(min=1)
    return {"table": (target_sums / visit_counts[:, None]).astype(np.float32)}


def _fit_direct_path(model: Mlp, initial_weights: Weights, observations: Array, targets: Floats) -> Weights:
    """Fit the recurrent `model` without its GRU, and give the GRU's state a weight of 0 in the head."""
    direct_model = model.replace(gru=None)
    weights = {name: initial_weights[name][:rows] for name, (rows, _) in direct_model.weight_shapes.items()}
    weights = _fit_network(direct_model, weights, observations, targets)
    return initial_weights | weights | {"w0": np.pad(weights["w0"], [(0, model.state_size), (0, 0)])}


def _fit_network(model: Model, initial_weights: Weights, observations: Array, targets: Floats) -> Weights:
    """Minimize the mean squared error between the outputs of `model` and `targets`."""
    # The imports are local so that training a table does not load JAX.
    import jax.numpy as jnp

    from jink.learners.optimizer import Optimizer, sample_minibatch_indices

    def compute_loss(parameters: Any, minibatch: Any) -> tuple[Any, dict[str, Any]]:
        inputs, expected_outputs = minibatch
        return jnp.mean((model.compute_outputs(jnp, parameters["model"], inputs) - expected_outputs) ** 2), {}

    optimizer = Optimizer(compute_loss, {"model": initial_weights}, is_asynchronous=False)
    rng = np.random.default_rng(0)
    for epoch in range(_EPOCH_COUNT):
        minibatch_indices = sample_minibatch_indices(rng, len(observations), _MINIBATCH_SIZE, epoch_count=1)
        learning_rate = _INITIAL_LEARNING_RATE * (1 - epoch / _EPOCH_COUNT)
        optimizer.submit_update((observations, targets), minibatch_indices, learning_rate)
    optimizer.wait_for_update()
    return optimizer.parameters["model"]
