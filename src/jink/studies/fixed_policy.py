"""The policy of an arm that is evaluated without training: a baseline, a file, or a user's function.

A study file can name only built-in policies and files of weights. Code comes only from the caller of `study`.
"""

import functools
import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jink.core.errors import JinkError, UnknownNameError, get_choice
from jink.core.files import POLICY_NAME, expand_path
from jink.interop.loading import PolicySource, is_import_path, open_policy, read_policy_file, select_task_name
from jink.interop.onnx_policy import read_model_bytes
from jink.interop.wrapped_policy import UnboundPolicy
from jink.policies.baselines import BASELINES
from jink.policies.loading import SHIPPED
from jink.policies.policy import Policy
from jink.tasks.task import Task

FIXED_POLICY_KEYS = ("baseline", "policy")
"""The keys of an arm that select a policy in place of training."""


@dataclass(frozen=True)
class FixedPolicy:
    """A reference from which a worker can load a policy. With only `name`, it refers to a baseline."""

    name: str
    file: tuple[str, bytes] | None = field(default=None, repr=False)
    """The suffix and the content of a policy file or an ONNX file."""
    import_path: str | None = None
    """The `module:name` that the user gave."""
    instance: Policy | UnboundPolicy | None = None
    """An object of the calling process. It is never pickled, so its trials run in that process."""

    @property
    def is_cacheable(self) -> bool:
        """Whether `key` determines the actions. A user's code may read anything, such as its weights."""
        return self.import_path is None and self.instance is None

    @functools.cached_property
    def key(self) -> str:
        """`name`, with what distinguishes the policy from others of that name."""
        if self.instance is not None:
            return f"{self.name} {id(self.instance)}"
        return f"{self.name} {hashlib.sha256(self.file[1]).hexdigest()}" if self.file else self.name

    def check_tasks(self, tasks: Iterable[Task]) -> None:
        """Raise JinkError if the policy does not fit one of `tasks`."""
        for task in tasks:
            self.load_for_task(task)

    def load_for_task(self, task: Task) -> Policy:
        """Return the policy, configured for `task`.

        Raises:
            JinkError: If the policy cannot be loaded, or does not fit `task`.
        """
        if self.instance is not None:
            policy = self.instance
        elif self.import_path:
            policy = open_policy(self.import_path)
        elif self.file:
            policy = _open_file(self.name, *self.file)
        else:
            policy = BASELINES[self.name]
        select_task_name(policy, task.name)
        if isinstance(policy, UnboundPolicy):
            return policy.bind(task)
        return policy.with_task_config(task.to_dict(), task.compatibility_keys)


def make_fixed_policy(source: PolicySource) -> FixedPolicy:
    """Load a `source` that the caller of `study` gave, and raise JinkError if it is invalid."""
    policy = open_policy(source)
    if isinstance(source, str) and is_import_path(source):
        return FixedPolicy(source, import_path=source)
    if isinstance(source, str | os.PathLike):
        return _make_stored_policy(os.fspath(source), Path())
    return FixedPolicy(policy.name, instance=policy)


def find_fixed_policy(values: Mapping[str, Any], task: Task, study_directory: Path) -> FixedPolicy | None:
    """Return the policy that an arm of a study file selects, or None if the arm is trained.

    Args:
        values: The arm's settings.
        task: The arm's task.
        study_directory: The directory to which paths are relative.

    Raises:
        JinkError: If the policy is unknown or invalid, or is a `module:name`.
    """
    if "baseline" in values:
        if "policy" in values:
            raise JinkError("baseline and policy both select the arm's policy: remove one")
        candidates = {name: name for name, policy in BASELINES.items() if policy.task == task.name}
        return FixedPolicy(get_choice(f"{task.name} baseline", values["baseline"], candidates))
    if "policy" not in values:
        return None
    if not isinstance(values["policy"], str):
        raise JinkError(f"policy must be a name or a path; got {values['policy']!r:.60}")
    return _make_stored_policy(values["policy"], study_directory)


def _make_stored_policy(source: str, directory: Path) -> FixedPolicy:
    if source in BASELINES:
        return FixedPolicy(source)
    path = SHIPPED.get(source, directory / expand_path(source))
    if not path.exists() and is_import_path(source):
        raise JinkError(
            f"a study file cannot import code: remove this arm, and run the study with --policy {source:.100}"
        )
    if not path.exists() and source == Path(source).stem:
        raise UnknownNameError("policy", source, [*SHIPPED, *BASELINES])
    file_path = path / POLICY_NAME if path.is_dir() else path
    read_policy_file(file_path, source)  # validates the file under the user's path
    return FixedPolicy(source, file=(file_path.suffix, read_model_bytes(file_path)))


@functools.lru_cache(maxsize=8)
def _open_file(name: str, suffix: str, content: bytes) -> Policy | UnboundPolicy:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"policy{suffix}")
        path.write_bytes(content)
        return read_policy_file(path, name)
