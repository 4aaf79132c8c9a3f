import csv
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import jink
from tests.factories import write_map
from tests.studies.helpers import SMALL_STUDY, get_reproducible_rows, get_trial_mtimes, write_study

UNESCAPED_NAME = "=<b>twin</b> $x$"


def test_equal_arms_tie_a_worse_arm_loses_and_cached_trials_are_reused(open_page):
    equal_arms = f'[arms]\nfirst = {{}}\n"{UNESCAPED_NAME}" = {{ check_episodes = 7 }}\n'
    result = jink.study(write_study(SMALL_STUDY + equal_arms), pdf=True, progress=False)
    assert "there is no clear difference between first" in result.answer
    page = open_page(result.page)
    assert page.locator("#answer").inner_text() == result.answer
    assert page.locator("svg text", has_text=UNESCAPED_NAME).count() > 0
    plot_directory = result.page.with_name("plots")
    assert len(list(plot_directory.glob("*.pdf"))) == page.locator("svg").count()
    assert UNESCAPED_NAME[-3:] in (plot_directory / "panel-1-validation-by-steps.svg").read_text()
    csv_rows = csv.DictReader(result.table.read_text().splitlines())
    assert {row["arm"] for row in csv_rows} == {"first", f"'{UNESCAPED_NAME}"}

    earlier_mtimes = get_trial_mtimes()
    unequal_arms = "[arms]\nfirst = {}\nnarrow = { fov_deg = 5 }\n"
    result = jink.study(write_study(SMALL_STUDY + unequal_arms), progress=False)
    assert "first" in result.answer
    assert not list(plot_directory.glob("*.pdf"))  # they showed the previous arms
    assert result.answer.endswith("is best.")
    assert (len(earlier_mtimes), len(get_trial_mtimes())) == (8, 12)
    assert earlier_mtimes.items() <= get_trial_mtimes().items()


def test_baseline_seeds_use_distinct_episodes():
    path = write_study(
        "task = 'drive'\nseeds = 6\nfirst_seed = 3\nepisodes = 8\nvary.fov_deg = [180, 179]\n"
        "settings = { baseline = 'braitenberg', episode_s = 20 }"
    )
    result = jink.study(path, workers=1, progress=False)
    assert "no clear difference" in result.answer
    expected = [jink.evaluate("braitenberg", 8, seed, episode_s=20)["coverage"].value for seed in range(3, 9)]
    assert [row["coverage"] for row in result.rows[:6]] == expected
    assert len(set(expected)) == 6


def test_divergent_trial_is_reported_and_avoided_by_tuning():
    text = (
        SMALL_STUDY.replace("table", "linear")
        .replace("seeds = 4", "seeds = 2\ntuning_seeds = 1")
        .replace("[1]", "[1, 1e9]")
    )
    result = jink.study(write_study(text + "[vary]\nstep_size = [1e-3, 1e6]\nrule = 'sarsa'"), progress=False)
    first_seed_results = [(row["status"] == "failed", row["step_size"]) for row in result.rows[::2]]
    assert first_seed_results == [(False, 1e-3), (True, 1e6), (False, 1e-3)]
    assert "too few seeds to be sure" in result.answer
    assert "2 of the trials failed" in result.answer
    assert "1 of the tuning trials failed" in result.page.read_text()


def test_finished_trials_remain_cached_after_the_process_is_killed():
    path = write_study(SMALL_STUDY + "[vary]\nrule = ['q', 'sarsa']\n")
    with subprocess.Popen([sys.executable, "-m", "jink", "study", path]) as process:
        while len(get_trial_mtimes()) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    finished_mtimes = get_trial_mtimes()
    assert len(finished_mtimes) < 8
    assert len(jink.study(path, progress=False).rows) == 8
    assert finished_mtimes.items() <= get_trial_mtimes().items()


def test_dask_results_equal_local_results_when_a_worker_is_killed(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    write_map(np.pad(np.full((58, 58), 254, np.uint8), 1), resolution=1.0)
    path = write_study(SMALL_STUDY + "[vary]\nrule = ['q', 'sarsa']\n[test]\nworld = 'map.yaml'\n")
    local_result = jink.study(path, out="local", progress=False)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        options = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        worker_directory = tmp_path_factory.mktemp("worker")
        workers = [subprocess.Popen(command, cwd=worker_directory) for _ in range(2)]

        def kill_first_worker():
            while len(get_trial_mtimes("remote")) < 2 and workers[0].poll() is None:
                time.sleep(0.01)
            Path("map.pgm").unlink()  # the trials contain a copy
            workers[0].kill()

        threading.Thread(target=kill_first_worker, daemon=True).start()
        try:
            remote_result = jink.study(path, out="remote", scheduler=address, progress=False)
            assert workers[0].poll() is not None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert get_reproducible_rows(remote_result) == get_reproducible_rows(local_result)


def test_directory_with_other_files_is_not_overwritten(run_command):
    Path("results.csv").write_text("user data")
    assert run_command("study", "worlds", "--out", ".")[0] == 1
    assert Path("results.csv").read_text() == "user data"
