"""The `jink` command. A command imports its dependencies when it runs, so that `--help` is fast."""

import _thread
import atexit
import gc
import inspect
import io
import os
import re
import sys
import threading
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter

from jink.cli import bench, evaluate, export, listing, replay, robot, sim, study, train, world
from jink.core.errors import JinkError, UnknownNameError, find_close_match
from jink.core.user_code import import_user_module

_EXIT_ERROR = 1
_EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130
_INTERRUPT_DELAY_S = 0.01  # until the callback that discarded a KeyboardInterrupt has returned

_IMPORT_OPTION = "--import"

_COMMANDS: dict[str, Any] = {
    "train": train.train_policy,
    "eval": evaluate.evaluate_policy,
    "replay": replay.replay_policy,
    "study": study.run_study,
    "robot": robot.run_robot,
    "sim": sim.serve_simulation,
    "export": export.export_policy,
    "world": world.inspect_world,
    "list": listing.list_names,
    "bench": bench.measure_performance,
}

app = App(
    name="jink",
    help="Train small robots by reinforcement learning. Start with: jink train drive",
    help_epilogue="Every command takes --import MODULE, to use the tasks and rewards that MODULE registers.",
    help_format="plaintext",
    default_parameter=Parameter(negative=""),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _index, (_name, _command) in enumerate(_COMMANDS.items()):
    app.command(_command, name=_name, sort_key=_index)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        arguments: The command line without the program name; by default `sys.argv[1:]`.

    Returns:
        The exit code: 0 for success, 1 for an error, 2 for an invalid command line, and 130 for Ctrl-C.
    """
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # the final garbage collection would delay the exit by up to a second
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal's encoding has ° and ²
    sys.unraisablehook = _handle_unraisable
    try:
        arguments = _import_modules(arguments)
        if arguments and arguments[0] not in {*_COMMANDS, *app.help_flags, *app.version_flags}:
            return _report_error(UnknownNameError("command", arguments[0], _COMMANDS), _EXIT_USAGE)
        app(_join_negative_values(arguments), exit_on_error=False, print_error=False)
    except MissingArgumentError as error:
        return _report_error(_find_misspelled_flag(arguments[0], error) or error, _EXIT_USAGE)
    except CycloptsError as error:
        return _report_error(error, _EXIT_USAGE)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (JinkError, OSError) as error:
        return _report_error(error, _EXIT_ERROR)
    except MemoryError:
        return _report_error("there is not enough memory for the given settings", _EXIT_ERROR)
    except KeyboardInterrupt as interrupt:
        return _report_error(" ".join(["stopped.", *getattr(interrupt, "__notes__", [])]), _EXIT_INTERRUPTED)
    return 0


def _import_modules(arguments: Sequence[str]) -> list[str]:
    """Import the module of each `--import MODULE` in `arguments`, and return the other arguments."""
    other_arguments = []
    remaining_arguments = iter(arguments)
    for argument in remaining_arguments:
        option, has_value, name = argument.partition("=")
        if option != _IMPORT_OPTION:
            other_arguments.append(argument)
            continue
        name = name if has_value else next(remaining_arguments, "")
        if not name or name.startswith("-"):
            raise JinkError(f"{_IMPORT_OPTION} requires a module name, as in: {_IMPORT_OPTION} my_task")
        import_user_module(name)
    return other_arguments


def _join_negative_values(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--start -2.5,3` as `--start=-2.5,3`, so that the value is not parsed as an option."""
    joined_arguments: list[str] = []
    for argument in arguments:
        if (
            joined_arguments
            and re.fullmatch(r"--[\w-]+", joined_arguments[-1])
            and re.match(r"-[\d.]", argument)
        ):
            joined_arguments[-1] += f"={argument}"
        else:
            joined_arguments.append(argument)
    return joined_arguments


def _report_error(message: object, exit_code: int) -> int:
    """Print `message` as one line on standard error, and return `exit_code`."""
    print("jink:", *str(message).split(), file=sys.stderr)
    return exit_code


def _find_misspelled_flag(command: str, error: MissingArgumentError) -> UnknownNameError | None:
    """Detect a misspelled boolean flag, which the parser reports as a setting that lacks its value."""
    parameters = inspect.signature(_COMMANDS[command]).parameters.values()
    flags = ["--help"] + [
        "--" + parameter.name.replace("_", "-")
        for parameter in parameters
        if parameter.annotation in (bool, bool | None)
    ]
    flag = find_close_match(error.keyword or "", flags)
    return UnknownNameError("option", error.keyword, [flag]) if flag and flag != error.keyword else None


def _handle_unraisable(unraisable: Any) -> None:
    """Raise a KeyboardInterrupt again if Python discarded it inside a callback of Numba or JAX."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(_INTERRUPT_DELAY_S, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)
