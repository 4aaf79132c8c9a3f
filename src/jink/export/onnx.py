"""Export to ONNX, by tracing a policy's step function."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from jax.errors import InconclusiveDimensionOperation
from jax2onnx import to_onnx
from jax2onnx.plugins import plugin_system
from onnx import ModelProto, helper

from jink.core.files import open_atomic
from jink.export.tracing import TraceableStep, make_traceable_step
from jink.interop.onnx_policy import make_onnx_metadata
from jink.policies.policy import Policy

_OPSET = 21


def export_onnx(policy: Policy, path: Path) -> None:
    """Write one step of one vehicle, from `readings` and `memory` to `actions` and `next_memory`.

    The model declares a batch of one, so that a runtime folds every shape to a constant. Where the converter
    allows it, the operators accept any batch size, which makes an evaluation of the file many times faster.

    Args:
        policy: The policy to export.
        path: The file to write.

    Raises:
        JinkError: If the file cannot be written.
    """
    step = make_traceable_step(policy)
    try:
        model = _convert_step(step, "batch")
        accepts_batches = True
    except InconclusiveDimensionOperation, TypeError:  # from `%` and `len`, which need a known batch size
        model = _convert_step(step, 1)
        accepts_batches = False
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    helper.set_model_props(model, make_onnx_metadata(policy, accepts_batches))
    with open_atomic(path) as file:
        file.write(model.SerializeToString())


@contextmanager
def _limit_to_jax_plugins() -> Iterator[None]:
    """Load only the converters of JAX's own operations, which are all that a policy uses.

    Importing the others, for Flax, Equinox and example models, takes most of an export's time. This uses
    private names of jax2onnx, which is why `pyproject.toml` has an upper bound on its version.
    """
    plugin_system._import_tree(Path(plugin_system.__file__).with_name("jax"), "jax2onnx.plugins.jax")
    with patch.object(plugin_system, "_already_imported_plugins", True):
        yield


def _convert_step(step: TraceableStep, batch_size: int | str) -> ModelProto:
    """Trace `step` with a fixed `batch_size`, or with a symbolic one of that name."""
    with _limit_to_jax_plugins():
        return to_onnx(
            step.function,
            [(batch_size, *array.shape[1:]) for array in step.inputs.values()],
            model_name="jink",
            opset=_OPSET,
            input_names=list(step.inputs),
            output_names=step.output_names,
        )
