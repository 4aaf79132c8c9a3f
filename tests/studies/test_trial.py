from pathlib import Path

import numpy as np

from jink.studies.design import load_design
from jink.studies.trial import load_trial, make_trials
from jink.tasks.task import Split
from tests.factories import write_map
from tests.studies.helpers import write_study

ROUTE_STUDY = """
task = "navigate"
settings.world = "world.yaml"
arms.gap.baseline = "navigate-gap"
test.map = "map.yaml"
"""


def make_route_trial():
    (arm,) = load_design(write_study(ROUTE_STUDY)).arms
    (trial,) = make_trials(arm.run_config, arm.baseline, [*arm.test_tasks.values()], Split.TEST, 1, range(1))
    return trial


def test_trial_contains_the_map_of_its_route():
    pixels = np.pad(np.full((18, 18), 254, np.uint8), 1)
    write_map(pixels, name="world", resolution=0.5)
    write_map(pixels, name="map", resolution=0.5)
    original_key = make_route_trial().key
    pixels[9, 9] = 0
    write_map(pixels, name="map", resolution=0.5)
    trial = make_route_trial()
    assert trial.key != original_key

    Path("map.yaml").unlink()
    _, (task,) = load_trial(trial)
    assert task.map.is_file()
