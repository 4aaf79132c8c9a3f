"""Renders the README's images from the shipped policies: `python scripts/pictures.py [NAME...]`."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import jink
from jink.tasks.flip.rendering import draw_strobe
from jink.tasks.flip.task import Flip
from jink.vehicles.quadrotor.specs import STATE_SPEC

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
FLY_SPEED_M_S = 10
FLY_STEP = 105
FLY3D_SPEED_LIMIT_M_S = 4
FLY3D_X_M = 13.0


def save_screenshot(page_path: Path, selector: str, step: int, image_path: Path) -> None:
    """Save a screenshot of the element `selector` of a replay page at `step`."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(page_path.as_uri())
        page.locator("#scrub").fill(str(step))
        page.locator("#scrub").blur()
        page.locator(selector).screenshot(path=image_path)


def render_drive(page_path: Path) -> None:
    jink.replay("drive", page_path, gif=IMAGE_DIRECTORY / "drive.gif", overwrite=True)


def render_flip(page_path: Path) -> None:
    (recording,) = jink.replay("flip", page_path)
    draw_strobe(Flip(), recording.truth).save(IMAGE_DIRECTORY / "flip.png", optimize=True)


def render_fly(page_path: Path) -> None:
    jink.replay("fly", page_path, speed_m_s=FLY_SPEED_M_S)
    save_screenshot(page_path, "#viewport", FLY_STEP, IMAGE_DIRECTORY / "fly.png")


def render_fly3d(page_path: Path) -> None:
    (recording,) = jink.replay("fly3d", page_path, speed_limit_m_s=FLY3D_SPEED_LIMIT_M_S)
    x_m, _, _ = STATE_SPEC.get_field(recording.truth, "position_m").T
    save_screenshot(page_path, "#player", int((x_m > FLY3D_X_M).argmax()), IMAGE_DIRECTORY / "fly3d.png")


RENDERERS = {"drive": render_drive, "flip": render_flip, "fly": render_fly, "fly3d": render_fly3d}


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[1:] or RENDERERS:
            RENDERERS[name](Path(directory, "replay.html"))


if __name__ == "__main__":
    main()
