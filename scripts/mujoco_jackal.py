"""A skid-steered Clearpath Jackal in MuJoCo, which shares no code with jink's planar model.

python scripts/mujoco_jackal.py prints its response to constant commands.

Masses, inertias, dimensions, friction and the controller's settings are those of jackal.urdf.xacro and
control.yaml in Clearpath's github.com/jackal/jackal at 0d8d76f. As in that Gazebo model, the wheels follow
their setpoints, and only the tires' friction limits the acceleration.
"""

from dataclasses import dataclass
from typing import Literal

import mujoco
import numpy as np
from mujoco.rollout import rollout

WHEELBASE_M = 0.262
TRACK_M = 0.37559
WHEEL_RADIUS_M = 0.098
AXLE_HEIGHT_M = 0.0345  # above the chassis frame
MAX_TWIST = np.array([2.0, 4.0])  # m/s and rad/s
MAX_ACCELERATION = np.array([20.0, 25.0])  # m/s² and rad/s²
# A large rotor inertia with a deadbeat gain makes a wheel follow its setpoint at any time step.
ROTOR_INERTIA_KG_M2 = 1.0

WHEEL_SIDES = np.array([1, -1, 1, -1])  # 1 is left
WHEEL_ENDS = np.array([1, 1, -1, -1])  # 1 is front

_STATE_KIND = mujoco.mjtState.mjSTATE_FULLPHYSICS
# The columns of a state, after the time: the chassis's free joint and the four hinges, then their velocities.
_X = 1
_Y = 2
_ATTITUDE_WXYZ = slice(4, 8)
_WHEEL_ANGLES = slice(8, 12)
_VELOCITY_X = 12
_VELOCITY_Y = 13
_YAW_RATE = 17
_WHEEL_RATES = slice(18, 22)


@dataclass(frozen=True)
class JackalSettings:
    friction: float = 0.5
    """Coulomb friction coefficient of the tires."""
    separation_multiplier: float = 1.5
    """Ratio of the track that the controller and the odometry assume to the true track."""
    localization: Literal["wheels", "imu", "exact"] = "wheels"
    """Source of the estimated pose: the wheels, the wheels and a drift-free heading, or the true pose."""
    latency_s: float = 0.05
    """Delay of a command, as in the planar benchmark."""
    lag_s: float = 0.1
    """Time constant of the wheels' setpoints, as in the planar benchmark."""
    step_s: float = 0.005
    """Physics time step."""


def build_model(settings):
    """Return the MuJoCo model. Each tire touches the ground at one point, as a crowned tire does."""
    wheels = "".join(
        f"""<body pos="{end * WHEELBASE_M / 2} {side * TRACK_M / 2} {AXLE_HEIGHT_M}">
          <joint name="wheel{index}" axis="0 1 0" armature="{ROTOR_INERTIA_KG_M2}"/>
          <geom size="{WHEEL_RADIUS_M}" conaffinity="0"/>
          <inertial pos="0 0 0" mass="0.477" diaginertia="0.0013 0.0024 0.0013"/>
        </body>"""
        for index, (end, side) in enumerate(zip(WHEEL_ENDS, WHEEL_SIDES, strict=True))
    )
    servos = "".join(f'<velocity joint="wheel{index}"/>' for index in range(len(WHEEL_SIDES)))
    return mujoco.MjModel.from_xml_string(f"""<mujoco>
      <option timestep="{settings.step_s}" cone="elliptic"/>
      <default>
        <geom friction="{settings.friction}"/>
        <velocity kv="{ROTOR_INERTIA_KG_M2 / settings.step_s}"/>
      </default>
      <worldbody>
        <geom type="plane" size="0 0 1"/>
        <body pos="0 0 {WHEEL_RADIUS_M - AXLE_HEIGHT_M}">
          <freejoint/>
          <inertial pos="0.012 0.002 0.067" mass="16.523"
                    fullinertia="0.3136 0.3922 0.4485 -0.0008 0.0164 -0.0009"/>
          {wheels}
        </body>
      </worldbody>
      <actuator>{servos}</actuator>
    </mujoco>""")


