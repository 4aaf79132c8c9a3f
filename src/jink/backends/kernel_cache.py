"""The disk cache of compiled kernels.

It uses private names of Numba, which is why `pyproject.toml` has an upper bound on its version.
"""

import functools
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator
from numba.core.runtime import rtsys

from jink.core.files import LOCK_NAME, get_cache_directory

_SOURCE_DIRECTORY = Path(__file__).parents[1]

# In import order: a kernel can call only code in the same package or an earlier package.
_PACKAGES = (
    "core",
    "backends",
    "geometry",
    "worlds",
    "vehicles",
    "sensors",
    "tasks",
    "networks",
    "policies",
    "learners",
)


@functools.cache
def _get_cache_path(last_package: str) -> str:
    """Return a cache directory named by a digest of the source of `_PACKAGES` up to `last_package`.

    Numba alone does not invalidate its cache after an edit to a callee in another file.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for package in _PACKAGES:
        for path in sorted(_SOURCE_DIRECTORY.glob(f"{package}/**/*.py")):
            digest.update(path.read_bytes())
        if package == last_package:
            break
    return str(get_cache_directory() / "kernels" / digest.hexdigest()[:16])


class _RelocatableLocator(UserProvidedCacheLocator):
    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        """Name a directory of jink by its relative path, so that equal installations share their kernels."""
        directory = Path(py_file).parent
        if directory.is_relative_to(_SOURCE_DIRECTORY):
            return ".".join(directory.relative_to(_SOURCE_DIRECTORY.parent).parts)
        return super().get_suitable_cache_subpath(py_file)


class _RelocatableCacheImpl(CompileResultCacheImpl):
    _locator_classes = (_RelocatableLocator, *CompileResultCacheImpl._locator_classes)


class _LockingCache(FunctionCache):
    _impl_class = _RelocatableCacheImpl

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load machine code without importing Numba's implementations, which only a compilation needs."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        """Write under a lock, so that two signatures never share a file. Ignore write errors."""
        import filelock

        with suppress(OSError), filelock.FileLock(Path(self.cache_path, LOCK_NAME)):
            super().save_overload(sig, data)


def enable_disk_cache(dispatcher: Any, function: Any) -> None:
    """Cache the code that `dispatcher` compiles from `function`, if jink's cache directory is writable."""
    configured_directory = numba.config.CACHE_DIR
    package = function.__module__.removeprefix("jink.").partition(".")[0]
    numba.config.CACHE_DIR = _get_cache_path(package)
    with suppress(RuntimeError):  # no directory is writable
        dispatcher._cache = _LockingCache(function)
    numba.config.CACHE_DIR = configured_directory
