"""The interface of a task for training, evaluation and replay."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from jink.core.array_spec import ArraySpec
from jink.core.arrays import Array, Bools, Floats, Ints
from jink.core.config import Settings, reject_unused_settings
from jink.tasks.vector import TaskEnv
from jink.vehicles.car.config import Car

MAX_EPISODE_STEPS = 200_000
"""The limit on an episode whose time limit is a setting, since an evaluation stores whole episodes."""
_MAX_BATCH_SIZE = 1_024


class Split(IntEnum):
    """Disjoint sets of worlds and starts, so that evaluation never uses training data."""

    TRAIN = 1
    VALIDATION = 2
    TEST = 3

    def make_rng(self, seed: int, world_index: int) -> np.random.Generator:
        """Return the random number generator of one world."""
        return np.random.default_rng([self, seed, world_index])

    def make_rng_states(self, seed: int, episodes: range) -> Ints:
        """Return the state of each episode's random stream, which does not depend on the other episodes."""
        return np.random.PCG64([self, seed]).advance(episodes.start).random_raw(len(episodes))


@dataclass(frozen=True)
class Trajectories:
    """The ground-truth states of some episodes. There are no rewards, so no metric can depend on one."""

    truth: Floats
    """[steps + 1, episodes, Task.state_spec.size]. Rows after an episode's end are undefined."""
    steps: Ints
    """[episodes]: the length of each episode."""
    terminated: Bools
    """[episodes]: whether each episode ended in a terminal state, and not at its time limit."""

    def last(self) -> Floats:
        """Return the final state of each episode."""
        return self.truth[self.steps, np.arange(len(self.steps))]

    def pad_with_final_state(self) -> Floats:
        """Return `truth` with each episode's final state repeated in the rows after its end."""
        rows = np.minimum(np.arange(len(self.truth))[:, None], self.steps)
        return self.truth[rows, np.arange(len(self.steps))]


def find_crossing_step(values: Floats, threshold: float) -> Floats:
    """Return the fractional step at which each column of `values` first rises to `threshold`, or NaN."""
    episodes = np.arange(values.shape[1])
    steps = np.argmax(values >= threshold, axis=0)
    previous_values = values[steps - 1, episodes]
    crossing_values = values[steps, episodes]
    return steps - (crossing_values - threshold) / np.where(
        steps > 0, crossing_values - previous_values, np.nan
    )


class Figure(NamedTuple):
    """A metric: one number that summarizes many episodes."""

    key: str
    """The metric's name, which is also the key of its per-episode outcome in `Task.judge`."""
    label: str
    statistic: Literal["mean", "median", "rate", "time between failures", "99th percentile"]
    weight: str | None = None
    """The outcome that weights episodes in a mean."""
    optional: bool = False
    """Whether the metric applies only in some worlds."""
    better: Literal["higher", "lower"] | None = None
    """The direction in which the metric improves. If None, the metric is not ranked."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """The range of the metric's possible values, to which the interval of a mean is clipped."""
    samples: str | None = None
    """For a percentile: the outcome that holds each episode's array of samples, which are pooled."""
    decimals: int | None = None
    """The number of decimals shown; by default fewer for a larger value."""


class FailureCause(NamedTuple):
    """One way in which an episode can fail. A failed episode may have several causes."""

    key: str
    """The cause's name in JSON output."""
    label: str
    outcome: str
    """The key of the boolean per-episode outcome of `Task.judge` that indicates it."""
    failing_value: bool = True
    """The cause applies to each failed episode in which `outcome` has this value."""


