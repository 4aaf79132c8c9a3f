import json
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.policies.loading import SHIPPED

onnx = pytest.importorskip("onnx")
export_onnx = pytest.importorskip("jink.export.onnx").export_onnx
helper = onnx.helper

FORMATS = Path(__file__).parents[1] / "formats"
MODEL_PATH = Path("model.onnx")
WEIGHTS = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
OBSERVATIONS = np.random.default_rng(1).uniform(0, 10, (50, 20)).astype(np.float32)


def make_linear_model(input_shape=("batch", 20), weights=WEIGHTS):
    """Return a model with the outputs `scores`, which is observations @ `weights`, and `value`."""
    element_type = helper.np_dtype_to_tensor_dtype(weights.dtype)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["scores"]), helper.make_node("ReduceSum", ["x"], ["value"])],
        "linear",
        [helper.make_tensor_value_info("x", element_type, input_shape)],
        [helper.make_tensor_value_info(name, element_type, None) for name in ("scores", "value")],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def save_model(model, metadata=None):
    if metadata:
        helper.set_model_props(model, {"jink": metadata})
    MODEL_PATH.write_bytes(model.SerializeToString())
    return MODEL_PATH


@pytest.mark.parametrize(
    ("name", "episode_count", "settings"),
    [
        ("drive", 24, {"episode_s": 10}),
        ("navigate-turtlebot3", 8, {}),
        ("double-flip", 16, {}),
        ("fly", 4, {}),
        *(pytest.param(name, 1_000, {}, marks=pytest.mark.long) for name in SHIPPED),
    ],
)
def test_export_evaluates_within_the_interval_of_the_policy(name, episode_count, settings):
    export_onnx(jink.load_policy(name), MODEL_PATH)
    assert json.loads(onnx.load(MODEL_PATH).metadata_props[0].value)["accepts_batches"]
    evaluation = jink.evaluate(MODEL_PATH, episode_count, **settings)
    expected = jink.evaluate(name, episode_count, **settings)
    assert evaluation.task == expected.task
    for metric in expected.applicable_metrics:
        estimate = expected[metric.key]
        value = evaluation[metric.key].value
        is_equal = value == pytest.approx(
            estimate.value, rel=1e-4, nan_ok=True
        )  # few episodes give no interval
        assert is_equal or estimate.low <= value <= estimate.high


@pytest.mark.parametrize(
    ("path", "settings"),
    [
        ("1/drive.onnx", {}),
        ("1/drive-turtlebot3.onnx", {"vehicle": "turtlebot3"}),
        ("2/drive-turtlebot3.onnx", {}),
    ],
)
def test_stored_export_reproduces_the_actions_of_its_policy(path, settings):
    policy = jink.load_policy(FORMATS / path, **settings)
    expected_runner = jink.load_policy((FORMATS / "1/policies" / Path(path).name).with_suffix(".npz")).start(
        3
    )
    runner = policy.start(3)
    for observations in np.random.default_rng(0).uniform(0.2, 3, (10, 3, policy.observation_spec.size)):
        observations[0, 5] = np.nan
        np.testing.assert_allclose(runner.act(observations), expected_runner.act(observations), atol=1e-4)


def test_export_of_format_1_takes_its_settings_from_the_command(run_command, caplog):
    arguments = ("eval", FORMATS / "1/drive-turtlebot3.onnx", "--episodes=2", "--episode-s=2")
    assert "takes observations of 362 values, and roam gives 1082" in run_command(*arguments)[2]
    assert "has dt_s = 0.2, and roam has" in run_command(*arguments, "--beams=360")[2]
    assert run_command(*arguments, "--vehicle=turtlebot3")[0] == 0
    jink.load_policy(FORMATS / "1/drive.onnx")
    assert "the defaults of drive are assumed" in caplog.text


@pytest.mark.parametrize("input_shape", [("batch", 20), (1, 20), (20,), ("batch", "size")])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_plain_model_selects_the_action_with_the_highest_score(input_shape, dtype):
    policy = jink.load_policy(save_model(make_linear_model(input_shape, WEIGHTS.astype(dtype))), "drive")
    np.testing.assert_array_equal(policy.start(50).act(OBSERVATIONS), (OBSERVATIONS @ WEIGHTS).argmax(axis=1))


def test_plain_model_is_evaluated_like_the_same_function():
    weights = WEIGHTS[:14, [0, 1, 2, 2]] / 50
    evaluation = jink.evaluate(save_model(make_linear_model((1, 14), weights)), 8, task="hover")
    expected = jink.evaluate(lambda observations: observations @ weights, 8, task="hover")
    np.testing.assert_array_equal(evaluation.outcomes["seconds"], expected.outcomes["seconds"])


def test_nan_score_is_refused():
    weights = WEIGHTS.copy()
    weights[0, 1] = np.nan
    with pytest.raises(jink.JinkError, match=r"model\.onnx returned the action nan"):
        jink.evaluate(save_model(make_linear_model(weights=weights)), 2, task="drive")


@pytest.mark.parametrize("location", ["initializer", "attribute", "subgraph", "function"])
def test_external_data_is_refused(location):
    Path("weights.bin").write_bytes(WEIGHTS.tobytes())
    model = make_linear_model()
    tensor = model.graph.initializer.pop()
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    constant = helper.make_node("Constant", [], ["w"], value=tensor)
    match location:
        case "initializer":
            model.graph.initializer.append(tensor)
        case "attribute":
            model.graph.node.insert(0, constant)
        case "subgraph":
            branch = helper.make_graph([constant], "branch", [], [helper.make_empty_tensor_value_info("w")])
            model.graph.node.insert(0, helper.make_node("If", ["x"], ["w"], then_branch=branch))
        case "function":
            model.functions.append(helper.make_function("local", "Weights", [], ["w"], [constant], []))
    with pytest.raises(jink.JinkError, match="stores the tensor 'w' in another file"):
        jink.load_policy(save_model(model), "drive")


@pytest.mark.parametrize(
    ("input_shape", "metadata", "message"),
    [
        ((8, 20), None, r"has the shape \[8, 20\]; expected"),
        ((1, 1, 20), None, r"has the shape \[1, 1, 20\]; expected"),
        ((1, 21), None, "ONNX Runtime cannot load"),
        ((1, 20), "[", "its metadata is not a JSON object"),
        ((1, 20), '{"format": 3}', "format 3.*upgrade jink"),
        ((1, 20), '{"format": 1, "task": "drive"}', "is damaged: dt_s is missing"),
        ((1, 20), '{"format": 1, "task": "os:abort", "dt_s": 1, "readings": ""}', "unknown task 'os:abort'"),
    ],
)
def test_invalid_model_is_refused(input_shape, metadata, message):
    with pytest.raises(jink.JinkError, match=message):
        jink.load_policy(save_model(make_linear_model(input_shape), metadata), "drive")


def test_damaged_file_raises_only_jink_errors():
    content = (FORMATS / "2/drive-turtlebot3.onnx").read_bytes()
    for damaged_content in [b"", b"text\n", content[:1_000], content[:-100], SHIPPED["drive"].read_bytes()]:
        MODEL_PATH.write_bytes(damaged_content)
        with pytest.raises(jink.JinkError, match="damaged or is not an ONNX model"):
            jink.load_policy(MODEL_PATH)


def test_wrapped_function_cannot_be_exported():
    with pytest.raises(jink.JinkError, match="cannot be exported"):
        export_onnx(jink.wrap_policy(np.sign, "drive"), MODEL_PATH)
