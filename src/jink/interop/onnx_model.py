"""Runs an untrusted ONNX model on batches of observations, with ONNX Runtime."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, helper

from jink.core.arrays import Array, Floats
from jink.core.errors import JinkError

_STATE_INPUT = "memory"
_STATE_OUTPUT = "next_memory"
_ACTION_OUTPUTS = ("actions", "action")
_INPUT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_MAX_STATE_SIZE = 2**16
_FATAL_LOG_SEVERITY = 4  # every lesser error is also raised


def parse_model(content: bytes, name: str) -> onnx.ModelProto:
    """Parse the serialized model `content`, which error messages call `name`.

    Raises:
        JinkError: If the model is damaged, or refers to another file.
    """
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        raise JinkError(f"{name} is damaged or is not an ONNX model") from error
    if not model.graph.output:
        raise JinkError(f"{name} is damaged or is not an ONNX model: it has no outputs")
    for tensor in _iter_tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
            raise JinkError(
                f"{name} stores the tensor {tensor.name!r:.60} in another file, which jink does not load: "
                "export a single file, as with external_data=False in torch.onnx.export"
            )
    return model


def make_batch_axis_dynamic(model: onnx.ModelProto) -> None:
    """Remove the declared batch size of a `model` whose operators accept any."""
    for value in (*model.graph.input, *model.graph.output):
        for axis in value.type.tensor_type.shape.dim[:1]:
            axis.dim_param = "batch"


class OnnxModel:
    """A model that maps one input, and optionally `memory`, to actions and optionally `next_memory`.

    Args:
        model: The result of `parse_model`, which is modified.
        name: The name of the model in error messages.

    Raises:
        JinkError: If the model has other inputs, or ONNX Runtime cannot load it.
    """

    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        self._name = name
        inputs, outputs = self._select_inputs_and_outputs(model.graph)
        shapes = [_get_shape(value) for value in inputs]
        if shapes[0][:-1] not in [(), (1,), (None,)] or not shapes[0]:
            raise JinkError(
                f"the input {inputs[0].name} of {name} has the shape {list(shapes[0])}; "
                "expected [d], [1, d], or [batch, d] with a dynamic batch size"
            )
        self.observation_size = shapes[0][-1]
        """The number of values in an observation, or None if it is dynamic."""
        self._batch_axis_count = len(shapes[0]) - 1
        self.initial_state = self._make_initial_state(shapes[1]) if len(inputs) > 1 else None
        self._input_dtypes = [
            helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type) for value in inputs
        ]
        self._is_batched = shapes[0][:-1] == (None,)
        if not self._is_batched:
            inputs, outputs = _map_over_batch(model, inputs, outputs)
        self._input_names = [value.name for value in inputs]
        self._output_names = [value.name for value in outputs]
        self._session = self._create_session(model)

    def run_inference(self, *inputs: Floats) -> list[Array]:
        """Return the actions and any next state, for a batch of observations and any state."""
        has_unit_axis = not self._is_batched and self._batch_axis_count
        feed = {
            name: (array[:, None] if has_unit_axis else array).astype(dtype, copy=False)
            for name, array, dtype in zip(self._input_names, inputs, self._input_dtypes, strict=True)
        }
        try:
            outputs = self._session.run(self._output_names, feed)
        except Exception as error:  # ONNX Runtime's errors have no other common base class
            raise JinkError(f"{self._name} failed in ONNX Runtime: {error!s:.300}") from error
        if has_unit_axis:
            return [array[:, 0] if array.shape[1:2] == (1,) else array for array in outputs]
        return outputs

    def _select_inputs_and_outputs(self, graph: onnx.GraphProto) -> tuple[list[Any], list[Any]]:
        """Return the observation input and the action output, each followed by the state if there is one."""
        weight_names = {tensor.name for tensor in graph.initializer}  # older models list weights as inputs
        inputs = {value.name: value for value in graph.input if value.name not in weight_names}
        outputs = {value.name: value for value in graph.output}
        has_state = _STATE_INPUT in inputs and _STATE_OUTPUT in outputs
        state_inputs = [inputs.pop(_STATE_INPUT)] if has_state else []
        state_outputs = [outputs.pop(_STATE_OUTPUT)] if has_state else []
        if len(inputs) != 1 or not outputs:
            raise JinkError(
                f"{self._name} has the inputs {list(inputs)!s:.100} and the outputs {list(outputs)!s:.100}; "
                f"expected observations and actions, and optionally {_STATE_INPUT} and {_STATE_OUTPUT}"
            )
        selected_inputs = [*inputs.values(), *state_inputs]
        for value in selected_inputs:
            if value.type.tensor_type.elem_type not in _INPUT_TYPES:
                raise JinkError(f"the input {value.name} of {self._name} must be a floating-point tensor")
        action_name = next(name for name in [*_ACTION_OUTPUTS, *outputs] if name in outputs)
        return selected_inputs, [outputs[action_name], *state_outputs]

    def _make_initial_state(self, input_shape: tuple[Any, ...]) -> Floats:
        shape = input_shape[self._batch_axis_count :]
        if None in shape or math.prod(shape) > _MAX_STATE_SIZE:
            raise JinkError(
                f"the input {_STATE_INPUT} of {self._name} has the shape {list(input_shape)}; "
                f"expected a fixed size of at most {_MAX_STATE_SIZE:,} values for each vehicle"
            )
        return np.zeros(shape, np.float32)

    def _create_session(self, model: onnx.ModelProto) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # an evaluation runs its batches on its own threads
        options.log_severity_level = _FATAL_LOG_SEVERITY
        try:
            return onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise JinkError(f"ONNX Runtime cannot load {self._name}: {error!s:.300}") from error


def _get_shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    """Return the declared shape of `value`, with None for a dynamic dimension."""
    return tuple(axis.dim_value if axis.dim_value > 0 else None for axis in value.type.tensor_type.shape.dim)


def _iter_tensors(message: Message) -> Iterator[TensorProto]:
    """Yield every tensor in `message`, including those in attributes, subgraphs and functions."""
    if isinstance(message, TensorProto):
        yield message
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _iter_tensors(child)


def _map_over_batch(
    model: onnx.ModelProto, inputs: list[Any], outputs: list[Any]
) -> tuple[list[Any], list[Any]]:
    """Make the graph of `model` the body of a Scan, so that a batch takes one call without the GIL.

    Args:
        model: A model for one vehicle, which is modified.
        inputs: The graph's inputs.
        outputs: The graph's outputs to keep.

    Returns:
        The new inputs and outputs, each with an additional leading axis.
    """

    def add_batch_axis(value: onnx.ValueInfoProto, role: str) -> onnx.ValueInfoProto:
        element_type = value.type.tensor_type.elem_type
        return helper.make_tensor_value_info(f"batched {role} {value.name}", element_type, None)

    batched_inputs = [add_batch_axis(value, "input") for value in inputs]
    batched_outputs = [add_batch_axis(value, "output") for value in outputs]
    graph = model.graph
    body = helper.make_graph(
        graph.node, "step", inputs, outputs, graph.initializer, sparse_initializer=graph.sparse_initializer
    )
    scan = helper.make_node(
        "Scan",
        [value.name for value in batched_inputs],
        [value.name for value in batched_outputs],
        body=body,
        num_scan_inputs=len(inputs),
    )
    graph.CopyFrom(helper.make_graph([scan], "batch", batched_inputs, batched_outputs))
    return batched_inputs, batched_outputs
