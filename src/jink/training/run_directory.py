"""The directory of a run: its files, and the lock that excludes a second run."""

import csv
import io
import itertools
import json
import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Self

from jink.core.errors import JinkError
from jink.core.files import POLICY_NAME, is_empty_directory, lock_directory, write_text
from jink.training.config import RunConfig
from jink.training.settings_file import write_settings_file
from jink.visualization.learning_curves import Curve

_DEFAULT_PARENT = Path("runs")
_RESULT_FORMAT = 1


class RunDirectory:
    """The paths of a run's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.toml"
        self.policy = path / POLICY_NAME
        self.curve = path / "curve.csv"
        self.result = path / "result.json"
        self.report = path / "report.html"
        self.plots = path / "plots"
        self.tensorboard = path / "tensorboard"
        self.checkpoint = path / "checkpoint.npz"

    @classmethod
    def create(cls, path: Path | None, config: RunConfig) -> Self:
        """Create a run directory.

        Args:
            path: The directory. By default it is the first unused path of `runs/TASK-LEARNER-1`, `-2`, ...
            config: The configuration, for the default name.

        Returns:
            The run directory.

        Raises:
            JinkError: If the directory cannot be created.
        """
        try:
            if path is None:
                return cls(_create_numbered_directory(f"{config.task.name}-{config.learner_name}"))
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise JinkError(f"cannot create {error.filename}: {error.strerror}") from error
        return cls(path)

    def check_empty(self) -> None:
        """Raise JinkError unless the directory is absent or empty."""
        if is_empty_directory(self.path):
            return
        message = f"{self.path} already exists, and jink never overwrites it: choose another --out"
        if self.settings.exists() and not self.result.exists():
            message += f", or continue with --resume {self.path}"
        raise JinkError(message)

    def check_resumable(self) -> None:
        """Raise JinkError if the run has finished, or if restarting it would overwrite its policy."""
        hint = f"to continue training its policy, use --from {self.path}"
        if self.result.exists():
            raise JinkError(f"the run in {self.path} has finished: {hint}")
        if self.policy.exists() and not self.checkpoint.exists():
            raise JinkError(f"{self.path} has no checkpoint: {hint}")

    def acquire_lock(self) -> AbstractContextManager[None]:
        """Return a context manager that holds the lock, and raises JinkError if another run holds it."""
        return lock_directory(self.path, f"another run is training in {self.path}")

    def write_settings(self, config: RunConfig) -> None:
        """Write `settings.toml`."""
        write_settings_file(self.settings, config)

    def write_curve(self, validation_curve: Curve, training_curve: Curve) -> None:
        """Write both curves to `curve.csv`, with an empty cell for a value that is missing or NaN."""
        curve = merge_curves(validation_curve, training_curve)
        buffer = io.StringIO()
        columns = dict.fromkeys(key for row in curve for key in row)
        writer = csv.DictWriter(buffer, columns, lineterminator="\n")
        writer.writeheader()
        for row in curve:
            writer.writerow({key: f"{value:.10g}" for key, value in row.items() if not math.isnan(value)})
        write_text(self.curve, buffer.getvalue())

    def write_result(self, result: Mapping[str, Any]) -> None:
        """Write `result.json`, which marks the run as finished."""
        write_text(self.result, json.dumps({"format": _RESULT_FORMAT, **result}, indent=2) + "\n")


def merge_curves(validation_curve: Curve, training_curve: Curve) -> list[dict[str, float]]:
    """Return a row for each step count in either curve.

    A row repeats the latest validation, so that no column has gaps. `validation_steps` identifies it.
    """
    validations = {row["steps"]: row for row in validation_curve}
    training_points = {row["steps"]: row for row in training_curve}
    rows = []
    latest_validation: Mapping[str, float] = {}
    for steps in sorted(validations.keys() | training_points.keys()):
        if steps in validations:
            latest_validation = {**validations[steps], "validation_steps": steps}
        rows.append({**latest_validation, **training_points.get(steps, {}), **validations.get(steps, {})})
    return rows


def _create_numbered_directory(stem: str) -> Path:
    """Create `runs/STEM-N` for the first unused N. Atomic mkdir gives concurrent runs distinct paths."""
    _DEFAULT_PARENT.mkdir(exist_ok=True)
    run_numbers = itertools.count(1)
    while True:
        path = _DEFAULT_PARENT / f"{stem}-{next(run_numbers)}"
        with suppress(FileExistsError):
            path.mkdir()
            return path
