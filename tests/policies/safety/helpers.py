"""Drives one safety filter with synthetic scans."""

import numpy as np

from jink.deploy.transforms import Pose2D, ProjectedFrame
from jink.policies.safety.filter import SafetyFilter
from jink.policies.safety.motion import Action, Frame, MotionEstimate, Velocity
from jink.policies.safety.settings import SafetySettings
from jink.vehicles.car.config import PRESETS
from tests.deploy.scenes import DEGREE, make_scan


class FilterHarness:
    """A filter whose scanner has one beam in each degree."""

    def __init__(self, vehicle, scan_range_m=np.inf, **settings):
        self.car = PRESETS[vehicle]
        self.origin_m = complex(*self.car.laser_m)
        self.filter = SafetyFilter(
            self.car, SafetySettings.parse(settings), self.car.dt_s, scan_range_m, self.origin_m
        )
        self.time_s = 0.0

    def add_scan(self, circles=(), walls=(), position_m=0j, half_view_deg=180):
        """Advance by one period, scan the scene from `position_m`, and return the remembered points."""
        self.time_s += self.car.dt_s
        mount = ProjectedFrame(self.origin_m)
        scan = make_scan(circles, mount, -180 * DEGREE, pose=Pose2D(position_m), walls=walls)
        ranges_m = np.where(abs(np.arange(360) - 180) > half_view_deg, np.nan, scan.ranges_m)
        return self.filter.add_scan(ranges_m, self.origin_m, 0.0, Frame(position_m, 1 + 0j), self.time_s)

    def filter_action(self, action, speed_m_s=0.0):
        """Return the filtered `action` of a car that drives straight at `speed_m_s`."""
        velocity = Velocity(speed_m_s, 0.0)
        return self.filter.filter_action(Action(*action), MotionEstimate(velocity, velocity, 0.0)).action
