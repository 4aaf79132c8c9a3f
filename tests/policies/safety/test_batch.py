import numpy as np
import pytest

from jink.deploy.resampling import Resampler
from jink.deploy.sim_server import make_sensor_messages
from jink.deploy.transforms import ProjectedFrame
from jink.policies.safety.batch import BatchSafetyFilter
from jink.policies.safety.filter import SafetyFilter
from jink.policies.safety.motion import Action, Frame, MotionEstimate, Velocity
from jink.policies.safety.settings import SafetySettings
from jink.tasks import make_task
from jink.tasks.task import Split
from jink.vehicles.car.config import PRESETS

CAR_COUNT = 3
LEGS = [{"at_m": (x_m, y_m), "radius_m": 0.003} for x_m in (1, 2.2, 3.4) for y_m in (1, 2.2, 3.4)]


@pytest.mark.parametrize("vehicle", ["f1tenth", "turtlebot3", "jackal"])
def test_the_kernels_agree_with_the_robots_filter_under_random_actions(vehicle):
    task = make_task("roam", {"vehicle": vehicle, "world": {"size_m": 4.4, "circle": LEGS}, "start_room": 0})
    car = task.vehicle
    settings = SafetySettings(swerve=True, max_speed_m_s=2)
    mount = ProjectedFrame(complex(*car.laser_m))
    env = task.make_rewardless_eval_env(Split.TEST, 0, range(CAR_COUNT))
    observations, _ = env.reset(seed=0)
    batch = BatchSafetyFilter(car, settings, CAR_COUNT)
    filters = [SafetyFilter(car, settings, car.dt_s, car.range_m, mount.position_m) for _ in range(CAR_COUNT)]
    resampler = Resampler(car)
    rng = np.random.default_rng(0)
    changed_count = 0
    remembered_count = 0
    for step in range(120):
        if step % 40 == 0:
            requested = rng.uniform((-0.5, -0.3), (1.5, 0.3), (CAR_COUNT, 2)) * (
                car.speed_m_s,
                car.turn_limit,
            )
        states = env.get_true_state()
        poses = states[:, :4].copy().view(complex)
        predicted = batch._predicted_velocities.copy()
        policy_observations = batch.add_scans(observations.copy(), poses)
        applied = batch.filter_actions(requested, observations[:, -2:])
        for index, safety_filter in enumerate(filters):
            scan = make_sensor_messages(task, observations[index], states[index], 1)[-1]
            resampled = resampler.resample_scan(scan, mount)
            remembered_m = safety_filter.add_scan(
                resampled.polar.ranges_m, mount.position_m, 0.0, Frame(*poses[index]), step * car.dt_s
            )
            expected_ranges_m = resampler.add_points(resampled.beam_ranges_m, remembered_m)
            np.testing.assert_allclose(policy_observations[index, :-2], expected_ranges_m, atol=1e-5)
            motion = MotionEstimate(
                Velocity(*observations[index, -2:].tolist()), Velocity(*predicted[index]), 0.0
            )
            expected = safety_filter.filter_action(Action(*requested[index]), motion)
            assert applied[index] == pytest.approx(expected.action, abs=1e-5)
            changed_count += expected.scale < 1
            remembered_count += len(remembered_m)
        observations, *_ = env.step(applied)
    assert changed_count > 0
    assert remembered_count > 0


def test_arrays_of_the_wrong_shape_are_rejected():
    batch = BatchSafetyFilter(PRESETS["turtlebot3"], SafetySettings(), 2)
    with pytest.raises(ValueError, match="scans of 360 beams"):
        batch.add_scans(np.ones((2, 100), np.float32), np.ones((2, 2), complex))
    with pytest.raises(ValueError, match=r"the shape \(2, 2\)"):
        batch.filter_actions(np.ones((3, 2)), np.ones((3, 2)))
