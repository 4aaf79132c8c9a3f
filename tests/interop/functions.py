"""The example's Braitenberg controller, as a function and as source code."""

import runpy
from pathlib import Path

_PATH = Path(__file__).parents[2] / "examples/braitenberg.py"

BRAITENBERG_SOURCE = _PATH.read_text()
steer = runpy.run_path(str(_PATH))["steer"]
