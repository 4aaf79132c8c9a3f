"""Training of fly3d: the multirate wrapper, the reward, the teacher and a short run."""

import numpy as np
import pytest

import jink
from jink.tasks.fly3d.privileged import PRIVILEGED_SPEC
from jink.tasks.fly3d.rewards import RewardWeights, StepMeasures, compute_reward_terms
from jink.tasks.fly3d.task import Fly3d
from jink.tasks.task import Split
from jink.training.config import RunConfig
from jink.training.custom_reward import apply_reward
from jink.training.multirate_wrapper import wrap_with_adapter

ENV_COUNT = 4
CRUISE = StepMeasures(
    progress_m=0.04,
    record_progress_m=0.04,
    departure_m_s=2,
    sideslip_m_s=0,
    speed_m_s=2,
    speed_limit_m_s=2,
    clearance_m=1,
    goal_distance_m=9,
)


def make_wrapper(**settings):
    config = RunConfig.resolve({"task": "fly3d", **settings})
    env = config.task.make_eval_env(Split.TEST, 0, range(ENV_COUNT))
    return wrap_with_adapter(env, config.adapter, include_privileged=True), config


def test_wrapper_matches_policy_runner():
    policy = jink.load_policy("fly3d")
    wrapper, config = make_wrapper(
        decision_s=policy.adapter.decision_s, max_climb_m_s=policy.adapter.max_climb_m_s
    )
    env = config.task.make_eval_env(Split.TEST, 0, range(ENV_COUNT))
    runner = policy.start(ENV_COUNT)
    observations, _ = env.reset()
    features, _ = wrapper.reset()
    for _ in range(10):
        outputs = policy.model.compute_outputs(np, policy.weights, features["actor"])
        features, rewards, *_ = wrapper.step(policy.model.select_actions(np, outputs))
        expected_rewards = 0
        for _ in range(config.adapter.decision_interval):
            observations, period_rewards, *_ = env.step(runner.act(observations))
            expected_rewards += period_rewards
        np.testing.assert_allclose(rewards, expected_rewards, atol=1e-5)
    np.testing.assert_allclose(wrapper.env.get_true_state(), env.get_true_state(), atol=1e-4)


def test_episode_that_ends_within_a_step_gets_custom_rewards_and_then_one_reset_step():
    wrapper, _ = make_wrapper(time_limit_s=0.2)  # 10 periods: two decisions and a half
    wrapper = apply_reward(wrapper, lambda info: np.ones(ENV_COUNT), "constant")
    wrapper.reset()
    steps = [wrapper.step(np.zeros((ENV_COUNT, 4), np.float32)) for _ in range(5)]
    observations, rewards, _, truncated, _ = zip(*steps, strict=True)
    np.testing.assert_array_equal(np.array(rewards)[:, 0], [4, 4, 2, 0, 4])
    np.testing.assert_array_equal(np.array(truncated)[:, 0], [False, False, True, False, False])
    np.testing.assert_array_equal(observations[2]["actor"], observations[1]["actor"])


def test_teacher_heads_for_the_opening_and_gives_no_label_when_sealed():
    def get_initial_privileged(**settings):
        task = Fly3d.parse({"world": "door", "progress": "path", "start": (6, 0, 1), **settings})
        env = task.make_eval_env(Split.TEST, 0, range(8))
        env.reset()
        return PRIVILEGED_SPEC.unpack(env.get_privileged_observations())

    fields = get_initial_privileged()
    has_detour = fields["detour"] > 0.3
    assert has_detour.any()
    assert (np.abs(fields["teacher_action"][has_detour, 1]) > 0.1).all()
    sealed_fields = get_initial_privileged(sealed=1)
    assert sealed_fields["is_unreachable"].all()
    assert not sealed_fields["teacher_action"].any()


def test_reward_prefers_progress_to_search_and_search_to_waiting():
    def compute_rate_per_s(**changes):
        return (
            sum(
                compute_reward_terms(
                    CRUISE._replace(**changes), False, False, RewardWeights(12, 2), dt_s=0.02
                )
            )
            / 0.02
        )

    assert compute_rate_per_s() == pytest.approx(1)
    assert compute_rate_per_s(progress_m=-0.04, record_progress_m=0) == pytest.approx(-0.3)
    assert compute_rate_per_s(
        progress_m=0, record_progress_m=0, departure_m_s=0, speed_m_s=0
    ) == pytest.approx(-0.6)


def test_given_route_is_trained_in_its_own_world_only():
    config = RunConfig.resolve({"task": "fly3d", "world": "empty-room", "goal": (5, 0, 1)})
    assert config.training_task.world == config.task.world
    assert RunConfig.resolve({"task": "fly3d"}).training_task.world.generator == "mixture"


@pytest.mark.long
@pytest.mark.parametrize(
    ("settings", "min_success_rate"), [({"speed_limit_m_s": (2, 4)}, 0.92), ({"preset": "crazyflie"}, 0.8)]
)
def test_default_training_reaches_goals(settings, min_success_rate):
    assert jink.train("fly3d", **settings).evaluation["success"].value >= min_success_rate
