"""The metrics that a task adds if it has moving obstacles."""

from jink.core.array_spec import ArrayField, ArraySpec
from jink.core.arrays import Array
from jink.tasks.task import FailureCause, Figure, Trajectories

CONTACT_SPEC = ArraySpec(ArrayField("moved_into_obstacle"), ArrayField("was_hit"))
"""The last fields of the ground-truth state, which are 1 after a collision with a moving obstacle.

The car moved into the obstacle if, at the first contact, its contact point was moving toward the obstacle.
"""

CONTACT_METRICS = (
    Figure("moved_into_obstacle", "moved into a moving obstacle", "rate", better="lower"),
    Figure("was_hit", "was hit by a moving obstacle", "rate", better="lower"),
)
CONTACT_FAILURE_CAUSES = tuple(
    FailureCause(metric.key, metric.label, metric.key) for metric in CONTACT_METRICS
)


def compute_contact_outcomes(trajectories: Trajectories, state_spec: ArraySpec) -> dict[str, Array]:
    """Return the outcomes of `CONTACT_METRICS` for each episode, if `state_spec` has their fields."""
    names = [name for name in CONTACT_SPEC.fields if name in state_spec]
    return {name: state_spec.get_field(trajectories.last(), name) > 0 for name in names}
