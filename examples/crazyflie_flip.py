"""Take off, flip once and land, with the controller from `jink export POLICY --format crazyflie`.

    pip install -e '.[crazyflie]'
    python examples/crazyflie_flip.py radio://0/80/2M/E7E7E7E7E7            # only prints the status
    python examples/crazyflie_flip.py radio://0/80/2M/E7E7E7E7E7 --arm      # flies

Read docs/crazyflie.md first. This has not flown on hardware.
Ctrl-C lands, and a second Ctrl-C stops the motors.
"""

import argparse
import sys
import time

import cflib.crtp
from cflib.crazyflie.log import LogConfig
from cflib.crazyflie.syncCrazyflie import SyncCrazyflie
from cflib.utils.reset_estimator import reset_estimator

MIN_HEIGHT_M = 1.0
HEIGHT_MARGIN_M = 0.2
CEILING_CLEARANCE_M = 0.6
TRANSIT_S = 3.0
HOVER_S = 3.0
POLL_S = 0.1
OUT_OF_TREE_CONTROLLER = "6"  # the value of the parameter stabilizer.controller
LOG_VARIABLES = ("jink.mode", "jink.fault", "jink.refusal", "jink.flipCount", "pm.vbat", "stateEstimate.z")


def start_logging(crazyflie):
    """Return a dictionary that always holds the latest value of each of `LOG_VARIABLES`."""
    status = {}
    config = LogConfig("jink", period_in_ms=100)
    for name in LOG_VARIABLES:
        config.add_variable(name)
    crazyflie.log.add_config(config)
    config.data_received_cb.add_callback(lambda _timestamp, values, _config: status.update(values))
    config.start()
    return status


def choose_height(crazyflie):
    """Return a height in meters at which the controller accepts a flip."""
    height_m = max(MIN_HEIGHT_M, float(crazyflie.param.get_value("jink.minFlipHeight")) + HEIGHT_MARGIN_M)
    if height_m + CEILING_CLEARANCE_M > float(crazyflie.param.get_value("jink.maxZ")):
        sys.exit(f"A flip from {height_m:.2f} m needs jink.maxZ over {height_m + CEILING_CLEARANCE_M:.2f} m.")
    return height_m


def wait_in_flight(crazyflie, duration_s, status=None):
    """Wait while resetting the watchdog, which stops the motors 1 s after this program or the radio fails."""
    for _ in range(round(duration_s / POLL_S)):
        crazyflie.supervisor.send_emergency_stop_watchdog()
        time.sleep(POLL_S)
        if status and status["jink.fault"]:
            sys.exit(f"The stock controller took over: jink.fault={status['jink.fault']}.")


def fly_mission(crazyflie, status, height_m, flip_count):
    """Arm, take off and flip. Land whatever happens."""
    crazyflie.param.set_value("jink.enable", 1)
    crazyflie.supervisor.send_arming_request(True)
    try:
        wait_in_flight(crazyflie, 2.0)  # the motors spin up
        if status["jink.fault"]:
            sys.exit(f"The controller is not ready: jink.fault={status['jink.fault']}.")
        try:
            crazyflie.high_level_commander.takeoff(height_m, TRANSIT_S, yaw=None)
            wait_in_flight(crazyflie, TRANSIT_S + HOVER_S, status)
            for _ in range(flip_count):
                previous_count = status["jink.flipCount"]
                crazyflie.param.set_value("jink.flip", 1)
                wait_in_flight(crazyflie, 1.0 + HOVER_S, status)
                if status["jink.flipCount"] == previous_count:
                    sys.exit(f"The flip was refused: jink.refusal={status['jink.refusal']}.")
        finally:
            crazyflie.high_level_commander.land(0.0, TRANSIT_S, yaw=None)
            wait_in_flight(crazyflie, TRANSIT_S)
    finally:
        crazyflie.high_level_commander.stop()
        crazyflie.supervisor.send_arming_request(False)
        crazyflie.param.set_value("jink.enable", 0)
        time.sleep(POLL_S)  # the radio sends the queued packets


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("uri", help="the Crazyflie's radio address")
    parser.add_argument("--arm", action="store_true", help="start the motors and fly")
    parser.add_argument("--flips", type=int, choices=range(6), default=1, help="0 only hovers")
    arguments = parser.parse_args()
    cflib.crtp.init_drivers()
    with SyncCrazyflie(arguments.uri) as link:
        link.wait_for_params()
        crazyflie = link.cf
        has_controller = crazyflie.param.toc.get_element_by_complete_name("jink.enable") is not None
        if not has_controller or crazyflie.param.get_value("stabilizer.controller") != OUT_OF_TREE_CONTROLLER:
            sys.exit("This Crazyflie does not run jink's controller: see docs/crazyflie.md.")
        status = start_logging(crazyflie)
        time.sleep(1.0)
        if not status:
            sys.exit("The Crazyflie sent no log data within 1 s.")
        height_m = choose_height(crazyflie)
        print(f"{status}\nIt would hover at {height_m:.2f} m.")
        if not arguments.arm:
            print("Nothing moves without --arm.")
            return
        reset_estimator(crazyflie)
        fly_mission(crazyflie, status, height_m, arguments.flips)


if __name__ == "__main__":
    main()
