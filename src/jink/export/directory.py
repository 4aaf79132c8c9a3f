"""Writes the source files of an export to a directory."""

from collections.abc import Mapping
from pathlib import Path

from jink.core.errors import JinkError
from jink.core.files import check_output_path, write_text


def write_source_files(directory: Path, sources: Mapping[str, str], *, overwrite: bool = False) -> None:
    """Write `sources`, the text of each file by name, to `directory`, which is created if necessary.

    Args:
        directory: The output directory. Its other files are left unchanged.
        sources: The files to write.
        overwrite: Whether existing files with the same names may be replaced.

    Raises:
        JinkError: If a file cannot be written, or must not be replaced. In the second case none is written.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise JinkError(f"{directory} is a file, and this format needs a directory") from None
    except OSError as error:
        raise JinkError(f"cannot create the directory {directory}: {error.strerror}") from error
    paths = [check_output_path(directory / name, Path(name).suffix, overwrite=overwrite) for name in sources]
    for path, text in zip(paths, sources.values(), strict=True):
        write_text(path, text)
