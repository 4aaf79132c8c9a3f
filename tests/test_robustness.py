"""Killed processes, full disks and concurrent runs lose no finished result and leave no partial file."""

import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jink
from jink.core.files import read_archive
from jink.training.checkpoint import FORMAT as CHECKPOINT_FORMAT
from jink.training.run import NotLearnedError
from tests.studies.helpers import SMALL_STUDY, get_reproducible_rows, get_trial_mtimes, write_study

requires_posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and file size limits")
READERS = {
    "checkpoint.npz": lambda path: read_archive(path, "checkpoint", CHECKPOINT_FORMAT),
    "policy.npz": jink.load_policy,
    ".json": lambda path: json.loads(path.read_text()),
    ".toml": lambda path: tomllib.loads(path.read_text())["run"],
    ".csv": lambda path: path.read_text().rindex("\n", -1),
    ".svg": lambda path: path.read_text(encoding="utf-8").rindex("</svg>"),
    ".html": lambda path: path.read_text(encoding="utf-8").rindex("</html>"),
}
# Sends SIGKILL just before the Nth temporary file is renamed to a path that matches the pattern.
KILL_HOOK = """
import itertools, os, pathlib, signal, sys
counter = itertools.count(1)
def kill_before_rename(event, arguments):
    if event == "os.rename" and pathlib.Path(arguments[1]).match({!r}) and next(counter) == {}:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill_before_rename)
"""


def start_jink(*arguments, max_file_bytes=None, cache_directory=None, killed_write=None):
    """Start a command. `killed_write` is a glob pattern and a count N: see `KILL_HOOK`."""
    program = "import sys; from jink.cli import main; sys.exit(main())"
    if killed_write:
        program = KILL_HOOK.format(*killed_write) + program
    if max_file_bytes:
        program = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, [{max_file_bytes}] * 2); {program}"
    environment = os.environ | ({"JINK_CACHE": str(cache_directory)} if cache_directory else {})
    command_line = [sys.executable, "-B", "-c", program, *arguments]
    return subprocess.Popen(
        command_line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment
    )


def wait_for_exit(process):
    stderr = process.communicate()[1]
    assert "Traceback" not in stderr
    assert "Warning" not in stderr
    return process.returncode, stderr.strip().rpartition("\n")[2]


def make_train_arguments(quick_settings, **overrides):
    settings = quick_settings | {"out": "run", "learner": "table"} | overrides
    return "train", "drive", *(f"--{name}={value}" for name, value in settings.items())


def check_files_readable(directory):
    for path in Path(directory).glob("**/[!.]*.*"):
        (READERS.get(path.name) or READERS[path.suffix])(path)


def kill_after_random_delay(process, max_delay_s, rng, has_started):
    while process.poll() is None and not has_started():
        time.sleep(0.001)
    time.sleep(max_delay_s * rng.random() ** 2)
    process.kill()
    process.communicate()


KILL_COUNTS = [2, pytest.param(30, marks=pytest.mark.long)]


@pytest.mark.parametrize("kill_count", KILL_COUNTS)
def test_run_killed_at_random_time_resumes(kill_count, quick_settings):
    rng = np.random.default_rng(0)
    for index in range(kill_count):
        run = Path(f"run{index}")
        learner = ["table", "neural"][index % 2]
        arguments = make_train_arguments(quick_settings, out=run, learner=learner, steps=1_000_000, checks=30)
        kill_after_random_delay(start_jink(*arguments), 4, rng, run.exists)
        check_files_readable(run)
        rows_before_resume = (
            (run / "curve.csv").read_text().splitlines()[1:] if (run / "curve.csv").exists() else []
        )
        if not (run / "settings.toml").exists():
            assert wait_for_exit(start_jink(*arguments))[0] == 0
        elif not (run / "result.json").exists():
            jink.resume(run, progress=False)
        check_files_readable(run)
        steps = pd.read_csv(run / "curve.csv").steps.tolist()
        assert steps[: len(rows_before_resume)] == [int(row.split(",")[0]) for row in rows_before_resume]
        assert steps[-1] >= 1_000_000
        assert not list(run.glob(".*.draft"))


@requires_posix
@pytest.mark.long
@pytest.mark.parametrize(
    ("task", "options"),
    [("race", ["--episode-s=4", "--envs=64"]), ("fly3d", ["--time-limit-s=20", "--envs=32"])],
)
def test_run_killed_during_a_checkpoint_and_during_its_report_resumes(task, options):
    options = [*options, "--steps=16000", "--pool=2", "--checks=2", "--check-episodes=4", "--test-episodes=4"]
    # The first two saves are at step 0.
    process = start_jink("train", task, "--out=run", "--threads=1", *options, killed_write=("policy.npz", 3))
    assert wait_for_exit(process)[0] == -signal.SIGKILL
    check_files_readable("run")
    header, _ = READERS["checkpoint.npz"](Path("run/checkpoint.npz"))
    assert 0 < header["steps"] < 16_000

    process = start_jink("train", "--resume=run", "--threads=1", killed_write=("plots/*", 2))
    assert wait_for_exit(process)[0] == -signal.SIGKILL
    check_files_readable("run")
    assert list(Path("run/plots").glob(".*.draft"))

    with suppress(NotLearnedError):
        jink.resume("run", threads=1, progress=False)
    check_files_readable("run")
    assert json.loads(Path("run/result.json").read_text())["steps"] >= 16_000
    assert pd.read_csv("run/curve.csv").seconds.is_monotonic_increasing
    assert not list(Path("run").glob("**/.*.draft"))


