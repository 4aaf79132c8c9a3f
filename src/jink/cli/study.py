"""`jink study`."""

from pathlib import Path
from typing import Literal

from jink.core.errors import JinkError


def run_study(
    name: str,
    /,
    *,
    quick: bool = False,
    out: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: Literal["cpu", "gpu"] = "cpu",
    policy: list[str] | None = None,
    pdf: bool = False,
) -> None:
    """Compare configurations over several seeds. Repeat the command to resume after an interruption.

    Args:
        name: The name of a built-in study (see jink list) or a TOML file.
        quick: Run a few short trials for an approximate answer.
        out: The output directory; by default studies/NAME.
        workers: The number of local processes; by default one for each core.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        device: The device that trains the networks. A GPU trains an arm's seeds together.
        policy: Add an arm that evaluates a policy, such as mine=my_module:steer or model.onnx. Repeatable.
        pdf: Write each plot as a PDF file, beside its SVG file in plots/.
    """
    import jink

    policies: dict[str, str] = {}
    for entry in policy or []:
        arm_name, separator, source = entry.partition("=")
        if arm_name in policies or not arm_name or (separator and not source):
            raise JinkError(f"--policy {entry} must be SOURCE or NAME=SOURCE, with a name that is used once")
        policies[arm_name] = source or entry
    result = jink.study(
        name,
        out=out,
        quick=quick,
        workers=workers,
        scheduler=scheduler,
        device=device,
        policies=policies,
        pdf=pdf,
    )
    print(f"{result.answer}\n\nOpen {result.page} for details. Every trial is in {result.table}")
