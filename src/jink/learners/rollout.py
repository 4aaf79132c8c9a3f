"""The base class of the neural learners: collect a rollout, then train on it while collecting the next."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from pydantic import Field

from jink.backends import ops
from jink.backends.activation import Activation
from jink.backends.dense_primitive import apply_compiled_dense
from jink.backends.devices import Device
from jink.backends.ops import Real
from jink.core.arrays import Array, Bools, Floats, Tensor, Weights
from jink.core.config import Count, Fraction, Positive
from jink.core.errors import JinkError
from jink.learners.env_runner import StepResult
from jink.learners.learner import DiscountFactor, HiddenSizes, Learner, LearnerSettings
from jink.learners.observations import Observations
from jink.learners.optimizer import (
    Algorithm,
    BatchPreprocessor,
    Metrics,
    Optimizer,
    Parameters,
    sample_minibatch_indices,
)
from jink.learners.recurrence import SequenceStates, sample_sequence_indices, unroll_gru
from jink.learners.returns import compute_lambda_returns
from jink.networks.attention import AttentionNetwork
from jink.networks.attention_primitive import apply_compiled_pooling
from jink.networks.dense import MAX_COMPILED_MATRIX_SIZE, apply_dense
from jink.networks.gru import Gru, GruSize
from jink.networks.mlp import Mlp
from jink.networks.scan_encoder import ScanEncoder

_TYPICAL_SCALED_VALUE = 4  # The network output that a typical return is scaled to.
_MIN_DISCOUNT_RATE = 1e-3  # Lower limit of 1 - gamma, which keeps the value scale finite.


class RolloutSettings(LearnerSettings):
    gamma: DiscountFactor
    trace: Fraction
    network: Literal["mlp", "gru"] = "mlp"
    """Network type: mlp, or gru, which adds a recurrent layer and so has memory."""
    gru_size: GruSize = 32
    """Size of the GRU's state."""
    encoder: Literal["none", "conv", "attention"] = "none"
    """Scan encoder: none; conv, a 1D convolution over a planar scan; or attention, for fly3d."""
    hidden: HiddenSizes = (64, 64)
    """Hidden layer sizes of the network."""
    normalise: bool = False
    """RMS normalization of the hidden layers."""
    optimizer: Algorithm = "soap"
    """Optimizer: soap, which preconditions each weight matrix and needs far fewer steps, or adam."""
    step_size: Positive = 1e-3
    """Learning rate: the initial value, which decays linearly to 0."""
    horizon: Annotated[Count, Field(le=4_096)] = 32
    """Rollout length: steps of each environment per update."""
    minibatch: Count = 256
    """Minibatch size: samples per gradient step."""
    epochs: Annotated[Count, Field(le=100)] = 1
    """Epochs: passes over each rollout."""
    device: Device = "cpu"
    """Training device: cpu or gpu. A GPU also simulates drive, hover and the nominal flip."""

    def find_unused_settings(self) -> dict[str, str]:
        return {} if self.network == "gru" else {"gru_size": f"with network = {self.network}"}

    def find_host_only_setting(self) -> str | None:
        """Return a setting that `DeviceLearner` does not support, or None."""
        return "network = gru" if self.network == "gru" else None

    def compute_trace_decays(self, results: StepResult, next_trace_mask: Tensor) -> Tensor:
        """Return λ for each step, or 0 where the next action or the end of an episode cuts the trace."""
        return np.float32(self.trace) * (next_trace_mask & ~(results.terminated | results.truncated))

    def compute_value_scale(self, mean_abs_reward: Real) -> Real:
        """Return the factor on the value outputs, since a network learns large outputs slowly."""
        typical_return = mean_abs_reward / max(1 - self.gamma, _MIN_DISCOUNT_RATE)
        return ops.maximum(1.0, typical_return / _TYPICAL_SCALED_VALUE)


class PolicyOutput(NamedTuple):
    """The output of the behavior policy for a batch of observations."""

    actions: Array
    values: Floats
    """The value from which the preceding step bootstraps."""
    trace_mask: Bools | None = None
    """False where the action cuts the trace. None means that no action does."""
    log_probs: Floats | None = None


