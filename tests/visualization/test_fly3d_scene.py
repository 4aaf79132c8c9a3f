"""The replay of the fly3d task."""

from pathlib import Path

import numpy as np
from PIL import Image

import jink

READ_PIXEL = """([id, x, y]) => {
  const canvas = document.getElementById(id);
  return [...canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data];
}"""


def test_replay_draws_the_solids_and_the_depth_image(open_page):
    left_wall = {"at_m": [4, 7.5, 2], "size_m": [0.2, 5, 4]}
    world = {"size_m": [20, 10, 4], "start_m": [2, 5, 2], "goal_m": [18, 5, 2], "box": [left_wall]}
    settings = {"world": world, "time_limit_s": 0.2, "camera_dropout": 0}
    jink.replay(
        lambda observations: np.zeros((len(observations), 4)),
        "replay.html",
        task="fly3d",
        gif="a.gif",
        **settings,
    )
    page = open_page(Path("replay.html"))
    page.locator("#scrub").fill("0")
    wall_color, open_color = (page.evaluate(READ_PIXEL, ["viewport", x, 0.3]) for x in (0.25, 0.75))
    assert sum(wall_color[:3]) > 2 * sum(open_color[:3]) > 0
    (near_red, _, near_blue, _), (far_red, _, far_blue, _) = (
        page.evaluate(READ_PIXEL, ["depth", x, 0.5]) for x in (0.45, 0.55)
    )
    assert near_red > near_blue
    assert far_red < far_blue
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 6
