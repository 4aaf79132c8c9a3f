"""Resolves the name or path of a policy."""

import os
from pathlib import Path

from jink.core.errors import JinkError, UnknownNameError
from jink.core.files import POLICY_NAME, PathLike, expand_path
from jink.policies.baselines import BASELINES
from jink.policies.policy import Policy
from jink.policies.serialization import read_policy

type PolicySource = Policy | PathLike

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "shipped").rglob("*.npz"))}


def load_policy(source: PolicySource) -> Policy:
    """Load a policy.

    Args:
        source: A run directory, a policy file, the name of a shipped policy or a baseline, or a policy.

    Returns:
        The policy.

    Raises:
        JinkError: If `source` is an unknown or ambiguous name, or is not a valid policy file.
    """
    if isinstance(source, Policy):
        return source
    name = os.fspath(source)
    path = expand_path(source)
    file_path = path / POLICY_NAME if path.is_dir() else path
    if isinstance(source, str) and name in SHIPPED | BASELINES:
        if file_path.is_file():
            raise JinkError(
                f"{name!r} is both a built-in policy and a path in the working directory: "
                f"write ./{name} for the path"
            )
        return BASELINES.get(name) or read_policy(SHIPPED[name], name)
    if not path.exists() and name == path.stem:
        raise UnknownNameError("policy", name, [*SHIPPED, *BASELINES])
    return read_policy(file_path, name)
