import gc
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import jink
from jink.cli import main

settings.register_profile("jink", deadline=None, derandomize=True, database=None, max_examples=60)
settings.load_profile("jink")
gc.set_threshold(100_000)  # Numba and JAX create many long-lived objects, which each collection would visit
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # `limit_blas_threads` for subprocesses


def skip_or_fail(reason):
    """Skip a test whose prerequisite is missing, or fail it where `.ci/run` runs with CI set."""
    (pytest.fail if os.environ.get("JINK_TESTS_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def limit_blas_threads():
    """Use one BLAS thread, since idle ones spin and slow the other worker."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def quick_settings():
    """Settings for a training run of a second or two."""
    return {
        "steps": 200_000,
        "envs": 256,
        "pool": 16,
        "checks": 2,
        "check_episodes": 16,
        "final_episodes": 16,
        "test_episodes": 16,
        "episode_s": 10,
    }


@pytest.fixture(scope="session")
def table_run(tmp_path_factory, quick_settings):
    output_directory = tmp_path_factory.mktemp("runs") / "table"
    return jink.train("drive", "table", out=output_directory, progress=False, **quick_settings)


@pytest.fixture
def run_command(capsys):
    """A function that runs `jink ...` in this process, and returns its exit code, stdout and stderr."""

    def call_main(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return call_main


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    installed_paths = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    path = os.environ.get("CHROMIUM") or next(installed_paths, None)
    if not path:
        skip_or_fail("no Chromium on PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def open_page(browser):
    """A function that opens a file in Chromium. The test fails if the page throws or requests a resource."""
    page = browser.new_page()
    errors = []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: request.is_navigation_request() or errors.append(request.url))

    def load_file(path):
        page.goto(path.resolve().as_uri())
        return page

    yield load_file
    page.close()
    assert not errors


@pytest.fixture(scope="session")
def shared_data_directory():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        skip_or_fail("the real maps, worlds and logs are not in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def find_real_map(shared_data_directory):
    return lambda name: next((shared_data_directory / "maps" / name).glob("*.yaml"))


@pytest.fixture(scope="session")
def barn_directory(shared_data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("barn")
    shutil.unpack_archive(shared_data_directory / "barn" / "barn-50.tar.xz", directory, filter="data")
    return directory / "barn"


@pytest.fixture
def write_module(monkeypatch):
    """A function that writes a module to the working directory. Its import is undone after the test."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = []

    def write_source(name, source):
        names.append(name)
        Path(f"{name}.py").write_text(source)

    yield write_source
    for name in names:
        sys.modules.pop(name, None)
