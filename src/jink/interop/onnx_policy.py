"""Makes a policy of an ONNX model: an export of jink, or any model from observations to actions."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jink.core.arrays import Floats
from jink.core.config import Positive, Settings
from jink.core.errors import JinkError, import_extra
from jink.core.files import MAX_ARCHIVE_BYTES, check_version
from jink.interop.wrapped_policy import SensorRequirements, UnboundPolicy, WrappedPolicy
from jink.policies.policy import Policy
from jink.tasks import get_task_class
from jink.tasks.task import Task

if TYPE_CHECKING:
    from jink.interop.onnx_model import OnnxModel

FORMAT_VERSION = 2
_METADATA_KEY = "jink"


class _Metadata(Settings):
    """The description of an exported policy. Format 1 has only `task`, `dt_s` and `readings`."""

    task: str
    dt_s: Positive
    readings: str
    task_settings: dict[str, Any] | None = None
    sensors: SensorRequirements | None = None
    accepts_batches: bool = False
    """Whether the operators accept any batch size, although the model declares a batch of one."""


def make_onnx_metadata(policy: Policy, accepts_batches: bool) -> dict[str, str]:
    """Return the model properties with which an export of `policy` can be loaded as a policy."""
    sensors = None
    if downsampler := policy.downsampler:
        sensors = SensorRequirements(
            fov_deg=downsampler.fov_deg, range_m=downsampler.max_range_m, needs_odometry=policy.needs_odometry
        )
    metadata = _Metadata(
        task=policy.task,
        dt_s=policy.dt,
        readings=str(policy.observation_spec),
        task_settings=dict(policy.task_settings),
        sensors=sensors,
        accepts_batches=accepts_batches,
    )
    return {_METADATA_KEY: json.dumps({"format": FORMAT_VERSION} | metadata.to_dict())}


def read_model_bytes(path: Path) -> bytes:
    """Return the content of the file at `path`.

    Raises:
        JinkError: If the file is unreadable or larger than `MAX_ARCHIVE_BYTES`.
    """
    try:
        if path.stat().st_size > MAX_ARCHIVE_BYTES:
            raise JinkError(f"{path} is over the limit of {MAX_ARCHIVE_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise JinkError(f"cannot read {path}: {error.strerror}") from error


def read_onnx_policy(path: Path, name: str) -> WrappedPolicy | UnboundPolicy:
    """Read and validate an ONNX file. No other file is read.

    Args:
        path: The path of the file.
        name: The name to give the policy.

    Returns:
        The policy, which is unbound unless the file stores the settings of its task.

    Raises:
        JinkError: If the file is unreadable or invalid, or ONNX Runtime is not installed.
    """
    content = read_model_bytes(path)
    onnx_model = import_extra("jink.interop.onnx_model", "onnx")
    proto = onnx_model.parse_model(content, name)
    metadata = _parse_metadata({entry.key: entry.value for entry in proto.metadata_props}, name)
    if metadata and metadata.accepts_batches:
        onnx_model.make_batch_axis_dynamic(proto)
    model = onnx_model.OnnxModel(proto, name)
    if metadata is None or metadata.task_settings is None:
        task_name = metadata.task if metadata else None
        return UnboundPolicy(name, task_name, partial(_bind_task, name, model, metadata))
    return WrappedPolicy(
        name,
        metadata.task,
        metadata.task_settings,
        partial(_run_model, model, None),
        model.initial_state,
        accepts_nan=True,
        sensor_requirements=metadata.sensors,
    )


def _parse_metadata(properties: dict[str, str], name: str) -> _Metadata | None:
    if _METADATA_KEY not in properties:
        return None
    try:
        values = json.loads(properties[_METADATA_KEY])
        version = values.pop("format")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise JinkError(f"{name} is damaged: its metadata is not a JSON object with a format") from error
    check_version(Path(name), "model", version, FORMAT_VERSION)
    try:
        metadata = _Metadata.parse(values)
    except JinkError as error:
        raise JinkError(f"{name} is damaged: {error}") from None
    get_task_class(metadata.task)
    if metadata.task_settings is not None and metadata.task_settings.get("dt_s") != metadata.dt_s:
        raise JinkError(f"{name} is damaged: its task_settings lack dt_s = {metadata.dt_s:g}")
    return metadata


def _bind_task(name: str, model: OnnxModel, metadata: _Metadata | None, task: Task) -> WrappedPolicy:
    spec = task.observation_spec
    remedy = "give the vehicle and the sensor settings that it was trained with"
    if model.observation_size not in (None, spec.size):
        raise JinkError(
            f"{name} takes observations of {model.observation_size} values, "
            f"and {task.name} gives {spec.size}, which are {spec}: {remedy}"
        )
    if metadata and not np.isclose(metadata.dt_s, task.dt_s):
        raise JinkError(f"{name} has dt_s = {metadata.dt_s:g}, and {task.name} has {task.dt_s:g}: {remedy}")
    function = partial(_run_model, model, task.discrete_action_count)
    return WrappedPolicy(name, task.name, task.to_dict(), function, model.initial_state, bool(metadata))


def _run_model(model: OnnxModel, action_count: int | None, *inputs: Floats) -> Any:
    """Run `model`. If it gives a score for each of `action_count` discrete actions, select the highest."""
    actions, *next_state = model.run_inference(*inputs)
    if np.shape(actions)[1:] == (action_count,):
        actions = np.where(np.isnan(actions).any(axis=1), np.nan, actions.argmax(axis=1))
    return (actions, *next_state) if next_state else actions
