"""Atomic writes, checks of output paths, directory locks and the archive format."""

import itertools
import json
import os
import re
import secrets
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import platformdirs

from jink.core.arrays import Array
from jink.core.errors import JinkError

MAX_ARCHIVE_BYTES = 512 * 2**20
LOCK_NAME = ".lock"
POLICY_NAME = "policy.npz"
_TEMPORARY_FILE_PATTERN = f".*.{'[0-9a-f]' * 8}.draft"
_REPLAY_TITLE = re.compile('href="data:,">\\s*<title>(Replay|Failures) of .* · jink</title>'.encode())
_PAGE_HEAD_BYTES = 8_192

PathLike = str | os.PathLike[str]


def expand_path(path: PathLike) -> Path:
    """Return `path` with a leading `~` expanded. A name such as `~maps`, which is no user's, is unchanged.

    Raises:
        JinkError: If `path` contains a null character.
    """
    if "\0" in os.fspath(path):
        raise JinkError(f"the path {os.fspath(path)!r:.100} contains a null character")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def get_cache_directory() -> Path:
    """Return the directory of compiled code: `$JINK_CACHE`, or else the user's cache directory."""
    return Path(os.environ.get("JINK_CACHE") or platformdirs.user_cache_path("jink"))


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is completely written.

    Raises:
        JinkError: If the file cannot be written. `path` is then unchanged.
    """
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise JinkError(f"cannot write {path}: {error.strerror}") from error
    finally:
        temporary_path.unlink(missing_ok=True)


def check_output_path(path: Path, suffix: str, *, overwrite: bool = False) -> Path:
    """Check that `path` is a valid output path, and that writing it overwrites no protected file.

    Args:
        path: The output file.
        suffix: The required file extension, such as ".csv".
        overwrite: Whether an existing file may be replaced. A jink replay page is always replaceable.

    Returns:
        `path`, with `~` expanded.

    Raises:
        JinkError: If the extension is wrong, the directory is missing, or the file must not be replaced.
    """
    path = expand_path(path)
    if path.suffix.lower() != suffix:
        raise JinkError(f"{path} must end in {suffix}")
    if not path.parent.is_dir():
        raise JinkError(f"cannot write {path}: there is no directory {path.parent}")
    if path.name.lower() in ("report.html", "curve.csv") and path.with_name(POLICY_NAME).exists():
        raise JinkError(f"{path} belongs to a run, and jink never overwrites it: choose another name")
    if path.is_dir():
        raise JinkError(f"cannot write {path}: it is a directory")
    if path.exists(follow_symlinks=False) and not (overwrite or _is_replay_page(path)):
        raise JinkError(f"{path} exists: choose another name, or pass --overwrite (overwrite=True)")
    return path


def _is_replay_page(path: Path) -> bool:
    if path.suffix.lower() != ".html" or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_REPLAY_TITLE.search(file.read(_PAGE_HEAD_BYTES)))


def find_unused_path(stem: str, suffix: str) -> Path:
    """Return the first of `stem-1suffix`, `stem-2suffix`, ... that does not exist."""
    candidates = (Path(f"{stem}-{index}{suffix}") for index in itertools.count(1))
    return next(path for path in candidates if not path.exists(follow_symlinks=False))


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with open_atomic(path) as file:
        file.write(text.encode())


@contextmanager
def lock_directory(directory: Path, busy_message: str) -> Iterator[None]:
    """Lock `directory`, and delete the temporary files that a killed process left in it.

    The operating system releases the lock when the owning process exits.

    Raises:
        JinkError: With `busy_message`, if another process holds the lock.
    """
    import filelock

    try:
        lock = filelock.FileLock(directory / LOCK_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise JinkError(busy_message) from None
    with lock:
        for temporary_path in directory.glob(f"**/{_TEMPORARY_FILE_PATTERN}"):
            temporary_path.unlink()
        yield


def is_empty_directory(directory: Path) -> bool:
    """Return whether `directory` is absent, or contains only a lock file and temporary files."""
    if not directory.is_dir():
        return not directory.exists()
    return all(
        entry.name == LOCK_NAME or entry.match(_TEMPORARY_FILE_PATTERN) for entry in directory.iterdir()
    )


def check_version(path: Path, kind: str, version: object, max_version: int) -> None:
    """Raise JinkError unless the format `version` of the file at `path` is from 1 to `max_version`."""
    if not isinstance(version, int) or version < 1:
        raise JinkError(f"{path} is damaged: its format version is {version!r}")
    if version > max_version:
        raise JinkError(
            f"{path} is a {kind} of format {version}, "
            f"and this jink reads up to format {max_version}: upgrade jink"
        )


def write_archive(
    path: Path, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write `header` as JSON and `arrays` to an `.npz` archive at `path`. The output is deterministic."""
    text = json.dumps({"kind": kind, "format": version, **header})
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_archive(path: Path, kind: str, max_version: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read a file that `write_archive` wrote. Checksums are verified, and nothing is unpickled.

    Args:
        path: The path of the archive.
        kind: The expected kind, such as "policy".
        max_version: The newest format version that the caller can read.

    Returns:
        The header and the arrays.

    Raises:
        JinkError: If the file is missing, damaged, of another kind or of a newer format.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise ValueError(f"the archive unpacks to over {MAX_ARCHIVE_BYTES >> 20} MB")
            if archive.testzip():
                raise ValueError("a checksum is wrong")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
        header = json.loads(arrays.pop("header").tobytes())
        if (stored_kind := header.pop("kind")) != kind:
            raise ValueError(f"the header has the kind {stored_kind!r:.40}")
    except (FileNotFoundError, PermissionError) as error:
        raise JinkError(f"cannot read {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, OSError, EOFError, RuntimeError,
            MemoryError, TypeError, AttributeError, tokenize.TokenError) as error:  # fmt: skip
        raise JinkError(f"{path} is damaged or is not a jink {kind}: {error}") from error
    check_version(path, kind, header.pop("format", None), max_version)
    return header, arrays
