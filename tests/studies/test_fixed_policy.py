import shutil
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.policies.loading import SHIPPED
from jink.studies.design import load_design
from tests.interop.functions import BRAITENBERG_SOURCE, steer
from tests.studies.helpers import get_trial_mtimes, write_study

STUDY = "task = 'drive'\nseeds = 2\nepisodes = 8\nsettings.episode_s = 5\n"
ONNX_PATH = Path(__file__).parents[1] / "formats/1/drive.onnx"


def get_coverages(rows, arm):
    coverages = [row["coverage"] for row in rows if row["arm"] == arm]
    assert len(coverages) == 2
    return coverages


def test_functions_and_files_are_arms_and_only_files_are_cached(write_module):
    pytest.importorskip("onnxruntime")
    write_module("mine", BRAITENBERG_SOURCE)
    arms = "[arms]\nbaseline.baseline = 'braitenberg'\nonnx.policy = 'a.onnx'\nfile.policy = 'a.npz'"
    path = write_study(STUDY + arms, "files/mine.toml")
    shutil.copy(ONNX_PATH, "files/a.onnx")
    shutil.copy(ONNX_PATH.parent / "policies/drive.npz", "files/a.npz")
    policies = {
        "imported": "mine:steer",
        "closure": lambda observations: steer(observations),
        "failing": lambda observations: np.full(len(observations), np.nan),
    }
    rows = jink.study(path, workers=1, progress=False, policies=policies).rows
    assert (
        get_coverages(rows, "imported") == get_coverages(rows, "baseline") == get_coverages(rows, "closure")
    )
    assert get_coverages(rows, "onnx") == get_coverages(rows, "file") != get_coverages(rows, "baseline")
    assert ["action nan" in row["fault"] for row in rows if row["arm"] == "failing"] == [True, True]
    assert len(get_trial_mtimes()) == 6


def test_trial_key_follows_the_content_of_the_file():
    path = write_study(STUDY + "arms.a.policy = 'a.npz'")
    keys = set()
    for source in [SHIPPED["drive"], ONNX_PATH.parent / "run/policy.npz"]:
        shutil.copy(source, "a.npz")
        keys.add(load_design(path).arms[0].baseline.key)
    assert len(keys) == 2


@pytest.mark.parametrize(
    "keys", ["arms.a.policy = 'marker:act'", "vary.policy = ['marker:act']", "arms.a.baseline = 'marker:act'"]
)
def test_study_file_cannot_import(keys, write_module, run_command):
    write_module("marker", "open('imported', 'w')")
    exit_code, _, stderr = run_command("study", write_study(STUDY + keys))
    assert (exit_code, "marker:act" in stderr, Path("imported").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ("arms.a.policy = 'flip'", [], "flip is a policy for flip, not for drive"),
        ("arms.a.policy = 'drve'", [], "did you mean 'drive'"),
        ("arms.a.policy = 'absent.npz'", [], "cannot read absent.npz"),
        ("arms.a.policy = 3", [], "policy must be a name or a path; got 3"),
        ("arms.a = { policy = 'drive', gamma = 0.5 }", [], "gamma has no effect on arm a"),
        ("arms.a = { policy = 'drive', baseline = 'random' }", [], "both select"),
        ("test.beams = [20, 30]", ["--policy=drive"], "does not fit beams = 30"),
        ("arms.a.policy = 'drive'", ["--policy=a=random"], "already has an arm a"),
        ("", ["--policy=a=drive", "--policy=a=random"], "with a name that is used once"),
    ],
)
def test_invalid_policy_arm_is_refused_before_any_trial(keys, options, message, run_command):
    exit_code, _, stderr = run_command("study", write_study(STUDY + keys), *options)
    assert (exit_code, Path("studies").exists()) == (1, False)
    assert message in stderr


def test_added_policy_joins_the_arms_of_the_quick_variant():
    path = write_study(STUDY + "arms.a.baseline = 'random'\nquick.arms.b.baseline = 'random'")
    assert [arm.name for arm in load_design(path, True, {"mine": steer}).arms] == ["b", "mine"]
