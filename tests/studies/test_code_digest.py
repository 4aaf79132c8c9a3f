import tomllib
from pathlib import Path

import pytest

from jink.studies import code_digest

PYPROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
LAYERS = " | ".join(PYPROJECT["tool"]["importlinter"]["contracts"][0]["layers"]).split(" | ")
NON_NUMERICAL_LAYERS = ("__main__", "cli", "bench", "studies", "deploy", "export", "visualization")


@pytest.mark.parametrize("package", LAYERS)
def test_digest_covers_every_package_that_affects_a_trial(package, tmp_path, monkeypatch):
    monkeypatch.setattr(code_digest, "_PACKAGE_DIRECTORY", tmp_path)
    hash_package = code_digest._hash_package.__wrapped__
    original_digest = hash_package()
    (tmp_path / package).mkdir()
    (tmp_path / package / "module.py").write_text("GAIN = 3")
    assert (hash_package() == original_digest) == (package in NON_NUMERICAL_LAYERS)
