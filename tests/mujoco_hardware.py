"""The flip under hardware conditions in MuJoCo, written from the benchmark's description, not jink's code."""

import math

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from tests import mujoco_reference as nominal

PERIOD_S = 0.02
INERTIA_KG_M2 = np.array([25e-6, 28e-6, 49e-6])


def sample_vehicles(rng, count):
    """Return the benchmark's random parameters for `count` vehicles."""
    return {
        "mass_kg": nominal.MASS_KG * rng.uniform(0.9, 1.1, count),
        "inertia_kg_m2": INERTIA_KG_M2 * rng.uniform(0.7, 1.3, (count, 3)),
        "lag_s": nominal.TIME_CONSTANT_S * rng.uniform(0.7, 1.3, count),
        "sag": rng.uniform(0.85, 1, count),
        "gains": rng.uniform(0.92, 1.08, (count, 4)),
        "center_of_mass_m": rng.uniform(-0.003, 0.003, (count, 3)) * (1, 1, 0),
        "latency_s": 0.005 * rng.integers(1, 7, count),
        "air": rng.uniform(0, 1, count),
    }


def sample_initial_states(rng, count):
    """Return rows of position, velocity, attitude and body rates, disturbed from a hover."""
    position_m, velocity_m_s, rotation_rad, rates_rad_s = (
        rng.uniform(-limit, limit, (count, 3)) for limit in (0.1, 0.2, 0.1, 0.3)
    )
    attitude = Rotation.from_rotvec(rotation_rad).as_quat(scalar_first=True)
    return np.hstack([position_m, velocity_m_s, attitude, rates_rad_s])


def build_model(vehicles, step_s, ground_z_m):
    """Return one model with a body for each vehicle. Bodies collide only with the ground."""
    bodies = motors = ""
    for index, mass_kg in enumerate(vehicles["mass_kg"]):
        sites = ""
        for rotor, (x, y, _) in enumerate(nominal.HUBS_M - vehicles["center_of_mass_m"][index]):
            site = f"rotor{index}_{rotor}"
            sites += f'<site name="{site}" pos="{x} {y} 0"/>'
            gears = ("1 0 0 0 0 0", "0 1 0 0 0 0", "0 0 1 0 0 0", "0 0 0 0 0 1")
            motors += "".join(f'<motor site="{site}" gear="{gear}"/>' for gear in gears)
        bodies += f"""<body><freejoint/><inertial pos="0 0 0" mass="{mass_kg}" diaginertia="3e-5 3e-5 3e-5"/>
          <geom type="box" size="0.035 0.035 0.015" contype="1" conaffinity="0"/>{sites}</body>"""
    ground = "" if ground_z_m is None else f'<geom type="plane" size="0 0 1" pos="0 0 {ground_z_m - 0.015}"/>'
    model = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <option timestep="{step_s}" integrator="RK4" gravity="0 0 {-nominal.GRAVITY_M_S2}"/>
      <worldbody>{ground}{bodies}</worldbody><actuator>{motors}</actuator>
    </mujoco>""")
    # The compiler rejects moments that violate the triangle inequality, as the benchmark's samples may.
    model.body_inertia[1:] = vehicles["inertia_kg_m2"]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


class MujocoBatch:
    """Imperfect vehicles, from `sample_vehicles`. With a ground, their rotors start at rest."""

    def __init__(self, vehicles, states, step_s=0.0025, ground_z_m=None):
        self._vehicles = vehicles
        self._step_s = step_s
        self._model = build_model(vehicles, step_s, ground_z_m)
        self._data = mujoco.MjData(self._model)
        self.position_m, self.attitude_wxyz = np.split(self._data.qpos.reshape(-1, 7), [3], axis=1)
        self.velocity_m_s, self.rates_rad_s = np.split(self._data.qvel.reshape(-1, 6), [3], axis=1)
        for view, values in zip(self._get_views(), np.split(states, [3, 6, 10], axis=1), strict=True):
            view[:] = values
        self._thrust_coefficients = nominal.THRUST_COEFFICIENT * vehicles["sag"][:, None]
        weight_n = vehicles["mass_kg"][:, None] * nominal.GRAVITY_M_S2
        hover_rad_s = np.sqrt(weight_n / 4 / self._thrust_coefficients) * np.ones(4)
        self._speeds_rad_s = hover_rad_s if ground_z_m is None else 0 * hover_rad_s
        self._delays = np.round(vehicles["latency_s"] / step_s).astype(int)
        self._commands_rad_s = np.stack([self._speeds_rad_s] * (self._delays.max() + 1))
        self.roll_angle_rad = np.zeros(len(states))
        self.peak_rate_rad_s = np.zeros(len(states))

    def _get_views(self):
        return self.position_m, self.velocity_m_s, self.attitude_wxyz, self.rates_rad_s

    @property
    def states(self):
        return np.hstack(self._get_views())

    @property
    def rotations(self):
        return Rotation.from_quat(self.attitude_wxyz, scalar_first=True)

    def measure_states(self, rng, setpoint_m=0, setpoint_m_s=0, heading_rad=0):
        """Return the first 13 observations, relative to the setpoint, with a random quaternion sign."""
        count = len(self.position_m)
        position_noise, velocity_noise, attitude_noise, rate_noise = rng.standard_normal((4, count, 3))
        to_setpoint_frame = Rotation.from_rotvec([0, 0, -heading_rad])
        rotations = to_setpoint_frame * self.rotations * Rotation.from_rotvec(0.01 * attitude_noise)
        return np.hstack(
            [
                to_setpoint_frame.apply(self.position_m - setpoint_m + 0.002 * position_noise),
                to_setpoint_frame.apply(self.velocity_m_s - setpoint_m_s + 0.02 * velocity_noise),
                rotations.as_quat(scalar_first=True) * rng.choice([-1, 1], (count, 1)),
                self.rates_rad_s + 0.02 * rate_noise,
            ]
        )

    def apply_actions(self, actions, duration_s=PERIOD_S):
        """Simulate `duration_s`, a multiple of the model's step."""
        fractions = (np.clip(actions, -1, 1) + 1) / 2
        commands_rad_s = np.where(fractions < 0.33, 0.15, fractions) * nominal.MAX_SPEED_RAD_S
        half_step_decay = np.exp(-self._step_s / 2 / self._vehicles["lag_s"])[:, None]
        for _ in range(round(duration_s / self._step_s)):
            self._commands_rad_s = np.concatenate([commands_rad_s[None], self._commands_rad_s[:-1]])
            delayed_rad_s = self._commands_rad_s[self._delays, np.arange(len(actions))]
            targets_rad_s = delayed_rad_s * np.sqrt(self._vehicles["gains"])
            midpoint_rad_s = targets_rad_s + (self._speeds_rad_s - targets_rad_s) * half_step_decay
            self._speeds_rad_s = targets_rad_s + (midpoint_rad_s - targets_rad_s) * half_step_decay
            self._set_rotor_forces(midpoint_rad_s)
            self.roll_angle_rad += self.rates_rad_s[:, 0] * self._step_s / 2
            mujoco.mj_step(self._model, self._data)
            self.roll_angle_rad += self.rates_rad_s[:, 0] * self._step_s / 2
            self.peak_rate_rad_s = np.maximum(self.peak_rate_rad_s, np.abs(self.rates_rad_s).max(axis=1))

    def _set_rotor_forces(self, speeds_rad_s):
        hubs_m = nominal.HUBS_M - self._vehicles["center_of_mass_m"][:, None]
        body_velocity_m_s = self.rotations.apply(self.velocity_m_s, inverse=True)
        airspeeds_m_s = body_velocity_m_s[:, None] + np.cross(self.rates_rad_s[:, None], hubs_m)
        forces_n = -speeds_rad_s[..., None] * airspeeds_m_s * nominal.ROTOR_DRAG
        forces_n[..., 2] += nominal.ROTOR_LIFT * (airspeeds_m_s[..., :2] ** 2).sum(axis=-1)
        forces_n *= self._vehicles["air"][:, None, None]
        thrusts_n = self._thrust_coefficients * speeds_rad_s**2
        forces_n[..., 2] += thrusts_n
        yaw_torques_n_m = thrusts_n * nominal.YAW_TORQUE_M * nominal.YAW_SIGNS
        self._data.ctrl = np.dstack([forces_n, yaw_torques_n_m]).ravel()


