"""`examples/crazyflie_flip.py`, with a mock in place of cflib."""

import runpy
import sys
import time
from operator import attrgetter
from pathlib import Path
from unittest.mock import MagicMock, call

import pytest

EXAMPLE_PATH = Path(__file__).parents[2] / "examples/crazyflie_flip.py"
CFLIB_MODULES = "crtp crazyflie crazyflie.log crazyflie.syncCrazyflie utils utils.reset_estimator"
ARM = [call.param.set_value("jink.enable", 1), call.supervisor.send_arming_request(True)]
TAKE_OFF = call.high_level_commander.takeoff(1.25, 3.0, yaw=None)
FLIP = call.param.set_value("jink.flip", 1)
LAND = call.high_level_commander.land(0.0, 3.0, yaw=None)
DISARM = [
    call.high_level_commander.stop(),
    call.supervisor.send_arming_request(False),
    call.param.set_value("jink.enable", 0),
]
WATCHDOG = call.supervisor.send_emergency_stop_watchdog()


class MockCrazyflie:
    """Replaces cflib and `time.sleep`. `events` maps a command to a function that runs after it is sent."""

    def __init__(self, monkeypatch):
        self.cflib = MagicMock()
        self.crazyflie = self.cflib.crazyflie.syncCrazyflie.SyncCrazyflie().__enter__().cf
        self.cflib.crazyflie.syncCrazyflie.SyncCrazyflie().__exit__.return_value = False
        self.parameters = {"stabilizer.controller": "6", "jink.minFlipHeight": "1.05", "jink.maxZ": "2.2"}
        self.crazyflie.param.get_value.side_effect = self.parameters.get
        self.status = dict.fromkeys(["jink.fault", "jink.refusal", "jink.flipCount"], 0)
        self.events = [
            (FLIP, lambda: self.status.update({"jink.flipCount": self.list_commands().count(FLIP)}))
        ]
        self._monkeypatch = monkeypatch
        monkeypatch.setitem(sys.modules, "cflib", self.cflib)
        for name in CFLIB_MODULES.split():
            monkeypatch.setitem(sys.modules, f"cflib.{name}", attrgetter(name)(self.cflib))
        monkeypatch.setattr(time, "sleep", self._deliver_log_data)

    def _deliver_log_data(self, duration_s):
        for command, handle_command in self.events:
            if self.list_commands()[-1:] == [command]:
                handle_command()
        (callback,) = self.cflib.crazyflie.log.LogConfig().data_received_cb.add_callback.call_args.args
        callback(0, self.status, None)

    def list_commands(self):
        """Return every call to the Crazyflie, other than reads, logging and the watchdog."""
        ignored_prefixes = ("param.get_value", "param.toc", "log.", "supervisor.send_emergency_stop_watchdog")
        return [
            command for command in self.crazyflie.mock_calls if not command[0].startswith(ignored_prefixes)
        ]

    def run_example(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["crazyflie_flip.py", "mock://", *arguments])
        runpy.run_path(str(EXAMPLE_PATH), run_name="__main__")


@pytest.fixture
def mock(monkeypatch):
    return MockCrazyflie(monkeypatch)


def raise_keyboard_interrupt():
    raise KeyboardInterrupt


def test_nothing_is_commanded_without_arm(mock, capsys):
    mock.run_example("--flips", "2")
    assert mock.list_commands() == []
    assert WATCHDOG not in mock.crazyflie.mock_calls
    mock.cflib.utils.reset_estimator.reset_estimator.assert_not_called()
    assert "--arm" in capsys.readouterr().out


@pytest.mark.parametrize("flip_count", [0, 2])
def test_armed_example_takes_off_flips_and_lands(mock, flip_count):
    mock.run_example("--arm", "--flips", str(flip_count))
    assert mock.list_commands() == [*ARM, TAKE_OFF, *[FLIP] * flip_count, LAND, *DISARM]
    calls = mock.crazyflie.mock_calls
    assert calls.index(WATCHDOG) < calls.index(TAKE_OFF)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("stabilizer.controller", "1", "does not run jink's controller"),
        ("jink.maxZ", "1.8", "needs jink.maxZ"),
    ],
)
def test_example_refuses_other_controller_and_low_ceiling(mock, name, value, message):
    mock.parameters[name] = value
    with pytest.raises(SystemExit, match=message):
        mock.run_example("--arm")
    assert mock.list_commands() == []


@pytest.mark.parametrize(
    ("trigger", "status", "expected_commands"),
    [
        (ARM[-1], {"jink.fault": 7}, []),
        (TAKE_OFF, {"jink.fault": 3}, [TAKE_OFF, LAND]),
        (FLIP, {"jink.refusal": 5}, [TAKE_OFF, FLIP, LAND]),
    ],
)
def test_fault_or_refusal_ends_flight(mock, trigger, status, expected_commands):
    mock.events = [(trigger, lambda: mock.status.update(status))]
    ((name, code),) = status.items()
    with pytest.raises(SystemExit, match=f"{name}={code}"):
        mock.run_example("--arm", "--flips", "2")
    assert mock.list_commands() == [*ARM, *expected_commands, *DISARM]


@pytest.mark.parametrize("triggers", [[TAKE_OFF], [TAKE_OFF, LAND]], ids=["once", "twice"])
def test_keyboard_interrupt_lands_and_disarms(mock, triggers):
    mock.events = [(trigger, raise_keyboard_interrupt) for trigger in triggers]
    with pytest.raises(KeyboardInterrupt):
        mock.run_example("--arm")
    assert mock.list_commands() == [*ARM, TAKE_OFF, LAND, *DISARM]