class Task(Settings, ABC):
    """A task's settings, the layouts of its arrays, its environments and its metrics."""

    name: ClassVar[str]
    figures: ClassVar[tuple[Figure, ...]]
    """The metrics, with the primary one first."""
    failure_causes: ClassVar[tuple[FailureCause, ...]] = ()
    """If empty, failures are divided by whether the episode reached its time limit."""
    is_termination_failure: ClassVar[bool] = False
    """Whether every terminal state is a crash, and none is a success such as an arrival."""
    training_only_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that cannot affect an evaluation, such as reward weights."""
    compatibility_keys: ClassVar[tuple[str, ...]] = ()
    """The settings that define observations and actions. A policy runs only with the values it trained on."""
    baseline: ClassVar[str | None] = None
    """The name of the hand-written policy that is reported beside every result."""
    safety_defaults: ClassVar[Mapping[str, Any]] = {}
    """The settings of the safety filter whose defaults differ for this task, in tests and on a robot."""
    gymnasium_defaults: ClassVar[Mapping[str, Any]] = {}
    """Defaults that differ under `gymnasium.make`, to suit other libraries."""
    discrete_action_count: ClassVar[int | None] = None
    """If set, an action is an integer in `range(discrete_action_count)`, and `action_spec` has one field."""

    dt_s: float

    @property
    @abstractmethod
    def max_steps(self) -> int:
        """The number of steps in an episode that reaches its time limit."""

    @property
    @abstractmethod
    def state_spec(self) -> ArraySpec:
        """The layout of the ground-truth state, which metrics and replays read."""

    @property
    @abstractmethod
    def observation_spec(self) -> ArraySpec:
        """The layout and bounds of an observation."""

    @property
    @abstractmethod
    def action_spec(self) -> ArraySpec:
        """The layout and bounds of an action."""

    @property
    def deployed_car(self) -> Car | None:
        """The real car that the safety filter can drive, or None.

        Its observation starts with its scan and has `speed_m_s` and `yaw_rate_rad_s`. Its state has
        `position_m` and `heading`.
        """
        return None

    @property
    def is_filtered_by_default(self) -> bool:
        """Whether a test includes the safety filter unless the user decides. A benchmark may exclude it."""
        return self.deployed_car is not None

    def check_evaluation_settings(self, names: Collection[str]) -> None:
        """Raise JinkError if one of the settings in `names` cannot affect the metrics of an evaluation."""
        reason = "on an evaluation: it applies to training"
        reject_unused_settings(names, dict.fromkeys(self.training_only_settings, reason))

    def get_max_batch_size(self) -> int:
        """Return the largest number of episodes that one evaluation environment should hold."""
        return _MAX_BATCH_SIZE

    def round_up_episode_count(self, episode_count: int) -> int:
        """Round `episode_count` up to a number that gives all worlds equal weight."""
        return episode_count

    def list_baselines(self) -> list[tuple[str, Task]]:
        """Return the name of each baseline that is reported beside a result, and the task that it runs on."""
        return [(self.baseline, self)] if self.baseline else []

    def describe_episodes(self) -> str:
        """Return a plural noun phrase for the episodes, to follow "1,000 unseen"."""
        return "episodes"

    @abstractmethod
    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> TaskEnv:
        """Create `env_count` environments that sample their episodes from the training split.

        Args:
            env_count: The number of environments.
            seed: Selects the pool of worlds.
            threads: The maximum number of threads; by default one for each core.
        """

    @abstractmethod
    def make_eval_env(self, split: Split, seed: int, episodes: range) -> TaskEnv:
        """Create one environment for each index in `episodes`.

        An episode depends only on (`split`, `seed`, index), and not on the batch.
        """

    def make_rewardless_eval_env(self, split: Split, seed: int, episodes: range) -> TaskEnv:
        """Create the environments of `make_eval_env`, without rewards if that is faster."""
        return self.make_eval_env(split, seed, episodes)

    @abstractmethod
    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        """Compute each episode's outcomes: `seconds`, `failed`, and one per metric (NaN if undefined)."""

    def get_primary_metric_warning(self, metrics: Mapping[str, float]) -> str | None:
        """Return why the primary metric is misleading, given the value of every metric, or None."""
        return None

    @abstractmethod
    def merit(self, figures: Mapping[str, float]) -> float:
        """Compute the selection score of a checkpoint from its metrics. Higher is better."""