def fly_benchmark(policy, episode_count, seed):
    """Fly `policy` through its public interface, and return each episode's success and height span in m."""
    rng = np.random.default_rng(seed)
    mujoco_batch = MujocoBatch(sample_vehicles(rng, episode_count), sample_initial_states(rng, episode_count))
    runner = policy.start(episode_count)
    states = [mujoco_batch.states]
    roll_angles_rad = [mujoco_batch.roll_angle_rad.copy()]
    command_steps = (100, 250)
    for step in range(400):
        remaining_rad = np.zeros(episode_count)
        for command_step in command_steps:
            if 0 <= step - command_step < 100:
                remaining_rad = math.tau - (mujoco_batch.roll_angle_rad - roll_angles_rad[command_step])
        mujoco_batch.apply_actions(
            runner.act(np.column_stack([mujoco_batch.measure_states(rng), remaining_rad]))
        )
        states.append(mujoco_batch.states)
        roll_angles_rad.append(mujoco_batch.roll_angle_rad.copy())
    states = np.array(states)
    roll_angles_rad = np.array(roll_angles_rad)
    success = mujoco_batch.peak_rate_rad_s <= math.radians(2000)
    success &= np.linalg.norm(states[..., :3], axis=-1).max(axis=0) <= 1.5
    success &= np.abs(mujoco_batch.rotations.as_euler("ZYX", degrees=True)[:, 0]) <= 20
    for command_step in command_steps:
        steps = slice(command_step, command_step + 151)
        success &= check_flip(states[steps], roll_angles_rad[steps] - roll_angles_rad[command_step])
    return success, np.ptp(states[..., 2], axis=0)


def check_flip(states, angles_rad):
    """Apply the flip's success rule to the 3 s after a command, as [steps, episodes, ...]."""
    position_m, velocity_m_s, attitude, rates_rad_s = np.split(states, [3, 6, 10], axis=-1)
    up_z = 1 - 2 * (attitude[..., 1] ** 2 + attitude[..., 2] ** 2)
    inverts_once = np.sum((up_z[:-1] >= -0.7) & (up_z[1:] < -0.7), axis=0) == 1
    is_mid_flip = np.abs(angles_rad - math.pi) <= math.pi / 2
    is_one_maneuver = np.all((rates_rad_s[..., 0] > 6) | ~is_mid_flip, axis=0)
    is_settled = (
        (up_z > math.cos(math.radians(10)))
        & (np.linalg.norm(position_m, axis=-1) < 0.15)
        & (np.linalg.norm(velocity_m_s, axis=-1) < 0.3)
    )
    has_final_angle = np.abs(angles_rad[-1] - math.tau) <= math.radians(30)
    return inverts_once & is_one_maneuver & has_final_angle & is_settled[-26:].all(axis=0)
