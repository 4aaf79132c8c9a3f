"""Proximal policy optimization (Schulman et al., 2017), for discrete and continuous actions."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from pydantic import Field

from jink.core.arrays import Floats, Tensor, Weights
from jink.core.config import Count, Fraction, NonNegative, Positive
from jink.core.errors import JinkError
from jink.learners.distributions import Categorical, DiagonalGaussian, Generator, JaxGenerator
from jink.learners.learner import DiscountFactor
from jink.learners.observations import Observations
from jink.learners.optimizer import Metrics, Parameters
from jink.learners.ppo_loss import (
    compute_action_bound_loss,
    compute_advantages,
    compute_clipped_surrogate,
    compute_importance_weights,
    compute_weighted_mean,
)
from jink.learners.rollout import PolicyOutput, RolloutBatch, RolloutLearner, RolloutSettings
from jink.networks.mlp import Mlp

_ACTION_BOUND_LOSS_WEIGHT = 0.04


class PpoSettings(RolloutSettings):
    gamma: DiscountFactor = 0.99
    """Discount factor per step."""
    trace: Fraction = 0.9
    """GAE lambda: the trace decay of generalized advantage estimation."""
    epochs: Annotated[Count, Field(le=100)] = 3
    """Epochs: passes over each rollout."""
    clip: Positive = 0.2
    """Clip range: how far the probability ratio may move from 1 before the objective is clipped."""
    entropy: NonNegative = 0.01
    """Entropy coefficient: the weight of the entropy bonus."""
    noise: Positive = 0.5
    """Initial standard deviation of continuous actions, which are normalized to [-1, 1]."""
    recentre: bool = False
    """Decoupled clipping: clip around the latest policy, not the behavior policy. It stabilizes long runs."""
    foresight: NonNegative = 0.0
    """Auxiliary loss weight: the actor's last hidden layer also predicts the privileged observations."""
    symmetric: bool = False
    """Mirror symmetry: constrain the policy to the task's left-right symmetry, if it has one."""
    imitation: NonNegative = 0.0
    """Imitation loss weight, for the actions of a teacher that knows the path, as in navigate and fly3d."""
    imitation_until: Annotated[float, Field(gt=0, le=1)] = 0.4
    """Fraction of the training budget over which the imitation loss weight decays to 0."""

    def find_unused_settings(self) -> dict[str, str]:
        reasons = super().find_unused_settings() | (
            {"symmetric": "with a GRU"} if self.network == "gru" else {}
        )
        return reasons | ({} if self.imitation else {"imitation_until": "with imitation = 0"})

    def find_host_only_setting(self) -> str | None:
        return "imitation" if self.imitation else super().find_host_only_setting()


