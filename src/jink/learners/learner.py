"""The base class of all learners, and the settings that they share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import Field
from threadpoolctl import threadpool_limits

from jink.core.arrays import Array, Floats, Weights
from jink.core.config import CommaSeparated, Count, Settings
from jink.core.errors import JinkError
from jink.learners.env_runner import EnvRunner
from jink.learners.observations import ACTOR_KEY, Observations
from jink.networks.model import Model
from jink.networks.symmetry import MirrorSymmetry

DiscountFactor = Annotated[float, Field(ge=0, le=1)]
HiddenSizes = Annotated[tuple[Annotated[Count, Field(le=2_048)], ...], Field(max_length=8), CommaSeparated]

# No return exceeds max |reward| / (1 - gamma). A value estimate this many times larger has diverged.
_DIVERGENCE_FACTOR = 100
_MIN_DISCOUNT_RATE = 1e-4  # Lower limit of 1 - gamma, which keeps that bound finite.


class DivergenceError(JinkError):
    """The value estimates have diverged."""


class LearnerSettings(Settings):
    learning_rate_key: ClassVar[str] = "step_size"
    """The key of the setting that a study tunes as the learning rate."""

    steps: Annotated[Count, Field(le=10**13)] = 1_000_000
    """Training budget: the total number of environment steps."""


class Learner[S: LearnerSettings](ABC):
    """Trains a model on a vector environment, one short iteration at a time."""

    settings_class: ClassVar[type[LearnerSettings]]
    imitation_margin: ClassVar[float]
    """The margin by which behavior cloning puts the demonstrated action's output above the others."""
    has_critic: ClassVar[bool] = False
    """Whether the learner has a critic, and so uses privileged observations."""

    model: Model

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        settings: S,
        seed: int = 0,
        thread_count: int | None = None,
        mirror: MirrorSymmetry | None = None,
        scan_feature_count: int | None = None,
        scan_channel_count: int = 1,
    ) -> None:
        """Reset `env` and initialize the model.

        Args:
            env: The training environment, in any autoreset mode.
            settings: The hyperparameters.
            seed: The seed of the environment, the initial weights and the exploration.
            thread_count: With 1, gradient steps do not overlap with simulation. Results do not depend on it.
            mirror: The mirror symmetry of the task, or None for an asymmetric task.
            scan_feature_count: The number of directions that a scan encoder takes; by default all inputs.
            scan_channel_count: The number of consecutive observations of each direction.

        Raises:
            JinkError: If the learner does not support the observation space or the action space of `env`.
        """
        self.settings = settings
        self.steps = 0
        self._thread_count = thread_count
        self._mirror = mirror
        self._scan_feature_count = scan_feature_count
        self._scan_channel_count = scan_channel_count
        self._rng = np.random.default_rng(seed)
        self._runner = EnvRunner(env, seed)
        self._actor_space = self._runner.observation_spec.actor_space
        self._max_abs_reward = 0.0
        self._initialize_model()

    @property
    def progress(self) -> float:
        """The fraction of the training budget that has been used, from 0 to 1."""
        return min(1.0, self.steps / self.settings.steps)

    def learn(self) -> Self:
        """Train until `settings.steps` environment steps have been taken.

        Returns:
            This learner.

        Raises:
            DivergenceError: If the value estimates diverge.
        """
        with threadpool_limits(1, "blas"):  # On matrices this small, extra BLAS threads only busy-wait.
            while self.progress < 1:
                self.train_iteration()
        return self

    def act(self, observations: Array | Mapping[str, Array], weights: Weights | None = None) -> Array:
        """Select the greedy action for each observation.

        Args:
            observations: A batch as the environment returns it, or only the actor's group.
            weights: Weights of `model`. The default is the current weights.

        Returns:
            Indices from 0 if the action space is discrete, and otherwise values in [-1, 1].

        Raises:
            JinkError: If the network is recurrent.
        """
        if self.model.state_size:
            raise JinkError("a recurrent network needs its state: call act_with_state in place of act")
        _, actions = self.act_with_state(None, observations, weights)
        return actions

    def act_with_state(
        self, state: Floats | None, observations: Array | Mapping[str, Array], weights: Weights | None = None
    ) -> tuple[Floats, Array]:
        """Select the greedy actions of a network that may be recurrent.

        Args:
            state: None at first, and then the previous result, with zeros in the rows of new episodes.
            observations: As for `act`.
            weights: As for `act`.

        Returns:
            The next state [batch, model.state_size], and the result of `act`.
        """
        batch = observations[ACTOR_KEY] if isinstance(observations, Mapping) else observations
        state = self._create_network_state(len(batch)) if state is None else state
        features = np.reshape(batch, (len(batch), -1))
        state, outputs = self.model.compute_step(np, weights or self.get_weights(), state, features)
        return state, self.model.select_actions(np, outputs)

    def get_observations(self) -> Observations:
        """Return the current observations of the training environments."""
        return self._runner.observations

    def _create_network_state(self, batch_size: int) -> Floats:
        return np.zeros((batch_size, self.model.state_size), np.float32)

    @abstractmethod
    def _initialize_model(self) -> None:
        """Create `model` and its initial weights."""

    @abstractmethod
    def train_iteration(self) -> None:
        """Run one training iteration, which takes a fraction of a second, and increase `steps`.

        Raises:
            DivergenceError: If the value estimates diverge.
        """

    @abstractmethod
    def get_weights(self) -> Weights:
        """Return the current weights of `model`, in arrays that training does not modify."""

    @abstractmethod
    def set_weights(self, weights: Weights) -> None:
        """Continue training from `weights`, which have the shapes of `model`."""

    @abstractmethod
    def get_state(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores, by name, excluding `steps`."""

    @abstractmethod
    def load_state(self, state: Mapping[str, Array]) -> None:
        """Load the arrays of a checkpoint from `state`. The caller sets `steps` first."""

    def get_metrics(self) -> dict[str, float]:
        """Return the training metrics of the latest iteration, by name."""
        return {}

    def predict_values(self, observations: Observations, state: Floats | None = None) -> Floats | None:
        """Estimate the return from each observation.

        Args:
            observations: A batch of observation groups.
            state: The network's state before `observations`; by default that of a new episode.

        Returns:
            Action values [batch, actions], state values [batch, 1], or None if there is no value function.
        """
        return None

    def _get_action_count(self) -> int:
        action_space = self._runner.action_space
        if not isinstance(action_space, spaces.Discrete):
            raise JinkError(f"this learner requires a Discrete action space, got {action_space}; use ppo")
        return int(action_space.n)

    def check_divergence(self, max_abs_value: float, max_abs_reward: float, gamma: float) -> None:
        """Raise `DivergenceError` if `max_abs_value` is NaN or over `_DIVERGENCE_FACTOR` return bounds."""
        self._max_abs_reward = max(self._max_abs_reward, max_abs_reward)
        return_bound = max(1.0, self._max_abs_reward) / max(1 - gamma, _MIN_DISCOUNT_RATE)
        if not max_abs_value <= _DIVERGENCE_FACTOR * return_bound:
            raise DivergenceError(
                f"the value estimates diverged after {self.steps:,} steps: the largest magnitude is "
                f"{max_abs_value:.3g}, but returns are bounded by {return_bound:.3g}; reduce step_size"
            )
