"""Compiles the Crazyflie controller with the test doubles in `firmware/`, and calls it through ctypes."""

import ctypes
import shutil
import tempfile
from enum import IntEnum
from pathlib import Path

import numpy as np

from tests.export.compiled_policy import STRICT_FLAGS, run_tool

DOUBLES_DIRECTORY = Path(__file__).parent / "firmware"
FIRMWARE_HEADERS = (
    "FreeRTOS app controller controller_pid log param platform_defaults pm queue static_mem task"
)
BYTE_VARIABLES = {"enable", "flip", "mode", "fault", "refusal", "flipCount", "latencyMs"}

# These numbers are documented, so they are repeated here instead of being read from the source.
Mode = IntEnum("Mode", "STOCK POLICY FLIP", start=0)
Fault = IntEnum("Fault", "NONE INPUT ACTION VOLUME TIMEOUT TILT INCOMPLETE_FLIP THRUST", start=0)
Refusal = IntEnum("Refusal", "NONE INACTIVE TOO_SOON LOW BOUNDARY BATTERY UNSETTLED", start=0)
DISABLED, ABSOLUTE, VELOCITY = range(3)
LEGACY_MODE = 0
FORCE_MODE = 2

STRUCTURES = {
    "setpoint": [
        ("yaw_deg", "f4"),
        ("yaw_rate_deg_s", "f4"),
        ("attitude_xyzw", "f4", 4),
        ("position_m", "f4", 3),
        ("velocity_m_s", "f4", 3),
        ("position_modes", "i4", 3),
        ("yaw_mode", "i4"),
        ("quaternion_mode", "i4"),
    ],
    "sensors": [("gyro_deg_s", "f4", 3)],
    "state": [("attitude_xyzw", "f4", 4), ("position_m", "f4", 3), ("velocity_m_s", "f4", 3)],
    "control": [("thrust", "f4"), ("normalized_forces", "f4", 4), ("mode", "i4")],
}


def compile_controller(source_directory, build_directory, *flags, use_probe_policy=False):
    """Compile the files that the exported Kbuild lists, and return the path of the library."""
    for name in FIRMWARE_HEADERS.split():
        (build_directory / f"{name}.h").write_text('#include "firmware_api.h"\n')
    _, _, *object_names = (source_directory / "Kbuild").read_text().split()
    paths = {name: (source_directory / name).with_suffix(".c") for name in object_names}
    if use_probe_policy:
        paths["jink_policy.o"] = DOUBLES_DIRECTORY / "probe_policy.c"
    library_path = build_directory / "controller.so"
    run_tool(
        "cc", *STRICT_FLAGS, *flags, "-D_XOPEN_SOURCE=600", "-shared", "-fPIC", "-Wl,-Bsymbolic",
        *(f"-I{path}" for path in (source_directory, build_directory, DOUBLES_DIRECTORY)), *paths.values(),
        DOUBLES_DIRECTORY / "scheduler.c", DOUBLES_DIRECTORY / "stock_controller.c",
        "-lm", "-o", library_path,
    )  # fmt: skip
    return library_path


class Firmware:
    """A newly started firmware. `setpoint`, `sensors`, `state` and `control` are views of its structures."""

    def __init__(self, library_path):
        # A copy of the library has its own static variables.
        self.library = ctypes.CDLL(shutil.copy(library_path, tempfile.mkdtemp(dir=Path.cwd())))
        for name, fields in STRUCTURES.items():
            setattr(self, name, self.get_array(name, fields)[0])
        self.state["attitude_xyzw"] = [0, 0, 0, 1]
        self.library.controllerOutOfTreeInit()

    def get_array(self, name, dtype, count=1):
        """Return a writable view [count] of the global variable `name`."""
        storage_type = ctypes.c_byte * (np.dtype(dtype).itemsize * count)
        return np.frombuffer(storage_type.in_dll(self.library, name), dtype)

    def get_integer(self, name):
        return self.get_array(name, "i4").item()

    def set_parameters(self, **values):
        for name, value in values.items():
            self._get_variable("parameter", name).value = value

    def read_log(self, name):
        return self._get_variable("log", name).value

    def run_ticks(self, tick_count):
        self.library.run_ticks(tick_count)

    def _get_variable(self, prefix, name):
        value_type = ctypes.c_uint8 if name in BYTE_VARIABLES else ctypes.c_float
        return ctypes.POINTER(value_type).in_dll(self.library, f"{prefix}_{name}").contents
