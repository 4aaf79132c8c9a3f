"""Writes the curves of a run as a TensorBoard event file. It requires the `tensorboard` extra."""

import math
import time
from pathlib import Path

from tensorboard.summary import Writer

from jink.training.trainer import Trainer


class TensorBoardLog:
    """Appends each row of a trainer's curves once, at its number of environment steps."""

    def __init__(self, directory: Path, trainer: Trainer) -> None:
        """Start an event file in `directory`, in place of the file of an interrupted process."""
        for stale_path in directory.glob("events.out.tfevents.*"):
            stale_path.unlink()
        self._writer = Writer(str(directory))
        self._trainer = trainer
        self._start_time_s = time.time() - trainer.measure_elapsed_s()
        self._written_row_counts = {"training": 0, "validation": 0}

    def write_new_rows(self) -> None:
        """Write the finite values of the rows that the curves have gained since the previous call."""
        for group, curve in [("training", self._trainer.training_curve), ("validation", self._trainer.curve)]:
            for row in curve[self._written_row_counts[group] :]:
                for key, value in row.items():
                    if key not in ("steps", "seconds") and math.isfinite(value):
                        tag = f"{group}/{key.removeprefix('training_')}"
                        wall_time_s = self._start_time_s + row["seconds"]
                        self._writer.add_scalar(tag, value, int(row["steps"]), wall_time=wall_time_s)
            self._written_row_counts[group] = len(curve)
        self._writer.flush()

    def close(self) -> None:
        """Close the event file."""
        self._writer.close()
