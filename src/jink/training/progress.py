"""Shows the progress of a run: a live bar on a terminal or in a notebook, and plain lines elsewhere."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from jink.evaluation.result import Evaluation
from jink.visualization.notebook import NotebookProgress


class ProgressDisplay:
    """A context manager that shows the step rate, the remaining time and the latest validation result."""

    def __init__(self, title: str, total_steps: int, initial_steps: int, is_enabled: bool) -> None:
        """Create the display.

        Args:
            title: The label of the bar.
            total_steps: The training budget.
            initial_steps: The steps taken before this process started, which do not count toward the rate.
            is_enabled: If false, nothing is shown.
        """
        self._console = Console(stderr=True, quiet=not is_enabled, highlight=False)
        self._notebook_bar = NotebookProgress() if is_enabled and self._console.is_jupyter else None
        self._title = title
        self._bar = Progress(
            TextColumn("[bold]{task.description}"),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[status]}"),
            console=self._console,
            transient=True,
            disable=self._console.is_jupyter or not self._console.is_terminal,
            refresh_per_second=4,
        )
        self._task_id = self._bar.add_task(title, total=total_steps, completed=initial_steps, status="")
        self._total_steps = total_steps
        self._initial_steps = initial_steps
        self._start_time_s = time.perf_counter()
        self._primary_metric = ""
        self._fraction = initial_steps / total_steps

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        duration_s = time.perf_counter() - self._start_time_s
        self.set_status(f"{'stopped after' if exception_type else 'finished in'} {duration_s:.0f} s")
        if not self._bar.disable:
            self._bar.stop()

    def update_progress(self, steps: int, validation: Evaluation | None) -> None:
        """Set the bar to `steps`, and show the primary metric of `validation` unless it is None."""
        if validation:
            self._primary_metric = validation.format_primary_metric()
        status = ", ".join(filter(None, [self._format_rate(steps), self._primary_metric]))
        self._bar.update(self._task_id, completed=steps, status=status)
        self._fraction = min(1, steps / self._total_steps)
        if self._notebook_bar:
            self._notebook_bar.update_progress(self._fraction, f"{self._title}: {status}")
        elif validation and self._bar.disable:
            self.print_message(f"{self._fraction:4.0%}  {status}")

    def set_status(self, status: str) -> None:
        """Replace the text beside the bar."""
        self._bar.update(self._task_id, status=status)
        if self._notebook_bar:
            self._notebook_bar.update_progress(self._fraction, f"{self._title}: {status}", force=True)

    def print_message(self, message: str) -> None:
        """Print a line above the bar."""
        self._console.print(message, markup=False, soft_wrap=True)

    def _format_rate(self, steps: int) -> str:
        if steps == self._initial_steps:
            return "starting"
        steps_per_s = (steps - self._initial_steps) / (time.perf_counter() - self._start_time_s)
        remaining_s = max(0, self._total_steps - steps) / steps_per_s
        return f"{steps_per_s / 1e6:.2f}M steps/s, {remaining_s:.0f} s left"
