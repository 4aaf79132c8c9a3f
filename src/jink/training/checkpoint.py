"""The state of a run between iterations, and the checkpoint file that stores it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from jink.core.arrays import Weights
from jink.core.errors import JinkError
from jink.core.files import read_archive, write_archive
from jink.learners.learner import Learner
from jink.training.episode_statistics import EpisodeStatistics

FORMAT = 2
_EPISODES_NAME = "episodes.latest"
_LEARNER_PREFIX = "learner"  # of the names of its arrays; a snapshot's prefix is its rank


class Snapshot(NamedTuple):
    """The weights at one validation."""

    selection_score: float
    steps: int
    weights: Weights


@dataclass
class TrainingHistory:
    """The curves and the best checkpoints so far."""

    curve: list[dict[str, float]] = field(default_factory=list)
    """A row of the learning curve for each validation."""
    top_snapshots: list[Snapshot] = field(default_factory=list)
    """In descending order of selection score, and then of steps."""
    elapsed_s: float = 0.0
    training_curve: list[dict[str, float]] = field(default_factory=list)
    """The statistics of the training episodes, at more points than `curve` has."""

    def add_snapshot(self, snapshot: Snapshot, max_count: int) -> None:
        """Insert `snapshot`, and keep the `max_count` best snapshots or, for 0, only `snapshot`."""
        if not max_count:
            self.top_snapshots = [snapshot]
            return
        self.top_snapshots.append(snapshot)
        self.top_snapshots.sort(key=lambda entry: (entry.selection_score, entry.steps), reverse=True)
        del self.top_snapshots[max_count:]


def save_checkpoint(
    path: Path, history: TrainingHistory, learner: Learner[Any], statistics: EpisodeStatistics
) -> None:
    """Write `history`, and the state of `learner` and of `statistics`, to `path`, atomically."""
    header = {
        "steps": learner.steps,
        "seconds": history.elapsed_s,
        "curve": history.curve,
        "training_curve": history.training_curve,
        "finalists": [(snapshot.selection_score, snapshot.steps) for snapshot in history.top_snapshots],
    }
    groups = {
        _LEARNER_PREFIX: learner.get_state(),
        **{str(rank): snapshot.weights for rank, snapshot in enumerate(history.top_snapshots)},
    }
    arrays = {f"{prefix}.{name}": array for prefix, group in groups.items() for name, array in group.items()}
    arrays[_EPISODES_NAME] = statistics.latest_episodes
    write_archive(path, "checkpoint", FORMAT, header, arrays)


def load_checkpoint(path: Path, learner: Learner[Any], statistics: EpisodeStatistics) -> TrainingHistory:
    """Restore the state of a learner from a checkpoint.

    Args:
        path: The checkpoint file.
        learner: A new learner with the settings of the run.
        statistics: The statistics to continue. They stay empty for format 1, which does not store them.

    Returns:
        The history of the run.

    Raises:
        JinkError: If the file is unreadable, or its arrays differ in shape from the state of `learner`.
    """
    header, arrays = read_archive(path, "checkpoint", FORMAT)
    state = _select_arrays(arrays, _LEARNER_PREFIX)
    if _get_shapes(state) != _get_shapes(learner.get_state()):
        raise JinkError(
            f"the arrays in {path} do not match the model that the run's settings define: "
            "undo any edit of settings.toml"
        )
    learner.steps = header["steps"]
    learner.load_state(state)
    if _EPISODES_NAME in arrays and arrays[_EPISODES_NAME].shape == statistics.latest_episodes.shape:
        statistics.latest_episodes[:] = arrays[_EPISODES_NAME]
    snapshots = [
        Snapshot(selection_score, steps, _select_arrays(arrays, str(rank)))
        for rank, (selection_score, steps) in enumerate(header["finalists"])
    ]
    return TrainingHistory(header["curve"], snapshots, header["seconds"], header.get("training_curve", []))


def _select_arrays(arrays: Weights, prefix: str) -> Weights:
    return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{prefix}.")}


def _get_shapes(arrays: Weights) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}
