"""The fly3d benchmark in MuJoCo, written from the benchmark's description. It imports nothing from jink.

MuJoCo integrates the rigid body, detects collisions and casts the depth rays.
"""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

GRAVITY_M_S2 = 9.81
MASS_KG = 0.72
RADIUS_M = 0.27
MAX_SPEED_RAD_S = 838.0
TIME_CONSTANT_S = 0.02
THRUST_COEFFICIENT = 8.55e-6  # N per (rad/s)²
YAW_TORQUES_M = 0.016 * np.array([-1, 1, -1, 1])
ROTOR_DRAG = np.array([8.1e-5, 8.1e-5, 0])  # N per rad/s and m/s, along each body axis
BODY_DRAG = np.array([0.005, 0.005, 0.01])  # N per (m/s)²
HUBS_M = 0.17 / np.sqrt(2) * np.array([[1, -1, 0], [-1, -1, 0], [-1, 1, 0], [1, 1, 0]])

CONTROL_PERIOD_S = 0.02
SUBSTEP_COUNT = 4
SUBSTEP_S = CONTROL_PERIOD_S / SUBSTEP_COUNT
MAX_STEP_COUNT = 2_000
MAX_DEPTH_M = 10.0
OBSTACLE_BANDS_M = np.array([[4, 8], [12, 18], [22, 26]])


def make_pixel_rays():
    """Return [768, 3]: the point at a depth of 1 m in each pixel, row by row from the top left."""
    up = np.tan(np.radians(58 / 2)) * (1 - (np.arange(24) + 0.5) / 12)
    left = np.tan(np.radians(87 / 2)) * (1 - (np.arange(32) + 0.5) / 16)
    return np.array([(1, y, z) for z in up for y in left])


PIXEL_RAYS = make_pixel_rays()
RAY_LENGTHS = np.linalg.norm(PIXEL_RAYS, axis=1)


def format_geom(kind, center_m, size_m, attributes=""):
    position, size = (" ".join(map(str, values)) for values in (center_m, size_m))
    return f'<geom type="{kind}" pos="{position}" size="{size}" {attributes}/>'


def format_box(low_m, high_m):
    return format_geom("box", np.add(low_m, high_m) / 2, np.subtract(high_m, low_m) / 2)


def sample_hall_geoms(rng, is_sealed):
    """Yield the XML of the enclosure, the cross walls and the obstacles of one hall."""
    for axis, faces_m in enumerate([(0, 30), (-6, 6), (0, 4)]):
        for face_m, outward_sign in zip(faces_m, (-1, 1), strict=True):
            low_m, high_m = [0, -6, 0], [30, 6, 4]
            low_m[axis], high_m[axis] = sorted([face_m, face_m + outward_sign])
            yield format_box(low_m, high_m)
    for x_m in (10, 20):
        y_m, z_m = rng.uniform((-4.5, 1), (4.5, 3))
        panels_m = [
            ((-6, 0), (y_m - 0.8, 4)),
            ((y_m + 0.8, 0), (6, 4)),
            ((y_m - 0.8, 0), (y_m + 0.8, z_m - 0.8)),
            ((y_m - 0.8, z_m + 0.8), (y_m + 0.8, 4)),
        ]
        for low_m, high_m in [((-6, 0), (6, 4))] if is_sealed and x_m == 20 else panels_m:
            yield format_box((x_m - 0.1, *low_m), (x_m + 0.1, *high_m))

    def sample_center(min_z_m, max_z_m):
        band_lengths_m = np.ptp(OBSTACLE_BANDS_M, axis=1)
        band_m = rng.choice(OBSTACLE_BANDS_M, p=band_lengths_m / band_lengths_m.sum())
        return rng.uniform(*band_m), rng.uniform(-6, 6), rng.uniform(min_z_m, max_z_m)

    for _ in range(18):
        yield format_geom("cylinder", sample_center(2, 2), (rng.uniform(0.1, 0.4), 2))
    for _ in range(9):
        yield format_geom("cylinder", sample_center(0.5, 3.5), (0.1, rng.uniform(2, 6) / 2), 'zaxis="0 1 0"')
        yield format_geom("box", sample_center(0, 4), rng.uniform(0.5, 1.5, 3) / 2)


