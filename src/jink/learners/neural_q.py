"""Q(λ) or SARSA(λ) with a neural network.

With many environments, new and decorrelated samples cost less than stored ones, so there is no replay
buffer. The lag between acting and learning replaces a target network (after Gallici et al., 2024, "PQN").
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jink.backends.random import create_rng_states
from jink.core.arrays import Floats, Tensor, Weights
from jink.learners.observations import Observations
from jink.learners.optimizer import Metrics, Parameters
from jink.learners.rollout import PolicyOutput, RolloutBatch, RolloutLearner, RolloutSettings
from jink.learners.td_targets import QSettings, select_actions
from jink.networks.mlp import Mlp


class NeuralQSettings(QSettings, RolloutSettings):
    normalise: bool = True
    """RMS normalization of the hidden layers, which stabilizes Q-learning and prevents dead units."""
    symmetric: bool = False
    """Mirror symmetry: constrain a plain mlp to the task's left-right symmetry, if it has one."""

    def find_unused_settings(self) -> dict[str, str]:
        is_plain = self.network == "mlp" and self.encoder == "none"
        return super().find_unused_settings() | (
            {} if is_plain else {"symmetric": "with a GRU or an encoder"}
        )


def compute_td_loss(q_values: Tensor, batch: RolloutBatch) -> Tensor:
    """Compute the mean squared TD error, mean((Q(s, a) - G)^2), where G is the λ-return.

    Args:
        q_values: [samples, actions], the predictions for `batch.observations`.
        batch: The actions and the returns. An invalid sample has an error of 0.

    Returns:
        The scalar loss.
    """
    sample_count, action_count = q_values.shape
    action_mask = batch.policy_output.actions[:, None] == jnp.arange(action_count)
    td_errors = jnp.where(action_mask & batch.sample_weights[:, None], q_values - batch.returns[:, None], 0)
    return jnp.sum(td_errors**2) / sample_count


def _merge_dueling_head(parameters: Parameters) -> Weights:
    """Return the weights of a plain Q network: Q = value_scale (A(s, a) + V(s))."""
    network = parameters["network"]
    return network | {
        name: parameters["value_scale"] * (network[name] + state_value_weights)
        for name, state_value_weights in parameters["state_value_head"].items()
    }


class NeuralQ(RolloutLearner[NeuralQSettings]):
    """A Q network with a dueling head."""

    settings_class = NeuralQSettings
    imitation_margin = 0.05
    network_key = "network"
    model: Mlp

    def _initialize_model(self) -> None:
        self.model = self._create_network(self._get_action_count(), output_type="Q value")
        self._rng_states = create_rng_states(self._rng, self._runner.num_envs)
        self._create_optimizer(self._add_dueling_head(self.model.initialize_weights(self._rng)))

    def _add_dueling_head(self, weights: Weights) -> Parameters:
        """Add a state-value output that all actions share, so that every sample trains it."""
        return {"network": weights, "state_value_head": self._create_output_head(output_size=1)}

    def _project_parameters(self, parameters: Parameters) -> Parameters:
        """Tie the weights so that a mirrored scan gives mirrored Q values, which doubles the experience."""
        model = self.model
        if not (self.settings.symmetric and self._mirror) or model.gru or model.encoder:
            return parameters
        network = parameters["network"]
        head = parameters["state_value_head"]
        value_mirror = self._mirror._replace(output_order=np.zeros(1, int))
        value_network = model.symmetrize_weights(value_mirror, network | head)
        return parameters | {
            "network": model.symmetrize_weights(self._mirror, network),
            "state_value_head": {name: value_network[name] for name in head},
        }

    def _run_heads(
        self, xp: Any, parameters: Parameters, head_inputs: Tensor, observations: Observations
    ) -> Tensor:
        return self.model.apply_head(_merge_dueling_head(parameters), head_inputs, self._apply_dense)

    def _sample_actions(self, head_outputs: Floats) -> PolicyOutput:
        q_values = head_outputs
        num_envs = len(q_values)
        actions = np.empty(num_envs, np.int32)
        values = np.empty(num_envs, np.float32)
        trace_mask = np.empty(num_envs, bool)
        epsilon = self.settings.compute_epsilon(self.progress)
        is_sarsa = self.settings.rule == "sarsa"
        select_actions(q_values, epsilon, is_sarsa, self._rng_states, actions, values, trace_mask)
        return PolicyOutput(actions, values, trace_mask)

    def _sample_traced_actions(
        self, key: Tensor, parameters: Parameters, head_outputs: Tensor, progress: Tensor
    ) -> PolicyOutput:
        q_values = head_outputs
        num_envs, action_count = q_values.shape
        exploration_samples, action_samples = jax.random.uniform(key, (2, num_envs), jnp.float32)
        actions: Tensor = jnp.where(
            exploration_samples < self.settings.compute_epsilon(progress),
            (action_samples * action_count).astype(jnp.int32),
            q_values.argmax(axis=1),
        )
        action_values: Tensor = jnp.take_along_axis(q_values, actions[:, None], axis=1)[:, 0]
        values: Tensor = action_values if self.settings.rule == "sarsa" else q_values.max(axis=1)
        return PolicyOutput(actions, values, trace_mask=values == action_values)

    def _compute_loss(self, parameters: Parameters, batch: RolloutBatch) -> tuple[Tensor, Metrics]:
        head_inputs = self._compute_batch_head_inputs(parameters, batch)
        td_loss = compute_td_loss(self._run_heads(jnp, parameters, head_inputs, batch.observations), batch)
        return td_loss / parameters["value_scale"] ** 2, {"td_error": jnp.sqrt(td_loss)}

    def get_weights(self) -> Weights:
        """Return the weights of the Q network, with the dueling head merged into the output layer."""
        return _merge_dueling_head(self._optimizer.parameters)

    def set_weights(self, weights: Weights) -> None:
        """Continue training from the Q network `weights`, with a value scale of 1."""
        self._set_parameters(**self._add_dueling_head(weights), value_scale=np.float32(1))
        self._has_value_scale = True

    def predict_values(self, observations: Observations, state: Floats | None = None) -> Floats:
        """Return the action values [batch, actions] of `observations`."""
        return self._predict_head_outputs(observations, state)
