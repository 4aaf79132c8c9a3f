"""The public entry point of studies."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from jink.core.errors import JinkError
from jink.core.files import PathLike, expand_path, write_text
from jink.interop.loading import PolicySource
from jink.studies.design import load_design
from jink.studies.executors import WorkerPool
from jink.studies.gpu_trials import apply_device, list_host_simulation_notices
from jink.studies.results import Row, format_csv, list_rows
from jink.studies.runner import StudyRunner
from jink.studies.summary import format_conclusion
from jink.studies.trial_cache import StudyDirectory
from jink.tasks.task import Split
from jink.training.device_selection import uses_gpu
from jink.visualization.notebook import embed_page


@dataclass(frozen=True)
class Findings:
    """The result of `study`. A notebook displays its page."""

    answer: str
    """One sentence for each metric."""
    page: Path
    """The HTML page."""
    table: Path
    """The CSV file."""
    rows: list[Row] = field(repr=False)
    """The rows of `table`, in a form that `pandas.DataFrame` accepts."""

    def _repr_html_(self) -> str:
        return embed_page(self.page.read_text(encoding="utf-8"), "Study", height_px=800)


def study(
    source: PathLike,
    *,
    out: PathLike | None = None,
    quick: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    device: Literal["cpu", "gpu"] = "cpu",
    pdf: bool = False,
    progress: bool = True,
    policies: Mapping[str, PolicySource] | None = None,
) -> Findings:
    """Run the trials of a study that are not yet cached, and write its page and its CSV file.

    Workers are spawned processes, so a script must call `study` under `if __name__ == "__main__":`.

    Args:
        source: The name of a built-in study, or the path of a TOML file.
        out: The output directory; by default `studies/NAME`.
        quick: Whether to run a few short trials for an approximate answer.
        workers: The number of local processes; by default one for each core.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        device: With "gpu", every arm that has a network trains on a GPU, where possible with all of its
            seeds together.
        pdf: Whether to write each plot as a PDF file, beside its SVG file in `plots/`.
        progress: Whether to show progress on standard error.
        policies: Additional arms that are evaluated and not trained, by name. Each is a source that
            `load_policy` accepts. The trials of a function or a policy object run in this process.

    Returns:
        The answer, the rows and the paths of the written files.

    Raises:
        JinkError: If the study is invalid, `out` holds other files, or every trial fails.
    """
    from jink.studies.page import write_study_page

    design = load_design(source, quick, policies)
    if device != "cpu":
        design = apply_device(design, device)
    notices = list_host_simulation_notices(design)
    if not scheduler and any(uses_gpu(arm.run_config) for arm in design.arms):
        from jink.backends.devices import find_device  # imports JAX

        find_device("gpu")
    # Some errors, such as a world with no free space, are raised only when an environment is created.
    for arm in design.arms:
        for task in (arm.run_config.task, *arm.test_tasks.values()):
            task.make_rewardless_eval_env(Split.VALIDATION, 0, range(1))
    name = f"{design.name}-quick" if quick else design.name
    directory = StudyDirectory(expand_path(out) if out else Path("studies", name), name)
    with WorkerPool(workers, scheduler, uses_gpu=bool(notices)) as pool, directory.acquire_lock():
        for message in [*notices, pool.get_cluster_warning()]:
            if progress and message:
                print(message, file=sys.stderr)
        results = StudyRunner(design, directory, pool, progress).run_study()
        rows = list_rows(results.panels)
        summary = format_conclusion(design, results)
        write_text(directory.csv_path, format_csv(rows))
        write_study_page(directory, design, results, summary, pdf)
    if all(row["status"] == "failed" for row in rows):
        raise JinkError(f"every trial failed, the first with: {rows[0]['fault']}")
    return Findings(summary, directory.page_path, directory.csv_path, rows)
