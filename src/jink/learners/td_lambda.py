"""Online Q(λ) and SARSA(λ) for a table and for a linear model. `td_kernel` holds their common update."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from jink.backends.random import create_rng_states
from jink.core.arrays import Array, Floats, Weights
from jink.core.config import Count, Positive
from jink.learners.env_runner import StepResult
from jink.learners.learner import Learner
from jink.learners.observations import Observations
from jink.learners.td_kernel import EncodedStates, Hyperparameters, create_traces, run_td_step
from jink.learners.td_targets import QSettings
from jink.networks.mlp import Mlp
from jink.networks.table import Table

_STEPS_PER_ITERATION = 32  # Steps of each environment.
_MIN_ELIGIBILITY = 0.02  # A table truncates its traces below this fraction of their initial value.
_MAX_TRACE_STEPS = 64
# The visit count of a pretrained state, in learning rate decay scales. It keeps the first updates small.
_PRETRAINED_VISITS_FACTOR = 100
_BIAS_INDEX = -1  # In a row of weights.


class TdSettings(QSettings):
    step_size: Positive = 1.0
    """Learning rate: the initial fraction of the TD error that an update corrects."""
    patience: Positive = 1.0
    """Learning rate decay scale: the number of visits after which the learning rate starts to fall."""


class TableSettings(TdSettings):
    levels: Annotated[Count, Field(ge=2)] = 5
    """Discretization levels: the number of bins for each continuous feature."""


class LinearSettings(TdSettings):
    step_size: Positive = 0.02
    """Learning rate: the initial fraction of the TD error that an update corrects."""
    patience: Positive = 20_000.0
    """Learning rate decay scale: the number of visits after which the learning rate starts to fall."""
    symmetric: bool = True
    """Mirror symmetry: constrain the policy to the task's left-right symmetry, if it has one."""


def _compute_trace_length(trace_decay: float) -> int:
    """Return the number of steps after which a table's trace is truncated."""
    lengths = (length for length in range(1, _MAX_TRACE_STEPS) if trace_decay**length < _MIN_ELIGIBILITY)
    return next(lengths, _MAX_TRACE_STEPS)


class _TdLearner[S: TdSettings](Learner[S]):
    """The training loop that the table and the linear model share."""

    imitation_margin = 0.05

    def _allocate_arrays(self, block_count: int, feature_count: int) -> None:
        num_envs = self._runner.num_envs
        action_count = self.model.outputs
        self._trace_decay = self.settings.gamma * self.settings.trace
        slot_count = action_count if block_count == 1 else _compute_trace_length(self._trace_decay)
        self._weights = np.zeros((block_count, action_count, feature_count + 1))
        self._visit_counts = np.zeros((block_count, action_count))
        self._traces = create_traces(num_envs, slot_count, feature_count)
        self._rng_states = create_rng_states(self._rng, num_envs)
        self._q_values = np.zeros(action_count)
        self._has_next_actions = False
        self._rms_td_error = math.nan

    @abstractmethod
    def _encode_states(self, observations: Observations) -> EncodedStates:
        """Map the actor's observations to block indices and features."""

    def train_iteration(self) -> None:
        """Run `_STEPS_PER_ITERATION` steps in every environment, with a weight update per step."""
        settings = self.settings
        runner = self._runner
        hyperparameters = Hyperparameters(
            is_sarsa=settings.rule == "sarsa",
            gamma=settings.gamma,
            trace_decay=self._trace_decay,
            learning_rate=settings.step_size,
            learning_rate_decay_visits=settings.patience,
            epsilon=settings.compute_epsilon(self.progress),
        )
        if not self._has_next_actions:
            self._sample_first_actions(hyperparameters)
        statistics = [
            self._update_weights(hyperparameters, runner.step(self._next_actions))
            for _ in range(_STEPS_PER_ITERATION)
        ]
        self.steps += _STEPS_PER_ITERATION * runner.num_envs
        squared_error_sums, update_counts, max_abs_values, max_abs_rewards = zip(*statistics, strict=True)
        self._rms_td_error = math.sqrt(sum(squared_error_sums) / max(1, sum(update_counts)))
        max_abs_value = max(max_abs_values) if math.isfinite(self._rms_td_error) else math.inf
        self.check_divergence(max_abs_value, max(max_abs_rewards), settings.gamma)

    def _sample_first_actions(self, hyperparameters: Hyperparameters) -> None:
        """Sample `_next_actions` by running `run_td_step` on an invalid step, which updates no weight."""
        all_false = np.zeros(self._runner.num_envs, bool)
        rewards = np.zeros(self._runner.num_envs, np.float32)
        result = StepResult(rewards, terminated=all_false, truncated=all_false, valid_mask=all_false)
        self._update_weights(hyperparameters, result)
        self._has_next_actions = True

    def _update_weights(self, hyperparameters: Hyperparameters, result: StepResult) -> tuple[float, ...]:
        """Learn from `result`, sample `_next_actions`, and return the statistics of `run_td_step`."""
        runner = self._runner
        states = self._encode_states(runner.observations)
        has_reset = runner.final_observations is not runner.observations
        final_states = self._encode_states(runner.final_observations) if has_reset else states
        self._next_actions = np.empty(runner.num_envs, np.int64)
        return run_td_step(
            self._weights,
            self._weights.reshape(self._visit_counts.size, -1),
            self._visit_counts,
            self._traces,
            hyperparameters,
            result,
            final_states,
            states,
            self._rng_states,
            self._q_values,
            self._next_actions,
        )

    def get_state(self) -> dict[str, Array]:
        """Return the weights and the visit counts."""
        return {"weights": self._weights.copy(), "visits": self._visit_counts.copy()}

    def load_state(self, state: Mapping[str, Array]) -> None:
        """Load the weights and the visit counts from `state`."""
        self._weights[:] = state["weights"]
        self._visit_counts[:] = state["visits"]

    def get_metrics(self) -> dict[str, float]:
        """Return the root mean square TD error of the latest iteration."""
        return {"td_error": self._rms_td_error}

    def predict_values(self, observations: Observations, state: Floats | None = None) -> Floats:
        """Return the action values [batch, actions] of `observations`."""
        return self.model.compute_outputs(np, self.get_weights(), observations.actor)