def build_hall(rng, is_sealed):
    """Return the MuJoCo data of a random hall, with the quadrotor at its start."""
    model = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <size memory="200K"/>
      <option timestep="{SUBSTEP_S}" gravity="0 0 {-GRAVITY_M_S2}"/>
      <worldbody>
        {"".join(sample_hall_geoms(rng, is_sealed))}
        <body pos="1.5 {rng.uniform(-4, 4)} 2">
          <freejoint/><inertial pos="0 0 0" mass="{MASS_KG}" diaginertia="7e-3 7e-3 12e-3"/>
          <geom type="sphere" size="{RADIUS_M}"/>
        </body>
      </worldbody>
    </mujoco>""")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return data


class HallSimulator:
    """Quadrotors in one hall each. A vehicle stops when it crashes or arrives."""

    def __init__(self, vehicle_count, speed_limit_m_s, seed, is_sealed=False):
        self._rng = rng = np.random.default_rng(seed)
        self._speed_limit_m_s = speed_limit_m_s
        self._halls = [build_hall(rng, is_sealed) for _ in range(vehicle_count)]
        self._goals_m = rng.uniform((28.5, -4, 1), (28.5, 4, 3), (vehicle_count, 3))
        self._imu_biases = rng.normal(0, np.repeat([0.002, 0.05], 3), (vehicle_count, 6))
        self._true_imu = np.tile([0, 0, 0, 0, 0, GRAVITY_M_S2], (vehicle_count, 1))
        hover_speed_rad_s = np.sqrt(MASS_KG * GRAVITY_M_S2 / 4 / THRUST_COEFFICIENT)
        self._rotor_speeds_rad_s = np.full((vehicle_count, 4), hover_speed_rad_s)
        self._delayed_commands_rad_s = self._rotor_speeds_rad_s.copy()
        self._depths_m = np.zeros((vehicle_count, len(PIXEL_RAYS)))
        self._step_count = 0
        self.has_crashed, self.has_arrived, self.has_exceeded_limit = np.zeros((3, vehicle_count), bool)
        self.durations_s = np.zeros(vehicle_count)
        self._read_states()

    @property
    def is_running(self):
        return ~(self.has_crashed | self.has_arrived) & (self._step_count < MAX_STEP_COUNT)

    @property
    def has_succeeded(self):
        return self.has_arrived & ~self.has_exceeded_limit

    def sample_observations(self):
        """Return the noisy observations [vehicles, 780]."""
        rng = self._rng
        if self._step_count % 2 == 0:
            self._render_depths()
        imu = rng.normal(self._true_imu + self._imu_biases, np.repeat([0.005, 0.1], 3))
        flows_m_s = self._attitudes.apply(self._velocities_m_s, inverse=True)[:, :2]
        flows_m_s = rng.normal(flows_m_s, 0.05 + 0.02 * abs(flows_m_s))
        goals_m = rng.normal(self._attitudes.apply(self._goals_m - self._positions_m, inverse=True), 0.05)
        limits_m_s = np.full((len(imu), 1), self._speed_limit_m_s)
        return np.hstack([imu, flows_m_s, goals_m, limits_m_s, self._depths_m], dtype=np.float32)

    def step(self, actions):
        """Simulate one control period with the previous `actions`, and store these for the next period."""
        is_running = self.is_running
        initial_velocities_m_s = self._velocities_m_s
        rotations_rad = 0
        for substep in range(SUBSTEP_COUNT):
            if substep == SUBSTEP_COUNT // 2:
                midpoint_attitudes = self._attitudes
            self._integrate_substep()
            rotations_rad += SUBSTEP_S * self._body_rates_rad_s
        accelerations_m_s2 = (self._velocities_m_s - initial_velocities_m_s) / CONTROL_PERIOD_S
        accelerations_m_s2[:, 2] += GRAVITY_M_S2
        specific_forces_m_s2 = midpoint_attitudes.apply(accelerations_m_s2, inverse=True)
        self._true_imu = np.hstack([rotations_rad / CONTROL_PERIOD_S, specific_forces_m_s2])
        self._delayed_commands_rad_s = (np.clip(actions, -1, 1) + 1) / 2 * MAX_SPEED_RAD_S

        speeds_m_s = np.linalg.norm(self._velocities_m_s, axis=1)
        is_at_goal = np.linalg.norm(self._goals_m - self._positions_m, axis=1) <= 0.5
        self.has_exceeded_limit |= self.is_running & (speeds_m_s > 1.25 * self._speed_limit_m_s)
        self.has_arrived |= self.is_running & is_at_goal & (speeds_m_s < 0.5)
        self.durations_s += CONTROL_PERIOD_S * is_running
        self._step_count += 1

    def _read_states(self):
        self._positions_m, attitudes_wxyz = np.hsplit(np.array([hall.qpos for hall in self._halls]), [3])
        self._velocities_m_s, self._body_rates_rad_s = np.hsplit(
            np.array([hall.qvel for hall in self._halls]), [3]
        )
        self._attitudes = Rotation.from_quat(attitudes_wxyz, scalar_first=True)

    def _integrate_substep(self):
        commands_rad_s = self._delayed_commands_rad_s
        half_decay = np.exp(-SUBSTEP_S / 2 / TIME_CONSTANT_S)
        speeds_rad_s = commands_rad_s + half_decay * (self._rotor_speeds_rad_s - commands_rad_s)
        self._rotor_speeds_rad_s = commands_rad_s + half_decay * (speeds_rad_s - commands_rad_s)

        airspeeds_m_s = self._attitudes.apply(self._velocities_m_s, inverse=True)
        hub_airspeeds_m_s = airspeeds_m_s[:, None] + np.cross(self._body_rates_rad_s[:, None], HUBS_M)
        thrusts_n = THRUST_COEFFICIENT * speeds_rad_s**2
        rotor_forces_n = -speeds_rad_s[..., None] * ROTOR_DRAG * hub_airspeeds_m_s
        rotor_forces_n[..., 2] += thrusts_n
        body_drags_n = np.linalg.norm(airspeeds_m_s, axis=1, keepdims=True) * BODY_DRAG * airspeeds_m_s
        torques_n_m = np.cross(HUBS_M, rotor_forces_n).sum(axis=1)
        torques_n_m[:, 2] += thrusts_n @ YAW_TORQUES_M
        # A free joint takes its force in the world frame, and its torque in the body frame.
        wrenches = np.hstack([self._attitudes.apply(rotor_forces_n.sum(axis=1) - body_drags_n), torques_n_m])
        for index in np.flatnonzero(self.is_running):
            hall = self._halls[index]
            hall.qfrc_applied = wrenches[index]
            mujoco.mj_step(hall.model, hall)
            self.has_crashed[index] = hall.ncon > 0
        self._read_states()

    def _render_depths(self):
        unit_rays = PIXEL_RAYS / RAY_LENGTHS[:, None]
        rotations = self._attitudes.as_matrix()
        geom_ids = np.empty(len(unit_rays), np.int32)
        ranges_m = np.empty(len(unit_rays))
        for index in np.flatnonzero(self.is_running):
            hall = self._halls[index]
            mujoco.mj_multiRay(
                hall.model,
                hall,
                self._positions_m[index],
                (unit_rays @ rotations[index].T).ravel(),
                geomgroup=None,
                flg_static=True,
                bodyexclude=1,
                geomid=geom_ids,
                dist=ranges_m,
                normal=None,
                nray=len(unit_rays),
                cutoff=mujoco.mjMAXVAL,
            )
            noise_factors = self._rng.normal(1, 0.01, len(ranges_m))
            depths_m = np.minimum(noise_factors * ranges_m / RAY_LENGTHS, MAX_DEPTH_M)
            self._depths_m[index] = np.where(self._rng.random(len(depths_m)) < 0.02, np.nan, depths_m)


def fly_halls(policy, vehicle_count, speed_limit_m_s, seed=0, is_sealed=False):
    """Fly `policy` through its public interface until every episode ends, and return the simulator."""
    simulator = HallSimulator(vehicle_count, speed_limit_m_s, seed, is_sealed)
    runner = policy.start(vehicle_count)
    while simulator.is_running.any():
        simulator.step(runner.act(simulator.sample_observations()))
    return simulator
