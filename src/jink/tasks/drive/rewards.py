"""The reward of the drive task."""

from jink.backends import ops
from jink.backends.ops import Condition, Real, equation
from jink.vehicles.car.simple import STRAIGHT

COLLISION_REWARD = -1.0


@equation
def compute_reward(action: Real, collided: Condition, straight_reward: Real) -> Real:
    """Return `COLLISION_REWARD` after a collision, `straight_reward` for a straight step, and otherwise 0."""
    # Actions are unpredictable, and a comparison would compile to a branch. Both turns are 1 from `STRAIGHT`.
    is_straight = 1 - (action - STRAIGHT) * (action - STRAIGHT)
    return ops.where(collided, COLLISION_REWARD, straight_reward * is_straight)
