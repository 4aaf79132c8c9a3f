"""Compiles exported C for the host, and calls it through ctypes."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from jink.evaluation.episodes import load_policy_and_task
from jink.evaluation.recording import record_episodes
from tests.conftest import skip_or_fail

STRICT_FLAGS = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wdouble-promotion", "-Wshadow", "-Werror"]

_SIZES_SOURCE = """#include "jink_policy.h"
const int state_size = sizeof(jink_policy_state);
const int observation_size = JINK_POLICY_OBSERVATION_SIZE;
const int action_size = JINK_POLICY_ACTION_SIZE;
"""


def run_tool(program, *arguments, **options):
    """Run `program`, check that it succeeds without a warning, and return its standard output."""
    if not shutil.which(program):
        skip_or_fail(f"{program} is not on PATH")
    result = subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr[:3000]
    return result.stdout


def write_sources(sources):
    """Write `sources`, the text of each file by name, to a new directory, and return that directory."""
    directory = Path(tempfile.mkdtemp(dir=".")).resolve()
    for name, text in sources.items():
        (directory / name).write_text(text)
    return directory


def get_pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


class CompiledPolicy:
    """The policy in `directory`, compiled with the optimization `flags`, and the state of one vehicle."""

    def __init__(self, directory, flags=("-O0",)):
        directory = Path(directory).resolve()
        (directory / "sizes.c").write_text(_SIZES_SOURCE)
        arguments = ["-shared", "-fPIC", "jink_policy.c", "sizes.c", "-lm", "-o", "policy.so"]
        run_tool("cc", *STRICT_FLAGS, *flags, *arguments, cwd=directory)
        self._library = ctypes.CDLL(directory / "policy.so")
        self.state = np.full(self.get_size("state_size"), 0xFF, np.uint8)
        self.reset_state()

    def get_size(self, name):
        return ctypes.c_int.in_dll(self._library, name).value

    def reset_state(self):
        self._library.jink_policy_reset(get_pointer(self.state))

    def compute_action(self, observation):
        observation = np.ascontiguousarray(observation, np.float32)
        assert observation.size == self.get_size("observation_size")
        action = np.full(self.get_size("action_size"), np.nan, np.float32)
        self._library.jink_policy_step(*map(get_pointer, (self.state, observation, action)))
        return action


def record_observations(policy, episode_index=0):
    """Return the observations [steps, d] of a whole test episode."""
    policy, task = load_policy_and_task(policy, {})
    (recording,) = record_episodes(policy, task, 0, range(episode_index, episode_index + 1))
    return recording.readings
