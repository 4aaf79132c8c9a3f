"""`jink export`."""

from pathlib import Path
from typing import TYPE_CHECKING

from jink.core.errors import get_choice, import_extra

if TYPE_CHECKING:
    from jink.policies.policy import Policy


def export_policy(
    policy: str, /, *, format: str = "onnx", out: Path | None = None, overwrite: bool = False
) -> None:
    """Export a policy, with its features and its recurrent state, for another runtime.

    Args:
        policy: A run directory, a policy file, or the name of a shipped policy or a baseline.
        format: The output format: onnx; c, for C99 source; or crazyflie, for a controller in its firmware.
        out: The output file for onnx, or else the output directory. By default, an unused name, such as
            policy-1.onnx or policy-1.
        overwrite: Replace output files that exist.
    """
    from jink.policies.loading import load_policy

    exporters = {"onnx": _export_onnx, "c": _export_c, "crazyflie": _export_crazyflie}
    get_choice("format", format, exporters)(load_policy(policy), out, overwrite)


def _export_onnx(policy: Policy, out: Path | None, overwrite: bool) -> None:
    from jink.core.files import check_output_path, find_unused_path

    path = check_output_path(out or find_unused_path("policy", ".onnx"), ".onnx", overwrite=overwrite)
    import_extra("jink.export.onnx", "onnx").export_onnx(policy, path)
    print(f"Wrote {path}. Run it every {policy.dt:g} s; it maps the input readings to actions.")
    if state_size := policy.state_spec.size:
        print(f"Set the input memory to [1, {state_size}] zeros at reset, and then to each next_memory.")


def _export_c(policy: Policy, out: Path | None, overwrite: bool) -> None:
    from jink.export.c.sources import generate_policy_sources

    directory = _write_sources(generate_policy_sources(policy), out, overwrite)
    print(f"Wrote jink_policy.h and jink_policy.c to {directory}.")
    print(f"Call jink_policy_reset to start an episode, and then jink_policy_step every {policy.dt:g} s.")


def _export_crazyflie(policy: Policy, out: Path | None, overwrite: bool) -> None:
    from jink.export.crazyflie.sources import generate_controller_sources

    directory = _write_sources(generate_controller_sources(policy), out, overwrite)
    print(f"Wrote the controller to {directory}.")
    print("Copy its files to examples/app_out_of_tree_controller/src in the Crazyflie firmware.")
    print("This controller has not flown on hardware. Read docs/crazyflie.md, and fly over a net.")


def _write_sources(sources: dict[str, str], out: Path | None, overwrite: bool) -> Path:
    """Write `sources` to the directory `out`, or to a new one, and return that directory."""
    from jink.core.files import expand_path, find_unused_path
    from jink.export.directory import write_source_files

    directory = expand_path(out or find_unused_path("policy", ""))
    write_source_files(directory, sources, overwrite=overwrite)
    return directory
