"""Forked workers. Each test runs a new interpreter, since a process with threads must not fork."""

import json
import subprocess
import sys

import pytest

import jink

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jink forks only on Linux")

FAILURES_SCRIPT = """
import os, signal, threading, time
from jink.core.errors import JinkError
from jink.evaluation.worker_processes import can_fork, map_in_forked_processes

def run_item(item):
    if item == "raise":
        raise JinkError("invalid item")
    if item == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(600)

print(can_fork())
for item in ("raise", "kill"):
    try:
        with map_in_forked_processes(run_item, [item, "sleep"], 2) as results:
            list(results)
    except JinkError as error:
        print(error)
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()
threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
print(can_fork())
"""

EVALUATION_SCRIPT = """
from jink.cli import main
from jink.evaluation import episodes, evaluation

episodes._MIN_EPISODES_PER_THREAD = 2
evaluation.count_cores = lambda: 2
evaluation.evaluate_policies = None  # the evaluation must not use threads
main("eval navigate-jackal --episodes 6 --episode-s 6 --json".split())
"""


def run_script(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_failure_of_one_worker_is_raised_and_stops_the_other_worker():
    assert run_script(FAILURES_SCRIPT).splitlines() == [
        "True",
        "invalid item",
        "a worker process was killed, possibly because it ran out of memory",
        "False",
    ]


def test_evaluation_in_processes_equals_evaluation_in_threads(monkeypatch):
    monkeypatch.setattr("jink.evaluation.episodes._MIN_EPISODES_PER_THREAD", 2)
    expected = jink.evaluate("navigate-jackal", 6, episode_s=6)
    result = json.loads(run_script(EVALUATION_SCRIPT))
    assert result.pop("baseline")["policy"] == "navigate-gap"
    assert result == expected.plain()