class Ppo(RolloutLearner[PpoSettings]):
    """PPO with an asymmetric critic, which also receives the privileged observations."""

    settings_class = PpoSettings
    imitation_margin = 3.0
    has_critic = True
    network_key = "actor"
    model: Mlp

    def _initialize_model(self) -> None:
        settings = self.settings
        action_space = self._runner.action_space
        self._is_continuous = isinstance(action_space, spaces.Box) and action_space.is_bounded()
        if not self._is_continuous and not isinstance(action_space, spaces.Discrete):
            raise JinkError(f"ppo requires a Discrete or bounded Box action space, got {action_space}")
        self._distribution = DiagonalGaussian() if self._is_continuous else Categorical()
        output_size = spaces.flatdim(action_space)
        privileged_size = self._runner.observation_spec.privileged_size
        if settings.imitation and not (self._is_continuous and self._runner.compute_teacher_actions):
            raise JinkError(
                "imitation requires continuous actions and a task with a teacher: navigate or fly3d"
            )
        self.model = self._create_network(output_size, "action" if self._is_continuous else "logit")
        self._critic = Mlp(
            inputs=self.model.critic_input_size + privileged_size,
            hidden=settings.hidden,
            normalise=settings.normalise,
            outputs=1,
            meaning="Q value",
        )
        parameters = {
            "actor": self.model.initialize_weights(self._rng),
            "critic": self._critic.initialize_weights(self._rng),
            "log_std": np.full(output_size, np.log(settings.noise), np.float32),
        }
        if settings.foresight and privileged_size:
            parameters["privileged_head"] = self._create_output_head(privileged_size)
        self._create_optimizer(parameters, self._decouple_batch if settings.recentre else None)

    def _project_parameters(self, parameters: Parameters) -> Parameters:
        """Tie the actor's weights so that mirrored features give mirrored actions."""
        if not self.settings.symmetric or self.settings.network == "gru":
            return parameters
        return parameters | {"actor": self.model.symmetrize_weights(self._mirror, parameters["actor"])}

    def _run_critic(
        self, xp: Any, parameters: Parameters, head_inputs: Tensor, observations: Observations
    ) -> Tensor:
        """Return the state values [batch], from the features, the GRU's state and the privileged group."""
        parts = self.model.select_critic_inputs(xp, observations.actor, head_inputs)
        if observations.privileged is not None:
            parts.append(observations.privileged)
        outputs = self._critic.apply_head(
            parameters["critic"], xp.concatenate(parts, axis=1), self._apply_dense
        )
        return parameters["value_scale"] * outputs.ravel()

    def _run_actor_heads(self, parameters: Parameters, head_inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the actor's outputs and the predicted privileged group (empty without `privileged_head`).

        Both heads are computed by one matrix product.
        """
        actor = parameters["actor"]
        joint_weights = actor | {
            name: jnp.hstack([actor[name], head_weights])
            for name, head_weights in parameters.get("privileged_head", {}).items()
        }
        joint_outputs = self.model.apply_head(joint_weights, head_inputs, self._apply_dense)
        return joint_outputs[:, : self.model.outputs], joint_outputs[:, self.model.outputs :]

    def _run_heads(
        self, xp: Any, parameters: Parameters, head_inputs: Tensor, observations: Observations
    ) -> tuple[Tensor, Tensor]:
        actor_outputs = self.model.apply_head(parameters["actor"], head_inputs, self._apply_dense)
        return actor_outputs, self._run_critic(xp, parameters, head_inputs, observations)

    def _sample_actions(self, head_outputs: tuple[Floats, Floats]) -> PolicyOutput:
        return self._sample_distribution(self._rng, self._optimizer.parameters, head_outputs)

    def _sample_traced_actions(
        self, key: Tensor, parameters: Parameters, head_outputs: tuple[Tensor, Tensor], progress: Tensor
    ) -> PolicyOutput:
        return self._sample_distribution(JaxGenerator(key), parameters, head_outputs)

    def _sample_distribution(
        self, rng: Generator, parameters: Parameters, head_outputs: tuple[Tensor, Tensor]
    ) -> PolicyOutput:
        actor_outputs, values = head_outputs
        actions, log_probs = self._distribution.sample_actions(rng, actor_outputs, parameters["log_std"])
        return PolicyOutput(actions, values, log_probs=log_probs)

    def _collect_rollout(self) -> RolloutBatch:
        """Add the weights of the imitation loss. A teacher's action of all zeros is no label."""
        batch = super()._collect_rollout()
        settings = self.settings
        compute_teacher_actions = self._runner.compute_teacher_actions
        if not (settings.imitation and compute_teacher_actions):
            return batch
        weight = settings.imitation * max(0.0, 1 - self.progress / settings.imitation_until)
        privileged: Tensor = batch.observations.privileged
        teacher_actions = compute_teacher_actions(privileged)
        has_label = teacher_actions.any(axis=1) & batch.sample_weights
        return batch._replace(
            imitation_weights=np.float32(weight) * has_label, teacher_actions=teacher_actions
        )

    def _decouple_batch(self, parameters: Parameters, batch: RolloutBatch) -> RolloutBatch:
        """Make the latest policy the proximal policy, since the behavior policy is one update older."""
        behavior = batch.policy_output
        head_inputs = self._compute_batch_head_inputs(parameters, batch)
        actor_outputs = self.model.apply_head(parameters["actor"], head_inputs, self._apply_dense)
        log_probs, _ = self._distribution.evaluate_actions(
            actor_outputs, parameters["log_std"], behavior.actions
        )
        return batch._replace(
            policy_output=behavior._replace(log_probs=log_probs),
            sample_weights=batch.sample_weights * compute_importance_weights(log_probs, behavior.log_probs),
        )

    def _compute_loss(self, parameters: Parameters, batch: RolloutBatch) -> tuple[Tensor, Metrics]:
        """Return value loss - clipped surrogate - entropy bonus + action bound loss + auxiliary losses."""
        settings = self.settings
        old_output = batch.policy_output
        sample_weights = batch.sample_weights
        head_inputs = self._compute_batch_head_inputs(parameters, batch)
        actor_outputs, predicted_privileged = self._run_actor_heads(parameters, head_inputs)
        log_probs, entropies = self._distribution.evaluate_actions(
            actor_outputs, parameters["log_std"], old_output.actions
        )
        advantages = compute_advantages(batch.returns, old_output.values, sample_weights)
        surrogates = compute_clipped_surrogate(log_probs, old_output.log_probs, advantages, settings.clip)
        objective = compute_weighted_mean(surrogates, sample_weights)
        values = self._run_critic(jnp, parameters, jax.lax.stop_gradient(head_inputs), batch.observations)
        value_loss = compute_weighted_mean((values - batch.returns) ** 2, sample_weights)
        if self._is_continuous:
            objective -= _ACTION_BOUND_LOSS_WEIGHT * compute_action_bound_loss(actor_outputs)
        if "privileged_head" in parameters:
            squared_errors = jnp.sum((predicted_privileged - batch.observations.privileged) ** 2, axis=1)
            objective -= settings.foresight * compute_weighted_mean(squared_errors, sample_weights)
        if batch.imitation_weights is not None:
            squared_errors = jnp.sum((actor_outputs - batch.teacher_actions) ** 2, axis=1)
            objective -= jnp.mean(batch.imitation_weights * squared_errors)
        entropy = compute_weighted_mean(entropies, sample_weights)
        loss = value_loss / parameters["value_scale"] ** 2 - objective - settings.entropy * entropy
        return loss, {"td_error": jnp.sqrt(value_loss), "entropy": entropy}

    def get_weights(self) -> Weights:
        """Return the actor's weights."""
        return self._optimizer.parameters["actor"]

    def set_weights(self, weights: Weights) -> None:
        """Replace the actor's weights by `weights`, and keep the critic's weights."""
        self._set_parameters(actor=weights)

    def predict_values(self, observations: Observations, state: Floats | None = None) -> Floats:
        """Return the critic's state values [batch, 1] of `observations`."""
        _, values = self._predict_head_outputs(observations, state)
        return values[:, None]
