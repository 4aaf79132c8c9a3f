import importlib
import sys
from pathlib import Path

import gymnasium
import pytest

import jink
from jink.studies.code_digest import compute_code_digest
from jink.studies.design import load_design
from jink.studies.metrics import get_metrics
from jink.tasks import TASKS
from jink.tasks.task import Figure
from tests.studies.helpers import write_study
from tests.studies.test_runner import run_with_mock_trials

TASK_SOURCE = """
import jink
from jink.tasks.plain import PlainTask
from jink.tasks.task import Figure
from offset_constants import GAIN

@jink.register
class Offset(PlainTask):
    name = "offset"
    truth_names = ("x_m",)
    readings = {"position_m": 1.0}
    actions = {"speed_m_s": 1.0}
    figures = (
        Figure("error_m", "error", "mean"),
        Figure("effort", "effort", "mean", better="lower"),
        Figure("height_m", "height", "mean"),
    )
    dt_s: float = 0.1
    episode_s: float = 0.2
    offset_m: float = 1.0

    def begin(self, uniform):
        return (uniform(0, 0.1) + GAIN * self.offset_m,)

    def advance(self, state, actions):
        return state, state[0], state[0] < 0

    def read(self, state, uniform):
        return state

    def judge(self, tracks):
        x_m = tracks.last()[:, 0]
        outcomes = {"seconds": tracks.steps * self.dt_s, "failed": tracks.terminated}
        return outcomes | {"error_m": x_m, "effort": 10 - x_m, "height_m": x_m}

    def merit(self, figures):
        return -figures["error_m"]
"""
STUDY = "task = 'offset'\nseeds = 6\nstep_sizes = [1]\nvary.offset_m = [1, 2]\n"


@pytest.fixture
def task_type(tmp_path, monkeypatch):
    Path("offset_task.py").write_text(TASK_SOURCE)
    Path("offset_constants.py").write_text("GAIN = 1")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("offset_task").Offset
    del TASKS._entries["offset"], gymnasium.registry["jink/Offset-v0"]
    del sys.modules["offset_task"], sys.modules["offset_constants"]


@pytest.mark.parametrize(
    ("compute_score", "expected_direction"),
    [
        (lambda x, rate: rate + x, 1),
        (lambda x, rate: rate - x, -1),
        (lambda x, rate: rate / (1 + x), -1),
        (lambda x, rate: rate, None),
        (lambda x, rate: -abs(x - 0.4), None),
        (lambda x, rate: -abs(x), None),
        (lambda x, rate: x * (rate - 0.3), None),
    ],
)
def test_direction_is_inferred_only_from_a_monotonic_selection_score(
    task_type, compute_score, expected_direction
):
    class Variant(task_type):
        figures = (Figure("x", "x", "mean"), Figure("rate", "rate", "rate"))

        def merit(self, figures):
            return compute_score(**figures)

    assert get_metrics(Variant(), None)["x"].direction == expected_direction


def test_ranking_follows_metric_direction_and_skips_undirected_metrics(task_type):
    def sample_result(settings, trial):
        x_m = settings["offset_m"]
        return {
            "merit": -x_m,
            "failures": 0,
            "seconds": 1,
            "error_m": x_m,
            "effort": 10 - x_m,
            "height_m": x_m,
        }

    design = load_design(write_study(STUDY + "measures = ['error_m', 'effort', 'height_m']"))
    assert run_with_mock_trials(design, sample_result)[0] == (
        "By error, offset_m = 1 (1) is best. By effort, offset_m = 2 (8) is best. "
        "By height, offset_m = 1 (1) and 2 (2) are not ranked, since the metric has no direction."
    )


def test_task_declares_whether_terminations_are_ranked(task_type):
    class Variant(task_type):
        is_termination_failure = True

    assert get_metrics(task_type(), None)["practice_crashes"].direction is None
    assert get_metrics(Variant(), None)["practice_crashes"].direction == -1


def test_limit_on_a_metric_without_direction_is_rejected(task_type):
    with pytest.raises(jink.JinkError, match="height_m requires a direction"):
        load_design(write_study(STUDY + "limits.height_m = 1"))


@pytest.mark.parametrize(
    ("file_name", "is_dependency"),
    [("offset_task.py", True), ("offset_constants.py", True), ("other.py", False)],
)
def test_code_digest_changes_with_the_task_and_its_imports(task_type, file_name, is_dependency):
    original_digest = compute_code_digest(task_type)
    with Path(file_name).open("a") as file:
        file.write("\nGAIN = 3")
    assert (compute_code_digest(task_type) != original_digest) == is_dependency


@pytest.mark.long
def test_editing_a_task_invalidates_cached_trials(task_type):
    path = write_study(
        "task = 'offset'\nseeds = 2\nepisodes = 4\nstep_sizes = [1]\nvary.offset_m = [1]\n"
        "settings = { steps = 1, envs = 4, checks = 1, check_episodes = 1 }"
    )
    assert jink.study(path, workers=1, progress=False).rows[0]["error_m"] == pytest.approx(1.05, abs=0.05)
    Path("offset_constants.py").write_text("GAIN = 3.0")
    assert jink.study(path, workers=1, progress=False).rows[0]["error_m"] == pytest.approx(3.05, abs=0.05)
