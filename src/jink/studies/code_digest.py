"""Digests of the code on which a trial's result depends."""

import ast
import functools
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from jink.core.errors import JinkError
from jink.tasks.task import Task

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_LIBRARY_DIRECTORIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
_NUMERICAL_LIBRARIES = ("numpy", "scipy", "numba", "jax", "jaxlib", "optax", "shapely")
_NUMERICAL_PACKAGES = (
    "core", "backends", "geometry", "worlds", "vehicles", "routes", "sensors",
    "tasks", "networks", "policies", "learners", "interop", "evaluation", "training",
)  # fmt: skip
_DIGEST_LENGTH = 16


def compute_code_digest(task_type: type[Task], reward_module: str | None = None) -> str:
    """Hash jink's numerical code, its libraries' versions, and the source of a custom task or reward.

    Args:
        task_type: The class of the trial's task.
        reward_module: The name of the module that registers the trial's reward function, if any.

    Returns:
        A hexadecimal digest that does not depend on the file paths.

    Raises:
        JinkError: If a custom task or reward has no source file.
    """
    digest = hashlib.sha256(_hash_package())
    sources = _find_sources(task_type.__module__, f"task {task_type.name}")
    if reward_module:
        sources |= _find_sources(reward_module, "the reward function")
    for file_digest in sorted(map(_hash_source, sources)):
        digest.update(file_digest)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _hash_source(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest()


@functools.cache
def _hash_package() -> bytes:
    digest = hashlib.sha256(" ".join(map(version, _NUMERICAL_LIBRARIES)).encode())
    for pattern in [*(f"{package}/**/*.py" for package in _NUMERICAL_PACKAGES), "studies/trial.py"]:
        for path in sorted(_PACKAGE_DIRECTORY.glob(pattern)):
            digest.update(_hash_source(path))
    return digest.digest()


def _find_sources(module_name: str, subject: str) -> set[Path]:
    """Return the source paths of a user's module, which defines `subject`, and of its non-library imports."""
    module = sys.modules.get(module_name)
    if module is None or not getattr(module, "__file__", None):
        raise JinkError(f"{subject} has no source file, so workers cannot import it: define it in a module")
    module_path = Path(inspect.getfile(module))
    if module_path.is_relative_to(_PACKAGE_DIRECTORY):
        return set()
    sources = {module_path}
    pending_modules = [(module_path, module.__package__)]
    while pending_modules:
        for name in _iter_imports(*pending_modules.pop()):
            try:
                spec = importlib.util.find_spec(name)
            except ImportError, ValueError:  # `name` is an attribute, or an optional module that is absent
                continue
            if spec and spec.origin and spec.origin.endswith(".py"):
                path = Path(spec.origin)
                is_same_package = name.partition(".")[0] == module_name.partition(".")[0]
                is_library = any(map(path.is_relative_to, [_PACKAGE_DIRECTORY, *_LIBRARY_DIRECTORIES]))
                if path not in sources and (is_same_package or not is_library):
                    sources.add(path)
                    pending_modules.append((path, spec.parent))
    return sources


def _iter_imports(path: Path, package: str | None) -> Iterator[str]:
    """Yield the absolute names that the import statements in `path`, a module of `package`, refer to."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)
