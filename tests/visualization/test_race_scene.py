"""The replay and the report plots of a race."""

from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import jink
from jink.tasks import make_task
from jink.tasks.race.config import STATE_SPEC
from jink.visualization.plots import create_figure
from jink.visualization.scenes import create_scene

SETTINGS = {"episode_s": 6}


def test_replay_draws_the_diagram_and_the_gaps_as_the_race_advances(open_page):
    jink.replay("race-gap", "race.html", **SETTINGS)
    page = open_page(Path("race.html"))
    expect(page.locator(".legend-item")).to_have_text(["race-gap", "race-line"])
    images = set()
    for step in ("10", "120"):
        page.locator("#scrub").fill(step)
        images.update(page.locator("canvas").evaluate_all("all => all.map((canvas) => canvas.toDataURL())"))
    assert len(images) == 2 * 4


def test_plots_show_the_recorded_speeds_and_no_gap_to_the_same_policy():
    (recording,) = jink.replay("race-gap", "race.html", seed=3, episode=2, **SETTINGS)
    sections = create_scene(make_task("race", SETTINGS)).make_report_sections(None, [recording], [])
    line_axes, diagram_axes, gap_axes = (create_figure(section.plots[0]).axes[0] for section in sections)
    states = STATE_SPEC.unpack(recording.truth)
    np.testing.assert_array_equal(line_axes.collections[-1].get_array(), states["speed_m_s"][1:])
    lateral_m_s2 = diagram_axes.collections[0].get_offsets()[:, 0]
    np.testing.assert_allclose(lateral_m_s2[100], states["lateral_m_s2"][96:101].mean())
    gaps_s = {line.get_label(): line.get_ydata() for line in gap_axes.lines}
    np.testing.assert_allclose(gaps_s["race-gap"][2:-1], 0, atol=1e-4)
    assert np.nanmax(np.abs(gaps_s["race-line"])) > 0.05
