"""Training of Ackermann and differential-drive cars."""

from pathlib import Path

import pytest

import jink
from tests.factories import write_map
from tests.worlds.test_maps import make_room_pixels

SHORT_RUN = {
    "pool": 64,
    "checks": 1,
    "finalists": 1,
    "check_episodes": 16,
    "test_episodes": 64,
    "progress": False,
}


@pytest.mark.parametrize(
    ("learner", "steps"),
    [("table", 2e6), ("linear", 1e6), ("neural", 1.5e6), ("ppo", 1e6), ("search", 2.5e6)],
)
def test_every_learner_learns_to_drive_a_custom_car(learner, steps):
    car_path = Path(__file__).parents[2] / "examples/buggy.toml"
    run = jink.train(
        "drive", learner, vehicle=car_path, world="small", speed_m_s=2, episode_s=20, steps=steps, **SHORT_RUN
    )
    assert run.evaluation["seconds_between_crashes"].value > 25
    assert run.evaluation["pace_m_s"].value > 0.5
    assert [evaluation.policy for evaluation in run.comparisons] == ["roam-gap"]


def test_short_navigate_training_generalizes_to_held_out_worlds():
    run = jink.train("navigate", seed=0, steps=2_000_000, **SHORT_RUN | {"check_episodes": 64})
    assert run.curve[0]["success"] < 0.1
    assert run.evaluation["success"].value > 0.6


def write_obstructed_map():
    pixels = make_room_pixels(60)
    pixels[20:40, 28:32] = 0
    return write_map(pixels)


@pytest.mark.long
def test_navigate_learns_on_a_map_from_scratch():
    run = jink.train("navigate", world=write_obstructed_map(), steps=1_500_000, **SHORT_RUN)
    assert run.evaluation["success"].value > 0.8
    assert run.curve[0]["success"] < 0.3


def test_navigate_trains_on_a_map_and_continues_from_the_stored_settings(open_page):
    run = jink.train(
        start_from="navigate-jackal", world=write_obstructed_map(), steps=100_000, step_size=1e-4, **SHORT_RUN
    )
    assert run.evaluation["success"].value > 0.8
    assert "arrived" in open_page(run.report).locator("#episode").inner_text()
    continued_run = jink.train(settings=run.folder / "settings.toml", start_from=run.folder, progress=False)
    assert continued_run.evaluation.task == run.evaluation.task
    assert continued_run.curve[0]["success"] in [row["success"] for row in run.curve]
