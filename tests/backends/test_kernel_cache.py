import os
import shutil
import subprocess
import sys
from pathlib import Path

import jink

PROGRAM = """
import numpy as np
from jink.backends.parallel import _wait_for_workers

_wait_for_workers(np.zeros((1, 16), np.int64))
print(sum(_wait_for_workers.stats.cache_hits.values()))
"""


def start_kernel_process(installation):
    environment = os.environ | {"PYTHONPATH": installation, "JINK_CACHE": "cache"}
    return subprocess.Popen([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, env=environment)


def read_cache_hit_count(process):
    return int(process.communicate()[0])


def test_installations_share_kernels_until_their_source_differs():
    for installation in ("first", "second"):
        shutil.copytree(jink.__path__[0], f"{installation}/jink", ignore=shutil.ignore_patterns("shipped"))
    concurrent_processes = [start_kernel_process("first") for _ in range(2)]
    assert min([read_cache_hit_count(process) for process in concurrent_processes]) == 0
    assert read_cache_hit_count(start_kernel_process("second")) == 1

    with Path("second/jink/core/arrays.py").open("a") as file:
        file.write("# an edit to another file than the kernel's\n")
    assert read_cache_hit_count(start_kernel_process("second")) == 0
