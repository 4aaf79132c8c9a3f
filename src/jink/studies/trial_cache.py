"""A study's output directory, which caches each trial as soon as it finishes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jink.core.errors import JinkError
from jink.core.files import is_empty_directory, lock_directory, write_text
from jink.studies.trial import Outcome, Trial

FORMAT = 1


class StudyDirectory:
    """The files of the study `study_name` under `path`."""

    def __init__(self, path: Path, study_name: str) -> None:
        self.path = path
        self.page_path = path / "study.html"
        self.csv_path = path / "results.csv"
        self.plots_path = path / "plots"
        self._study_name = study_name
        self._trial_directory = path / "trials"
        self._manifest_path = path / "study.json"
        self._manifest = json.dumps({"format": FORMAT, "study": study_name})

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Create the directory if necessary, and lock it for the duration of the context.

        Raises:
            JinkError: If the directory holds other files, or another process has locked it.
        """
        self._check_ownership()
        self.path.mkdir(parents=True, exist_ok=True)
        with lock_directory(self.path, f"another study is running in {self.path}"):
            self._check_ownership()  # another process may have written to it before the lock was acquired
            write_text(self._manifest_path, self._manifest)
            self._trial_directory.mkdir(exist_ok=True)
            yield

    def load_outcome(self, trial: Trial) -> Outcome | None:
        """Return the cached outcome of `trial`, or None if its file is missing or corrupt."""
        try:
            return json.loads(self._get_trial_path(trial).read_text(encoding="utf-8"))["outcome"]
        except FileNotFoundError, ValueError, LookupError, TypeError:
            return None

    def save_outcome(self, trial: Trial, outcome: Outcome) -> None:
        """Write `outcome` atomically, with the settings of `trial`."""
        record = {
            "format": FORMAT,
            "code": trial.code_digest,
            "seed": trial.seed,
            "settings": json.loads(trial.settings_json),
            "outcome": outcome,
        }
        write_text(self._get_trial_path(trial), json.dumps(record))

    def _check_ownership(self) -> None:
        has_manifest = self._manifest_path.is_file()
        if not (
            is_empty_directory(self.path)
            or (has_manifest and self._manifest_path.read_bytes() == self._manifest.encode())
        ):
            raise JinkError(
                f"{self.path} holds files that are not from the study {self._study_name}, "
                "and jink never overwrites those files: choose another --out"
            )

    def _get_trial_path(self, trial: Trial) -> Path:
        return self._trial_directory / f"{trial.key}.json"
