"""Writes plots to files, optionally rendering them in a worker process.

Importing Matplotlib and drawing a report takes about a second of pure Python, which a thread cannot overlap
with training. `multiprocessing` would import the user's script again, so the worker is a plain subprocess.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from markupsafe import Markup

from jink.core.errors import JinkError
from jink.core.files import open_atomic
from jink.visualization.plots import Plot, render_plot

_MAX_STEM_LENGTH = 120


class PlotWriter:
    """A context manager that writes each plot to `directory` as an SVG file, and optionally as a PDF file."""

    def __init__(self, directory: Path, *, writes_pdf: bool = False, uses_worker: bool = False) -> None:
        """Create the writer. With `uses_worker`, start the process, which imports Matplotlib at once."""
        self._directory = directory
        self._file_formats = ("svg", "pdf") if writes_pdf else ("svg",)
        self._futures: dict[str, Future[dict[str, bytes]]] = {}
        self._executor = ThreadPoolExecutor(1)
        self._worker = _start_worker() if uses_worker else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._worker:
            self._worker.kill()
            self._executor.shutdown(cancel_futures=True)
            self._worker.communicate()  # closes the pipes

    def submit_plots(self, plots: Iterable[Plot]) -> None:
        """Queue `plots` for the worker, if there is one. A name that is already queued is skipped."""
        for plot in plots:
            if self._worker and plot.name not in self._futures:
                self._futures[plot.name] = self._executor.submit(
                    _render_in_worker, self._worker, plot, self._file_formats
                )

    def write_plot(self, plot: Plot) -> Markup:
        """Write the files of `plot`, and return its `<svg>` element for a page.

        Raises:
            JinkError: If a file cannot be written, or the worker has exited.
        """
        future = self._futures.get(plot.name)
        contents = future.result() if future else render_plot(plot, self._file_formats)
        stem = re.sub(r"[\W_]+", "-", plot.name, flags=re.ASCII).strip("-")[:_MAX_STEM_LENGTH]
        self._directory.mkdir(exist_ok=True)
        for file_format, content in contents.items():
            with open_atomic(self._directory / f"{stem}.{file_format}") as file:
                file.write(content)
        document = contents["svg"].decode()
        return Markup(document[document.index("<svg") :])


def _start_worker() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C reaches only the parent, which then stops the worker
    )


def _render_in_worker(worker: Any, plot: Plot, file_formats: Sequence[str]) -> dict[str, bytes]:
    try:
        pickle.dump((plot, file_formats), worker.stdin)
        worker.stdin.flush()
        return pickle.load(worker.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise JinkError(f"the process that renders the plots exited with code {worker.wait()}") from error


def _serve_requests() -> None:
    """Render each plot on standard input to standard output, until the parent closes the pipe or exits."""
    render_plot(Plot("", "title", "x", "y", lambda ax: None), ["svg"])  # loads the backend and the fonts
    with suppress(EOFError):
        while True:
            pickle.dump(render_plot(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve_requests()
