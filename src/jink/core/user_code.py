"""Imports the modules that a user names in a command or a call. A name from a file must never get here."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from jink.core.errors import JinkError


def import_user_module(name: str) -> ModuleType:
    """Import the module `name`, searching the working directory first, as `python -m` does.

    Raises:
        JinkError: If `name` is not a module name, the module is not found, or its import raises.
    """
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise JinkError(f"{name!r:.100} is not a module name: write my_module for the file my_module.py")
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, working_directory)
    importlib.invalidate_caches()  # the file may be newer than the import system's directory listing
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise JinkError(f"no module {name} is installed or in {working_directory}") from None
        raise JinkError(f"importing {name} raised {format_user_error(error)}") from error


def format_user_error(error: BaseException) -> str:
    """Return the type and message of `error`, with the outermost line of its traceback that is not jink's."""
    package_directory = Path(__file__).parents[1]
    locations = (
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(package_directory) and "importlib" not in frame.filename
    )
    return f"{type(error).__name__}: {error!s:.300}{next(locations, '')}"