class TableLearner(_TdLearner[TableSettings]):
    """Tabular Q-learning or SARSA."""

    settings_class = TableSettings
    model: Table

    def _initialize_model(self) -> None:
        self.model = Table.from_space(self._actor_space, self.settings.levels, self._get_action_count())
        state_count, _ = self.model.weight_shapes["table"]
        self._allocate_arrays(block_count=state_count, feature_count=0)

    def _encode_states(self, observations: Observations) -> EncodedStates:
        state_indices = self.model.compute_state_indices(np, observations.actor).clip(
            0, len(self._weights) - 1
        )
        return EncodedStates(state_indices, np.empty((len(state_indices), 0), np.float32))

    def get_weights(self) -> Weights:
        """Return the table of action values [states, actions]."""
        return {"table": self._weights[..., _BIAS_INDEX].astype(np.float32)}

    def set_weights(self, weights: Weights) -> None:
        """Continue training from the table in `weights`, with a low learning rate in its nonzero rows."""
        self._weights[..., _BIAS_INDEX] = weights["table"]
        self._visit_counts[weights["table"].any(axis=1)] = _PRETRAINED_VISITS_FACTOR * self.settings.patience

    def get_metrics(self) -> dict[str, float]:
        """Return the TD error and the fraction of states that have been visited."""
        return super().get_metrics() | {"states_visited": float(self._visit_counts.any(axis=1).mean())}


class LinearLearner(_TdLearner[LinearSettings]):
    """Q-learning or SARSA with linear function approximation."""

    settings_class = LinearSettings
    model: Mlp

    def _initialize_model(self) -> None:
        self.model = Mlp.from_space(self._actor_space, outputs=self._get_action_count(), meaning="Q value")
        self._allocate_arrays(block_count=1, feature_count=self.model.inputs)

    def _encode_states(self, observations: Observations) -> EncodedStates:
        features = np.ascontiguousarray(self.model.encode_features(np, observations.actor))
        return EncodedStates(np.zeros(len(features), np.int32), features)

    def train_iteration(self) -> None:
        """Run one training iteration, then project the weights onto the mirror symmetry."""
        super().train_iteration()
        if self.settings.symmetric and self._mirror:
            self.set_weights(self.model.symmetrize_weights(self._mirror, self.get_weights()))

    def get_weights(self) -> Weights:
        """Return the weight matrix [features, actions] and the bias [1, actions]."""
        (block,) = self._weights
        matrix = np.ascontiguousarray(block.T, np.float32)
        return {"w0": matrix[:_BIAS_INDEX], "b0": matrix[_BIAS_INDEX:]}

    def set_weights(self, weights: Weights) -> None:
        """Continue training from the weight matrix and the bias in `weights`."""
        self._weights[:] = np.vstack([weights["w0"], weights["b0"]]).T
