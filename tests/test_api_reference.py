import runpy
from pathlib import Path

import jink

ROOT = Path(__file__).parents[1]


def test_api_reference_is_current():
    generate_reference = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))["generate_reference"]
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert page == generate_reference(), "run python scripts/api_reference.py"


def test_dir_lists_the_public_names_and_the_reference_has_each():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert {"train", "evaluate", "replay", "study"} < set(dir(jink))
    for name in dir(jink):
        assert callable(getattr(jink, name))
        assert f"### `jink.{name}`" in page
