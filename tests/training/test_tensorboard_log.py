import sys
from pathlib import Path

import pandas as pd
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import jink
from jink.training.progress import ProgressDisplay


def test_events_of_a_resumed_run_equal_its_curve(quick_settings, monkeypatch, run_command):
    def interrupt_after_half(_display, steps, _validation):
        if steps > 0.7 * quick_settings["steps"]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ProgressDisplay, "update_progress", interrupt_after_half)
        with pytest.raises(KeyboardInterrupt):
            jink.train("drive", "table", out="run", tensorboard=True, **quick_settings)
    assert run_command("train", "--resume", "run", "--pdf")[0] == 0

    assert len(list(Path("run/tensorboard").iterdir())) == 1
    assert len(list(Path("run/plots").glob("*.pdf"))) == len(list(Path("run/plots").glob("*.svg"))) > 10
    accumulator = EventAccumulator("run/tensorboard")
    accumulator.Reload()
    curve = pd.read_csv("run/curve.csv", index_col="steps")
    for tag, column in [
        ("training/return", curve.training_return.dropna()),
        ("validation/coverage", curve.query("steps == validation_steps").coverage),
    ]:
        events = accumulator.Tensors(tag)
        assert [event.step for event in events] == column.index.tolist()
        assert [make_ndarray(event.tensor_proto) for event in events] == pytest.approx(column.tolist())


def test_missing_extra_is_reported_before_a_file_is_written(monkeypatch):
    monkeypatch.delitem(sys.modules, "jink.training.tensorboard_log", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboard.summary", None)
    with pytest.raises(jink.JinkError, match=r"pip install -e '\.\[tensorboard\]'"):
        jink.train("drive", "table", tensorboard=True)
    assert not list(Path().iterdir())
