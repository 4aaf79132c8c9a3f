import pytest

from jink.cli import main


@pytest.fixture(scope="session")
def controller_directory(tmp_path_factory):
    """The output of `jink export flip-hardware --format crazyflie`."""
    directory = tmp_path_factory.mktemp("controller")
    assert main(["export", "flip-hardware", "--format", "crazyflie", "--out", str(directory)]) == 0
    return directory
