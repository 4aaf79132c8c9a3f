"""Resolves every kind of policy that a user can name in a command or a call."""

import os
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from jink.core.errors import JinkError
from jink.core.files import PathLike, expand_path
from jink.core.user_code import import_user_module
from jink.interop.onnx_policy import read_onnx_policy
from jink.interop.wrapped_policy import PolicyFunction, UnboundPolicy, make_unbound_policy
from jink.policies import loading as native_loading
from jink.policies.policy import Policy
from jink.policies.serialization import read_policy
from jink.tasks import resolve_task_name

type PolicySource = Policy | PathLike | PolicyFunction

_IMPORT_PATH = re.compile(r"[\w./-]+:[^\W\d]\w*(\.\w+)*")


def load_policy(source: PolicySource, task: str | None = None, **settings: Any) -> Policy:
    """Load a policy.

    Args:
        source: A run directory, a policy file, an ONNX file, the name of a shipped policy or a baseline, a
            policy, a function, or `"module:name"`, which imports a policy or a function.
        task: The task of a function, or of an ONNX model that jink did not export.
        settings: The task settings of a source that does not store its own.

    Returns:
        The policy.

    Raises:
        JinkError: If `source` is unknown, ambiguous or invalid, or does not fit `task` and `settings`.
    """
    policy = open_policy(source)
    task_name = select_task_name(policy, task)
    if isinstance(policy, UnboundPolicy):
        return policy.bind_to_settings(task_name, settings)
    if settings:
        raise JinkError(
            f"{policy.name} stores its own settings; pass {', '.join(settings)} to evaluate or replay instead"
        )
    return policy


def bind_policy(
    policy: Policy | UnboundPolicy, task_name: str | None, overrides: Mapping[str, Any]
) -> Policy:
    """Give an unbound `policy` the task on which it is about to run, and return any other `policy` as it is.

    With a `vehicle` in `overrides`, a policy of `drive` is bound to the default simple car, from which it is
    transferred like any other.

    Raises:
        JinkError: If the task is unknown, or the policy does not fit it.
    """
    task_name = select_task_name(policy, task_name)
    if isinstance(policy, Policy):
        return policy
    is_transferred = resolve_task_name(task_name, overrides) != task_name
    return policy.bind_to_settings(task_name, {} if is_transferred else overrides)


def select_task_name(policy: Policy | UnboundPolicy, requested_name: str | None) -> str:
    """Return the task that `policy` or the user states, or raise JinkError if neither does or they differ."""
    task_name = policy.task or requested_name
    if task_name is None:
        raise JinkError(
            f"{policy.name} does not state its task: give one, such as --task drive (task='drive' in Python)"
        )
    if requested_name not in (None, task_name):
        raise JinkError(f"{policy.name} is a policy for {task_name}, not for {requested_name}")
    return task_name


def is_import_path(source: object) -> bool:
    """Return whether `source` is a string of the form `module:name`, and not the path of an existing file."""
    return isinstance(source, str) and bool(_IMPORT_PATH.fullmatch(source)) and not os.path.lexists(source)


def open_policy(source: PolicySource) -> Policy | UnboundPolicy:
    """Resolve `source`. It may import a module, so `source` must not have been read from a file."""
    if isinstance(source, Policy):
        return source
    if isinstance(source, str) and is_import_path(source):
        return _import_policy(source)
    if isinstance(source, str | os.PathLike):
        path = expand_path(source)
        is_onnx_file = _has_onnx_suffix(path) and not path.is_dir()
        return (
            read_onnx_policy(path, os.fspath(source)) if is_onnx_file else native_loading.load_policy(source)
        )
    if callable(source):
        return make_unbound_policy(source)
    raise JinkError(f"a policy must be a name, a path, a Policy or a function; got {source!r:.60}")


def read_policy_file(path: Path, name: str) -> Policy | UnboundPolicy:
    """Read an ONNX file or a policy file, and call the policy `name`. This never imports a user's module."""
    return read_onnx_policy(path, name) if _has_onnx_suffix(path) else read_policy(path, name)


def _has_onnx_suffix(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _import_policy(import_path: str) -> Policy | UnboundPolicy:
    module_name, _, attribute_path = import_path.partition(":")
    module = import_user_module(module_name)
    try:
        value = reduce(getattr, attribute_path.split("."), module)
    except AttributeError:
        raise JinkError(f"the module {module_name} does not define {attribute_path}") from None
    if isinstance(value, Policy):
        return value
    if not callable(value):
        raise JinkError(f"{import_path} must be a function or a policy; got {type(value).__name__}")
    return make_unbound_policy(value, import_path)
