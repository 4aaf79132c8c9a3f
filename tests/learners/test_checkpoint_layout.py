"""A checkpoint numbers its arrays in the sorted order of the parameter groups, which must not change."""

import pytest

from tests.learners.environments import PrivilegedStateEnv, make_learner, make_vector_env

ACTOR_SHAPES = [(1, 4), (1, 2), (2, 4), (4, 2)]
CRITIC_SHAPES = [(1, 4), (1, 1), (3, 4), (4, 1)]
LOG_STD_SHAPE = (2,)
SINGLE_OUTPUT_HEAD_SHAPES = [(1, 1), (4, 1)]
SCALAR_SHAPE = ()


@pytest.mark.parametrize(
    ("learner_name", "settings", "weight_shapes"),
    [
        ("neural", {}, [*ACTOR_SHAPES, *SINGLE_OUTPUT_HEAD_SHAPES]),
        ("ppo", {"foresight": 1}, [*ACTOR_SHAPES, *CRITIC_SHAPES, LOG_STD_SHAPE, *SINGLE_OUTPUT_HEAD_SHAPES]),
    ],
)
def test_checkpoint_array_order_is_stable(learner_name, settings, weight_shapes):
    learner = make_learner(
        learner_name, make_vector_env(PrivilegedStateEnv), hidden=[4], optimizer="adam", **settings
    )
    parameter_shapes = [*weight_shapes, SCALAR_SHAPE]
    adam_shapes = [SCALAR_SHAPE, *parameter_shapes, *parameter_shapes]
    expected_shapes = {f"leaf{index}": shape for index, shape in enumerate(parameter_shapes + adam_shapes)}
    assert {name: array.shape for name, array in learner.get_state().items()} == expected_shapes
