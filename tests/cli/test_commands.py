"""The output, exit codes and error messages of the commands."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jink.bench import run_benchmarks
from jink.bench.samples import write_mesh_world
from jink.bench.timing import SHIPPED_POLICY_BY_TASK
from jink.tasks import TASKS, get_task_class
from jink.worlds.registry import find_source


def test_help_imports_no_numerical_library():
    program = "import sys; from jink.cli import main; main(['--help']); print(*sys.modules)"
    output_words = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "replay" in output_words
    assert not {"jax", "numba", "matplotlib", "scipy", "pydantic"} & set(output_words)


def test_train_shows_progress_the_baselines_and_the_run_directory(run_command, quick_settings):
    options = [
        f"--{name.replace('_', '-')}={value}" for name, value in (quick_settings | {"steps": "1.5e6"}).items()
    ]
    exit_code, stdout, stderr = run_command(
        "train", "drive", "--learner", "linear", "--rule", "sarsa", *options
    )
    assert exit_code == 0
    assert all(text in stderr for text in ("steps/s", "s left", "seconds between crashes"))
    assert all(
        text in stdout for text in ("braitenberg", "random", "coverage", str(Path("runs/drive-linear-1")))
    )
    assert "Training uses episode_s=15 in place of 10." in stderr
    assert "\x1b" not in stdout + stderr
    assert 'rule = "sarsa"' in Path("runs/drive-linear-1/settings.toml").read_text()


def test_eval_prints_one_strict_json_object(run_command):
    exit_code, stdout, _ = run_command(
        "eval", "drive", "--json", "--episodes", "3", "--episode-s", "5", "--density", "0.5"
    )
    result = json.loads(stdout, parse_constant=pytest.fail)
    assert exit_code == 0
    assert (result["failures"], result["seconds"], result["seconds_between_crashes"]) == (0, 15, None)
    assert result["seconds_between_crashes_interval"] == [pytest.approx(15 / 3.689, rel=1e-3), None]
    assert result["settings"]["world"]["density"] == 0.5


def test_replays_are_numbered_and_not_overwritten(run_command):
    assert [run_command("replay", "random")[1].split()[-1] for _ in range(2)] == [
        "replay-1.html",
        "replay-2.html",
    ]


def test_world_prints_a_summary_and_writes_an_image(run_command):
    assert "circles: 90" in run_command("world", "dense", "--out", "dense.png")[1]
    assert Image.open("dense.png").size == (1024, 1024)


def test_list_shows_names_and_settings(run_command):
    assert "worlds: empty, classic" in run_command("list")[1]
    assert "--sectors" in run_command("list", "drive", "--learner", "table")[1]


def test_list_shows_the_defaults_derived_from_a_setting(run_command):
    exit_code, stdout, _ = run_command("list", "drive", "--vehicle", "f1tenth")
    assert exit_code == 0
    assert re.search(r"--wheelbase-m\W+0\.3302", stdout)


@pytest.mark.parametrize("option", ["--model", "--gpu", "--lr", "--batch-size"])
def test_unknown_option_without_a_close_match_gets_no_suggestion(run_command, option):
    assert run_command("train", "drive", option, "1")[2] == f"jink: unknown option '{option}'\n"


def test_bench_prints_positive_rates_as_json(run_command):
    results = json.loads(run_command("bench", "physics", "--json")[1])["results"]
    assert results[0]["case"] == "jink, RK4, aerodynamics off"
    assert all(result["value"] > 0 for result in results)


@pytest.mark.parametrize(
    ("part", "expected_case"), [("environments", "drive: gymnasium.make"), ("learners", "drive: table")]
)
def test_bench_part_measures_its_first_case(part, expected_case):
    with closing(run_benchmarks([part], None)) as results:
        result = next(results)
    assert result.case == expected_case
    assert result.value > 0


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("trian drive", "did you mean 'train'"),
        ("train", "name a task"),
        ("train drve", "did you mean 'drive'"),
        ("train drive --learner nueral", "did you mean 'neural'"),
        ("train drive --lerner table", "did you mean '--learner'"),
        ("train drive --rule sarsaa", "did you mean 'sarsa'"),
        ("train drive --learner ppo --rule q", "rule is a setting of table, linear, neural, not of ppo"),
        ("train drive --beems 3", "did you mean '--beams'"),
        ("train drive --beams 0", "beams cannot be"),
        ("train drive --beams", "beams"),
        ("train drive --seed x", "seed"),
        ("train drive --threads 0", "threads cannot be 0"),
        ("train drive --task flip", "task"),
        ("train drive --progress no", "progress"),
        ("train drive --world clasic", "did you mean 'classic'"),
        ("train drive --world missing.toml", "cannot read missing.toml"),
        ("train drive --world maze --density 2", "maze world has no setting density"),
        ("train drive --learner table --beams 3", "5 sectors need"),
        ("train drive --settings missing.toml", "cannot read missing.toml"),
        ("train --resume nowhere", "not a run directory"),
        ("train --resume nowhere --seed 1", "stored settings"),
        ("list --vehicle f1tenth", "require a task argument"),
        ("list drive --vehicel f1tenth", "unknown option '--vehicel'"),
        ("eval flip --wind 2", "did you mean '--wind-m-s'"),
        ("replay drive --overwrit", "did you mean '--overwrite'"),
        ("eval", "policy"),
        ("eval drve", "did you mean 'drive'"),
        ("eval runs/none", "cannot read"),
        ("eval drive --jsn", "did you mean '--json'"),
        ("eval drive --episodes 0", "episodes cannot be"),
        ("eval drive --seed -1", "seed cannot be"),
        ("replay drive --failure", "did you mean '--failures'"),
        ("replay drive --out policy.npz", "must end in .html"),
        ("replay drive --gif no/such.gif", "no directory"),
        ("bench thread", "did you mean 'threads'"),
        ("bench race", "--peers"),
        ("bench physics --task flip", "--task has no effect"),
        ("bench python --task flpi", "did you mean 'flip'"),
    ],
)
def test_invalid_command_prints_one_line_and_creates_no_file(run_command, command_line, expected_message):
    exit_code, stdout, stderr = run_command(*command_line.split())
    assert exit_code != 0
    assert expected_message.lower() in stderr.lower()
    assert (stdout, stderr.count("\n")) == ("", 1)
    assert not list(Path().iterdir())


def test_bench_has_a_shipped_policy_for_every_built_in_task():
    built_in_names = {name for name in TASKS if get_task_class(name).__module__.startswith("jink.")}
    assert set(SHIPPED_POLICY_BY_TASK) == built_in_names


def test_bench_mesh_world_has_an_obstacle_for_each_sphere(tmp_path):
    path = write_mesh_world(tmp_path, 4 * 1_280, ".stl")
    assert len(find_source(path).load().world.polygons) == 4


def test_bench_counts_four_passes_except_the_first_layer_input_gradients():
    from jink.bench.arithmetic import count_multiply_adds

    network = {"w0": np.zeros((3, 5)), "b0": np.zeros((1, 5)), "w1": np.zeros((5, 2)), "b1": np.zeros((1, 2))}
    assert count_multiply_adds({"actor": network, "log_std": np.zeros(2)}, epoch_count=1) == 3 * 15 + 4 * 10