@requires_posix
@pytest.mark.parametrize(
    "arguments", [("world", "door"), pytest.param(("replay", "flip"), marks=pytest.mark.long)]
)
def test_command_killed_while_it_overwrites_a_file_leaves_that_file_unchanged(arguments):
    path = Path("image.png" if arguments[0] == "world" else "page.html")
    path.write_text("user data")
    process = start_jink(*arguments, f"--out={path}", "--overwrite", killed_write=(path.name, 1))
    assert wait_for_exit(process)[0] == -signal.SIGKILL
    assert list(Path().glob("[!.]*")) == [path]
    assert path.read_text() == "user data"


@pytest.mark.long
def test_repeatedly_killed_study_gives_same_results():
    write_study(SMALL_STUDY.replace("seeds = 4", "seeds = 60") + "[vary]\nrule = ['q', 'sarsa']\n")
    rng = np.random.default_rng(0)
    mtimes = {}
    for index in range(20):
        has_started = (
            Path("studies/mine").exists
            if index < 3
            else lambda previous_mtimes=mtimes: get_trial_mtimes() != previous_mtimes
        )
        kill_after_random_delay(start_jink("study", "mine.toml"), 0.5, rng, has_started)
        check_files_readable("studies")
        assert mtimes.items() <= get_trial_mtimes().items()
        mtimes = get_trial_mtimes()
    assert 0 < len(mtimes) < 120
    uninterrupted = jink.study("mine.toml", out="uninterrupted", progress=False)
    assert get_reproducible_rows(jink.study("mine.toml", progress=False)) == get_reproducible_rows(
        uninterrupted
    )


def test_stale_temporary_files_do_not_block_train_or_resume(table_run, quick_settings):
    for name in ("empty", "started"):
        Path(name).mkdir()
        Path(name, ".settings.toml.0123abcd.draft").touch()
    Path("started/settings.toml").write_bytes((table_run.folder / "settings.toml").read_bytes())
    with pytest.raises(jink.JinkError, match="--resume started"):
        jink.train("drive", out="started")
    for run in (jink.train("drive", "table", out="empty", **quick_settings), jink.resume("started")):
        assert (run.folder / "policy.npz").read_bytes() == (table_run.folder / "policy.npz").read_bytes()


@requires_posix
@pytest.mark.parametrize(
    ("max_file_bytes", "file_name"), [(5_000, "checkpoint.npz"), (100_000, "report.html")]
)
def test_full_disk_gives_one_line_error_and_run_resumes(max_file_bytes, file_name, quick_settings):
    exit_code, last_line = wait_for_exit(
        start_jink(*make_train_arguments(quick_settings, sectors=4), max_file_bytes=max_file_bytes)
    )
    assert (exit_code, last_line) == (1, f"jink: cannot write run/{file_name}: File too large")
    check_files_readable("run")
    assert not list(Path("run").glob(".*.draft"))
    assert jink.resume("run", progress=False).report.exists()


@requires_posix
@pytest.mark.long
def test_truncated_compilation_cache_is_rebuilt(quick_settings, tmp_path):
    def run_training(output_directory, **limits):
        return wait_for_exit(
            start_jink(
                *make_train_arguments(quick_settings, learner="neural", out=output_directory),
                cache_directory=tmp_path / "cache",
                **limits,
            )
        )

    assert "cannot write full/" in run_training("full", max_file_bytes=20_000)[1]
    assert run_training("first")[0] == 0
    entry = max(Path("cache/jax").iterdir(), key=lambda path: path.stat().st_size)
    os.truncate(entry, 1_000)
    assert run_training("second")[0] == 0
    assert entry.stat().st_size > 1_000


@pytest.mark.parametrize("has_empty_cache", [False, pytest.param(True, marks=pytest.mark.long)])
def test_only_one_of_two_concurrent_runs_in_directory_finishes(has_empty_cache, quick_settings, tmp_path):
    cache_directory = tmp_path / "cache" if has_empty_cache else None
    processes = [
        start_jink(*make_train_arguments(quick_settings, seed=seed), cache_directory=cache_directory)
        for seed in (0, 1)
    ]
    exit_results = [wait_for_exit(process) for process in processes]
    (min_exit_code, _), (max_exit_code, error_line) = sorted(exit_results)
    assert (min_exit_code, max_exit_code) == (0, 1)
    assert "another run" in error_line or "already exists" in error_line
    check_files_readable("run")
    assert exit_results[jink.load_policy("run").training_config["run"]["seed"]][0] == 0
    assert (
        "Compiling"
        not in start_jink(
            *make_train_arguments(quick_settings, out="warm"), cache_directory=cache_directory
        ).communicate()[1]
    )