class JackalBatch:
    """Independent robots on an empty floor. Positions are complex numbers x + iy, in meters."""

    def __init__(self, settings, robot_count, position_m=0j, heading_rad=0.0):
        self._settings = settings
        self._model = build_model(settings)
        self._data = mujoco.MjData(self._model)
        self._data.qpos[:2] = position_m.real, position_m.imag
        self._data.qpos[3:7] = np.cos(heading_rad / 2), 0, 0, np.sin(heading_rad / 2)
        state = np.empty(mujoco.mj_stateSize(self._model, _STATE_KIND))
        mujoco.mj_getState(self._model, self._data, state, _STATE_KIND)
        self._states = np.tile(state, (robot_count, 1))
        self._delayed_commands = np.zeros((robot_count, round(settings.latency_s / settings.step_s), 2))
        self._setpoints = np.zeros((robot_count, 2))
        half_track_m = settings.separation_multiplier * TRACK_M / 2
        self._twist_to_wheel_rates = np.array([np.ones(4), -WHEEL_SIDES * half_track_m]) / WHEEL_RADIUS_M
        self._wheel_rates_to_twist = np.linalg.pinv(self._twist_to_wheel_rates)
        self.estimated_positions_m = np.full(robot_count, position_m)
        self.estimated_headings_rad = np.full(robot_count, heading_rad)

    def get_poses(self):
        """Return the true positions and headings."""
        return _extract_poses(self._states)

    def get_wheel_twists(self):
        """Return [robots, 2]: the speed and the yaw rate according to the wheels' encoders."""
        return self._states[:, _WHEEL_RATES] @ self._wheel_rates_to_twist

    def get_true_twists(self):
        """Return [robots, 3]: the true forward speed, leftward speed and yaw rate."""
        _, headings_rad = self.get_poses()
        velocities_m_s = self._states[:, _VELOCITY_X] + 1j * self._states[:, _VELOCITY_Y]
        velocities_m_s *= np.exp(-1j * headings_rad)
        return np.column_stack([velocities_m_s.real, velocities_m_s.imag, self._states[:, _YAW_RATE]])

    def select_robots(self, mask):
        """Keep only the robots where `mask` is true."""
        self._states = self._states[mask]
        self._delayed_commands = self._delayed_commands[mask]
        self._setpoints = self._setpoints[mask]
        self.estimated_positions_m = self.estimated_positions_m[mask]
        self.estimated_headings_rad = self.estimated_headings_rad[mask]

    def apply_commands(self, commands, duration_s):
        """Hold `commands` [robots, 2], a speed and a yaw rate, for `duration_s`.

        Returns:
            The true positions and headings after each physics step, each [robots, steps].
        """
        setpoints = self._compute_setpoints(commands, round(duration_s / self._settings.step_s))
        states, _ = rollout(self._model, self._data, self._states, setpoints @ self._twist_to_wheel_rates)
        self._update_pose_estimates(np.concatenate([self._states[:, None], states], axis=1))
        self._states = states[:, -1].copy()
        return _extract_poses(states)

    def _compute_setpoints(self, commands, step_count):
        """Return [robots, steps, 2]: `commands` after the limits, the latency and the lag."""
        step_s = self._settings.step_s
        held_commands = np.repeat(np.clip(commands, -MAX_TWIST, MAX_TWIST)[:, None], step_count, axis=1)
        setpoints, self._delayed_commands = np.split(
            np.concatenate([self._delayed_commands, held_commands], axis=1), [step_count], axis=1
        )
        lag_gain = 1 - np.exp(-step_s / self._settings.lag_s) if self._settings.lag_s else 1
        max_change = MAX_ACCELERATION * step_s
        for step in range(step_count):
            self._setpoints += np.clip(
                lag_gain * (setpoints[:, step] - self._setpoints), -max_change, max_change
            )
            setpoints[:, step] = self._setpoints
        return setpoints

    def _update_pose_estimates(self, states):
        """Update the estimated poses from the `states` [robots, 1 + steps, size] of one control period."""
        positions_m, headings_rad = _extract_poses(states)
        increments = np.diff(states[..., _WHEEL_ANGLES], axis=1) @ self._wheel_rates_to_twist
        distances_m, turns_rad = np.moveaxis(increments, -1, 0)
        if self._settings.localization != "wheels":
            turns_rad = np.diff(np.unwrap(headings_rad))
        midpoints_rad = self.estimated_headings_rad[:, None] + turns_rad.cumsum(axis=1) - turns_rad / 2
        displacements_m = distances_m * np.exp(1j * midpoints_rad)
        if self._settings.localization == "exact":
            displacements_m = np.diff(positions_m)
        self.estimated_positions_m += displacements_m.sum(axis=1)
        self.estimated_headings_rad += turns_rad.sum(axis=1)


def _extract_poses(states):
    w, x, y, z = np.moveaxis(states[..., _ATTITUDE_WXYZ], -1, 0)
    return states[..., _X] + 1j * states[..., _Y], np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def print_step_responses(settings):
    """Print the motion after a yaw rate is commanded, at each of several constant speeds."""
    commands = np.array([(speed, rate) for speed in (0, 0.5, 1, 2) for rate in (0.5, 1, 2, 4)])
    robots = JackalBatch(settings, len(commands))
    robots.apply_commands(commands * [1, 0], 1.5)
    period_s = 0.01
    twists = []
    for _ in range(150):
        robots.apply_commands(commands, period_s)
        twists.append(np.hstack([robots.get_true_twists(), robots.get_wheel_twists()]))
    final_twists = np.mean(twists[-50:], axis=0)
    rise_times_s = period_s * (1 + np.argmax(np.array(twists)[..., 2] >= 0.63 * final_twists[:, 2], axis=0))
    print(
        "command m/s, rad/s | true forward, left, yaw rate | wheels m/s, rad/s | 63% of the yaw rate after s"
    )
    for row in np.column_stack([commands, final_twists, rise_times_s]):
        print("{:4.1f} {:4.1f} | {:5.2f} {:5.2f} {:5.2f} | {:5.2f} {:5.2f} | {:4.2f}".format(*row))


if __name__ == "__main__":
    print_step_responses(JackalSettings())
