import dataclasses
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.export.c.sources import generate_policy_sources
from jink.networks.gru import Gru
from jink.networks.scan_encoder import ScanEncoder
from tests.export.compiled_policy import (
    STRICT_FLAGS,
    CompiledPolicy,
    record_observations,
    run_tool,
    write_sources,
)
from tests.export.discontinuous_steps import assert_each_step_matches
from tests.policies.recorded_cases import CASE_NAMES, load_case

TOLERANCE = 1e-4
SLOW_ROTOR_ACTION = -0.9
SLOW_ROTOR_TOLERANCE = 1e-3
SHIPPED_NAMES = sorted(path.stem for path in (Path(jink.__file__).parent / "policies/shipped").glob("*.npz"))


def assert_compiled_policy_matches_runner(compiled_policy, policy, observation_sequence):
    runner = policy.start(1)
    expected_actions = [runner.act(observation[None]).ravel() for observation in observation_sequence]
    actions = [compiled_policy.compute_action(observation) for observation in observation_sequence]
    assert np.isfinite(actions).all()
    # The fly policy commands the square root of a thrust, which amplifies rounding errors near 0.
    is_ill_conditioned = (policy.task == "fly") & (np.array(expected_actions) < SLOW_ROTOR_ACTION)
    tolerances = np.where(is_ill_conditioned, SLOW_ROTOR_TOLERANCE, TOLERANCE)
    np.testing.assert_array_less(np.abs(np.subtract(actions, expected_actions)), tolerances)


@pytest.mark.parametrize("name", [name for name in SHIPPED_NAMES if name != "fly3d"])
def test_shipped_policy_matches_runner_over_whole_episodes(name, run_command):
    assert run_command("export", name, "--format", "c", "--out", "output")[0] == 0
    compiled_policy = CompiledPolicy("output", ["-O2"])
    for episode_index in range(2):
        observation_sequence = record_observations(name, episode_index)
        assert len(observation_sequence) > 20
        assert_compiled_policy_matches_runner(compiled_policy, jink.load_policy(name), observation_sequence)
        compiled_policy.reset_state()


def test_fly3d_matches_runner_in_each_step_of_whole_episodes(run_command):
    assert run_command("export", "fly3d", "--format", "c", "--out", "output")[0] == 0
    policy = jink.load_policy("fly3d")
    compiled_policy = CompiledPolicy("output", ["-O2"])
    memory = compiled_policy.state.view(np.float32)[: policy.state_spec.size]
    for episode_index in range(2):
        observation_sequence = record_observations("fly3d", episode_index)
        observation_sequence[100, :3] = observation_sequence[104, -3:] = [np.nan, np.inf, -np.inf]
        observation_sequence[108] = np.nan
        steps = [(compiled_policy.compute_action(row), memory.copy()) for row in observation_sequence]
        actions, memories = map(np.array, zip(*steps, strict=True))
        assert_each_step_matches(policy, observation_sequence, memories, actions)
        compiled_policy.reset_state()


@pytest.mark.parametrize("name", CASE_NAMES)
def test_policy_of_each_kind_matches_runner_with_non_finite_observations(name):
    policy, observations = load_case(name)
    observation_sequence = observations[:, 0]
    observation_sequence[3, :3] = [np.nan, np.inf, -np.inf]
    observation_sequence[6, -3:] = [np.nan, np.inf, -np.inf]
    observation_sequence[9] = np.nan
    compiled_policy = CompiledPolicy(write_sources(generate_policy_sources(policy)))
    assert_compiled_policy_matches_runner(compiled_policy, policy, observation_sequence)


def test_recurrent_convolutional_network_matches_runner():
    policy = jink.load_policy("navigate-turtlebot3")
    model = policy.model.replace(gru=Gru(size=16), encoder=ScanEncoder(beams=30), hidden=(32,))
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(0, 0.15, shape).astype(np.float32) for name, shape in model.weight_shapes.items()
    }
    policy = dataclasses.replace(policy, model=model, weights=weights)
    compiled_policy = CompiledPolicy(write_sources(generate_policy_sources(policy)))
    assert_compiled_policy_matches_runner(compiled_policy, policy, record_observations("navigate-turtlebot3"))


def test_code_has_no_mutable_globals_and_calls_only_libm():
    directory = write_sources(generate_policy_sources(jink.load_policy("fly")))
    run_tool("cc", *STRICT_FLAGS, "-fno-stack-protector", "-fno-pic", "-c", "jink_policy.c", cwd=directory)
    symbols = [line.split()[-2:] for line in run_tool("nm", directory / "jink_policy.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert {name for kind, name in symbols if kind == "T"} == {"jink_policy_reset", "jink_policy_step"}
    assert {name for kind, name in symbols if kind == "U" and not name.endswith("f")} == {"memset"}


def test_fast_math_is_refused():
    directory = write_sources(generate_policy_sources(jink.load_policy("braitenberg")))
    with pytest.raises(AssertionError, match="compile it without -ffast-math"):
        CompiledPolicy(directory, ["-ffast-math"])


def test_names_from_custom_task_cannot_inject_code():
    policy, observations = load_case("custom-task")
    names = ["a */ b\n#error ??/", "a b", "a-b", "θ"]
    limits = dict(zip(names, policy.adapter.reading_limits.values(), strict=True))
    adapter = policy.adapter.replace(reading_limits=limits, reading_centers=None)
    policy = dataclasses.replace(policy, task="*/\n#error", adapter=adapter)
    compiled_policy = CompiledPolicy(write_sources(generate_policy_sources(policy)))
    assert_compiled_policy_matches_runner(compiled_policy, policy, observations[:, 0])


def test_export_command_replaces_files_only_with_overwrite(run_command):
    arguments = ("export", "braitenberg", "--format", "c", "--out", ".")
    Path("jink_policy.c").write_text("user data")
    Path("main.c").write_text("user data")
    exit_code, _, stderr = run_command(*arguments)
    assert exit_code == 1
    assert "jink_policy.c exists" in stderr
    assert [path.read_text() for path in Path().iterdir()] == ["user data"] * 2
    assert run_command(*arguments, "--overwrite")[0] == 0
    assert "jink_policy_step" in Path("jink_policy.c").read_text()
    assert Path("main.c").read_text() == "user data"


def test_export_command_chooses_unused_directory(run_command):
    for directory in ("policy-1", "policy-2"):
        assert run_command("export", "braitenberg", "--format", "c")[0] == 0
        assert {path.name for path in Path(directory).iterdir()} == {"jink_policy.c", "jink_policy.h"}


@pytest.mark.parametrize(("out", "message"), [("notes", "needs a directory"), ("notes/c", "cannot create")])
def test_export_command_refuses_file_as_directory(run_command, out, message):
    Path("notes").write_text("user data")
    exit_code, _, stderr = run_command("export", "braitenberg", "--format", "c", "--out", out, "--overwrite")
    assert exit_code == 1
    assert message in stderr
