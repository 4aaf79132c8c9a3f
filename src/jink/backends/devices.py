"""Initializes JAX, and selects the device that it computes on."""

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any, Literal

import jax

from jink.core.errors import JinkError
from jink.core.files import get_cache_directory

Device = Literal["cpu", "gpu"]

# Networks this small gain little from more XLA threads, and the way that XLA splits a sum among them
# changes its rounding, so a seed would give different policies on different hosts.
_DEFAULT_ENVIRONMENT = {"PJRT_NPROC": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@functools.cache
def _initialize_jax() -> None:
    """Enable JAX's disk cache, give XLA one thread, and allocate GPU memory only as it is needed."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory() / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    unset_variables = {name: value for name, value in _DEFAULT_ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(unset_variables)
    jax.devices()
    for name in unset_variables:
        del os.environ[name]


def has_gpu() -> bool:
    """Return whether JAX can compute on a GPU."""
    _initialize_jax()
    return jax.default_backend() == "gpu"


def find_device(device: Device) -> Any:
    """Return the first JAX device of the type `device`.

    Raises:
        JinkError: If `device` is "gpu" and JAX finds none.
    """
    if not has_gpu() and device == "gpu":
        raise JinkError("JAX finds no GPU: in your clone of jink, run pip install -e '.[cuda]'")
    return jax.devices(device)[0]


def compile_jax(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Apply `jax.jit` with `options`. The first call clears the disk cache if a cache entry is truncated."""
    jitted = jax.jit(function, **options)
    is_first_call = True

    def call_jitted(*arguments: Any) -> Any:
        nonlocal is_first_call
        if is_first_call:
            is_first_call = False
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
                warnings.filterwarnings("error", "Error reading persistent compilation cache")
                try:
                    return jitted(*arguments)
                except UserWarning:
                    for entry in get_cache_directory().glob("jax/*"):
                        entry.unlink(missing_ok=True)
        return jitted(*arguments)

    return call_jitted