class RolloutBatch(NamedTuple):
    """A rollout, or a minibatch of it, with the step and environment axes flattened to [samples]."""

    observations: Observations
    policy_output: PolicyOutput
    returns: Floats
    sample_weights: Tensor
    """The weight in the loss: the valid mask, multiplied by any importance weights."""
    sequences: SequenceStates | None = None
    """None unless the network is recurrent."""
    imitation_weights: Floats | None = None
    """The weight of each sample's teacher action in the loss, or None."""
    teacher_actions: Floats | None = None


class _Decision(NamedTuple):
    """One step of the behavior policy."""

    output: PolicyOutput
    sequence_state: SequenceStates
    next_state: Floats


def _concatenate_fields(records: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Concatenate each field of the named tuples `records` along its first axis. None stays None."""
    return [None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*records, strict=True)]


class _ObservationBuffer:
    """Storage for the observation groups of one rollout."""

    def __init__(self, step_count: int, template: Observations) -> None:
        self._groups = [
            None if group is None else np.empty((step_count, *group.shape), group.dtype) for group in template
        ]

    def store_step(self, step: int, observations: Observations) -> None:
        """Copy `observations` into the buffer at index `step`."""
        for destination, source in zip(self._groups, observations, strict=True):
            if destination is not None:
                destination[step] = source

    def get_samples(self) -> Observations:
        """Return each group as [samples, group_size]."""
        return Observations._make(
            None if group is None else group.reshape(-1, group.shape[-1]) for group in self._groups
        )


class RolloutLearner[S: RolloutSettings](Learner[S]):
    """A learner that minimizes a loss on rollouts of `settings.horizon` steps."""

    network_key: ClassVar[str]
    """The parameter group with the weights of `model`."""

    model: Mlp

    @abstractmethod
    def _run_heads(
        self, xp: Any, parameters: Parameters, head_inputs: Tensor, observations: Observations
    ) -> Any:
        """Compute the argument of `_sample_actions` from the result of `model.compute_head_inputs`."""

    @abstractmethod
    def _sample_actions(self, head_outputs: Any) -> PolicyOutput:
        """Sample the behavior policy once per environment."""

    @abstractmethod
    def _sample_traced_actions(
        self, key: Tensor, parameters: Parameters, head_outputs: Any, progress: Tensor
    ) -> PolicyOutput:
        """Do what `_sample_actions` does, as a pure JAX function."""

    @abstractmethod
    def _compute_loss(self, parameters: Parameters, batch: RolloutBatch) -> tuple[Tensor, Metrics]:
        """Compute the loss and the training metrics of a minibatch, in JAX."""

    def _create_network(self, output_size: int, output_type: str) -> Mlp:
        """Create the architecture that `settings` selects, with the actor's observations as its inputs."""
        settings = self.settings
        model = Mlp.from_space(
            self._actor_space,
            hidden=settings.hidden,
            normalise=settings.normalise,
            gru=Gru(size=settings.gru_size) if settings.network == "gru" else None,
            outputs=output_size,
            meaning=output_type,
        )
        if settings.encoder == "none":
            return model
        if settings.encoder == "attention":
            return AttentionNetwork.from_mlp(model, self._scan_feature_count or 0)
        if model.levels or self._scan_feature_count == 0:
            raise JinkError("encoder=conv requires a planar scan, with features = inverse or minima")
        beam_count = self._scan_feature_count or model.inputs
        return model.replace(encoder=ScanEncoder.from_scan(beam_count, self._scan_channel_count))

    def _apply_dense(self, inputs: Tensor, matrix: Tensor, bias: Tensor, activation: Activation) -> Tensor:
        """Apply a dense layer, by the compiled kernels if JAX is tracing it for the CPU."""
        is_traced = not isinstance(matrix, np.ndarray)
        is_compiled = is_traced and self.settings.device == "cpu" and matrix.size <= MAX_COMPILED_MATRIX_SIZE
        return (apply_compiled_dense if is_compiled else apply_dense)(inputs, matrix, bias, activation)

    def _run_networks(
        self, xp: Any, parameters: Parameters, inputs: tuple[Tensor, Observations]
    ) -> tuple[Tensor, Any]:
        """Map the network's state and the observations to the next state and the result of `_run_heads`."""
        state, observations = inputs
        weights = parameters[self.network_key]
        state, head_inputs = self.model.compute_head_inputs(xp, weights, state, observations.actor)
        return state, self._run_heads(xp, parameters, head_inputs, observations)

    def _predict_head_outputs(self, observations: Observations, state: Floats | None) -> Any:
        """Return the result of `_run_heads` for the arguments of `predict_values`."""
        state = self._create_network_state(len(observations.actor)) if state is None else state
        _, head_outputs = self._run_networks(np, self._optimizer.parameters, (state, observations))
        return head_outputs

    def _compute_batch_head_inputs(self, parameters: Parameters, batch: RolloutBatch) -> Tensor:
        """Return the head inputs of every sample of `batch`, in JAX."""
        model = self.model
        weights = parameters[self.network_key]
        embed_features = model.embed_features
        if isinstance(model, AttentionNetwork) and self.settings.device == "cpu":
            embed_features = partial(model.embed_features, pool=apply_compiled_pooling)
        embedding = embed_features(jnp, weights, batch.observations.actor, self._apply_dense)
        if not (model.gru and batch.sequences):
            return embedding
        horizon = self.settings.horizon
        states = unroll_gru(model.gru, weights, embedding, batch.sequences, horizon, self._apply_dense)
        return jnp.concatenate([embedding, states], axis=1)

    def _create_output_head(self, output_size: int) -> Weights:
        """Create zero weights for `output_size` additional outputs on the last hidden layer of `model`."""
        layer_index = len(self.model.hidden)
        head = {}
        for name in (f"w{layer_index}", f"b{layer_index}"):
            row_count, _ = self.model.weight_shapes[name]
            head[name] = np.zeros((row_count, output_size), np.float32)
        return head

    def _project_parameters(self, parameters: Parameters) -> Parameters:
        """Project the initial parameters, the gradients or the updates onto the learner's constraint."""
        return parameters

    def _create_optimizer(
        self, parameters: Parameters, preprocess_batch: BatchPreprocessor | None = None
    ) -> None:
        """Create the optimizer of `parameters` and of the constant parameter `value_scale`."""
        self._optimizer = Optimizer(
            self._compute_loss,
            self._project_parameters(parameters | {"value_scale": np.float32(1)}),
            is_asynchronous=self._thread_count != 1,
            preprocess_batch=preprocess_batch,
            device=self.settings.device,
            algorithm=self.settings.optimizer,
            project=self._project_parameters,
        )
        self._run_inference = self._optimizer.bind_parameters(self._run_networks)
        self._has_value_scale = False
        self._next_decision: _Decision | None = None

    @property
    def parameters(self) -> Parameters:
        """The weights of every network, and the other trained arrays, by group."""
        return self._optimizer.parameters

    @property
    def optimizer(self) -> Optimizer:
        """The holder of the objective, the parameters and the optimizer state."""
        return self._optimizer

    @property
    def has_value_scale(self) -> bool:
        """Whether the parameter `value_scale` is final. If not, the next rollout determines it."""
        return self._has_value_scale

    def run_traced_policy(
        self, key: Tensor, parameters: Parameters, observations: Observations, progress: Tensor
    ) -> PolicyOutput:
        """Sample the behavior policy of a network without state, as a pure JAX function."""
        state = self._create_network_state(len(observations.actor))
        _, head_outputs = self._run_networks(jnp, parameters, (state, observations))
        return self._sample_traced_actions(key, parameters, head_outputs, progress)

    def train_iteration(self) -> None:
        """Collect one rollout, and submit a gradient update on that rollout."""
        settings = self.settings
        batch = self._collect_rollout()
        sample_count = len(batch.returns)
        if batch.sequences:
            indices = sample_sequence_indices(
                self._rng, settings.horizon, self._runner.num_envs, settings.minibatch, settings.epochs
            )
        else:
            indices = sample_minibatch_indices(self._rng, sample_count, settings.minibatch, settings.epochs)
        self._optimizer.submit_update(batch, indices, settings.step_size * (1 - self.progress))
        self.steps += sample_count

    def _run_policy(self, state: Floats, observations: Observations, reset_mask: Bools) -> _Decision:
        """Sample the behavior policy, after zeroing the network's `state` where `reset_mask` is true."""
        if state.size:
            state = np.where(reset_mask[:, None], 0, state)
        next_state, head_outputs = self._run_inference((state, observations))
        return _Decision(self._sample_actions(head_outputs), SequenceStates(state, reset_mask), next_state)

    def _collect_rollout(self) -> RolloutBatch:
        horizon = self.settings.horizon
        runner = self._runner
        observation_buffer = _ObservationBuffer(horizon, runner.observations)
        next_values = np.empty((horizon, runner.num_envs), np.float32)
        next_trace_mask = np.ones((horizon, runner.num_envs), bool)
        decisions = []
        results = []
        decision = self._next_decision or self._run_policy(
            self._create_network_state(runner.num_envs), runner.observations, runner.reset_mask
        )
        for step in range(horizon):
            observation_buffer.store_step(step, runner.observations)
            decisions.append(decision)
            result = runner.step(decision.output.actions)
            results.append(result)
            state = decision.next_state
            decision = self._run_policy(state, runner.observations, runner.reset_mask)
            next_values[step] = decision.output.values
            if decision.output.trace_mask is not None:
                next_trace_mask[step] = decision.output.trace_mask
            if runner.final_observations is not runner.observations and result.truncated.any():
                final_decision = self._run_policy(
                    state, runner.final_observations, np.zeros_like(result.truncated)
                )
                next_values[step, result.truncated] = final_decision.output.values[result.truncated]
        self._next_decision = decision

        outputs, sequence_states, _ = zip(*decisions, strict=True)
        stacked_results = StepResult._make(np.stack(field) for field in zip(*results, strict=True))
        self.check_divergence(
            np.abs(next_values).max(), np.abs(stacked_results.rewards).max(), self.settings.gamma
        )
        if not self._has_value_scale:
            self._set_value_scale(float(np.abs(stacked_results.rewards).mean()))
        return RolloutBatch(
            observations=observation_buffer.get_samples(),
            policy_output=PolicyOutput._make(_concatenate_fields(outputs)),
            returns=self._compute_returns(stacked_results, next_values, next_trace_mask).ravel(),
            sample_weights=stacked_results.valid_mask.ravel(),
            sequences=SequenceStates._make(_concatenate_fields(sequence_states)) if self.model.gru else None,
        )

    def _compute_returns(self, results: StepResult, next_values: Floats, next_trace_mask: Bools) -> Floats:
        """Return the λ-returns [steps, num_envs], with the trace also cut at the end of each episode."""
        lambdas = self.settings.compute_trace_decays(results, next_trace_mask)
        return compute_lambda_returns(
            results.rewards, next_values, lambdas, results.terminated, self.settings.gamma
        )

    def _set_value_scale(self, mean_abs_reward: float) -> None:
        """Scale the value outputs to the typical return."""
        self._set_parameters(value_scale=np.float32(self.settings.compute_value_scale(mean_abs_reward)))
        self._has_value_scale = True

    def _set_parameters(self, **groups: Any) -> None:
        """Replace the parameter groups named in `groups`, and keep all other groups."""
        self._optimizer.set_parameters(self._optimizer.parameters | groups)

    def get_state(self) -> dict[str, Array]:
        """Return the parameters and the optimizer state."""
        return self._optimizer.get_state()

    def load_state(self, state: Mapping[str, Array]) -> None:
        """Load the parameters and the optimizer state from `state`."""
        self._optimizer.load_state(state)
        self._has_value_scale = self.steps > 0

    def get_metrics(self) -> dict[str, float]:
        """Return the metrics of the loss, averaged over the last finished update."""
        return self._optimizer.metrics
