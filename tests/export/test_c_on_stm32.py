"""The exported C on QEMU's STM32F405, the Crazyflie's processor. `pytest -n0 -s` prints the measurements."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import jink
from jink.export.c.sources import generate_policy_sources
from tests.export.compiled_policy import STRICT_FLAGS, record_observations, run_tool, write_sources

PROGRAM_DIRECTORY = Path(__file__).parent / "stm32"
PROCESSOR_FLAGS = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
CYCLES_PER_INSTRUCTION = 0.168  # with -icount shift=0 an instruction takes 1 ns, and the clock is 168 MHz


class Measurements(NamedTuple):
    actions: np.ndarray
    max_instruction_count: int
    max_stack_bytes: int
    ram_bytes: int
    flash_bytes: int


def run_on_stm32(policy, observation_sequence, optimization):
    directory = write_sources(generate_policy_sources(policy))
    run_tool(
        "arm-none-eabi-gcc", *PROCESSOR_FLAGS, *STRICT_FLAGS, optimization, "-I.", "-nostartfiles",
        "--specs=nano.specs", "-Wl,--gc-sections,-z,noexecstack", "-T", PROGRAM_DIRECTORY / "stm32f405.ld",
        PROGRAM_DIRECTORY / "main.c", "jink_policy.c", "-lm", "-o", "program.elf", cwd=directory,
    )  # fmt: skip
    observation_sequence.astype("<f4").tofile(directory / "observations.bin")
    run_tool(
        "qemu-system-arm", "-machine", "netduinoplus2", "-nodefaults", "-display", "none",
        "-icount", "shift=0", "-semihosting-config", "enable=on,target=native", "-kernel", "program.elf",
        cwd=directory,
    )  # fmt: skip
    words = np.fromfile(directory / "measurements.bin", "<u4").reshape(len(observation_sequence) + 1, -1)
    instruction_counts = words[:, 0] / CYCLES_PER_INSTRUCTION
    stack_bytes = words[:, 1]
    assert instruction_counts[0] == pytest.approx(100_000, abs=20)
    assert stack_bytes[0] == 256
    _, section_sizes = run_tool("arm-none-eabi-size", directory / "program.elf").splitlines()
    text_bytes, data_bytes, bss_bytes = map(int, section_sizes.split()[:3])
    return Measurements(
        words[1:, 2:].view("<f4"),
        round(instruction_counts[1:].max()),
        int(stack_bytes[1:].max()),
        data_bytes + bss_bytes,
        text_bytes + data_bytes,
    )


@pytest.mark.parametrize(
    ("name", "optimization"),
    [
        ("flip-hardware", "-Os"),
        ("flip-hardware", "-O2"),
        *(pytest.param(name, "-Os", marks=pytest.mark.long) for name in ("drive", "navigate-jackal", "fly")),
    ],
)
def test_policy_matches_runner_on_stm32(name, optimization):
    policy = jink.load_policy(name)
    observation_sequence = record_observations(name)
    measurements = run_on_stm32(policy, observation_sequence, optimization)
    runner = policy.start(1)
    expected_actions = [runner.act(observation[None]).ravel() for observation in observation_sequence]
    max_error = np.abs(measurements.actions - expected_actions).max()
    print(name, optimization, measurements._replace(actions=None), f"{max_error=:.1e}")
    assert max_error < 1e-4
    if name == "flip-hardware":
        assert measurements.max_instruction_count < 150_000
        assert measurements.max_stack_bytes < 600
        assert measurements.ram_bytes + measurements.max_stack_bytes < 8_000
