"""The registry of learners. A learner depends only on a Gymnasium vector environment, not on a task.

To add a learner, subclass `jink.learners.learner.Learner` in a new module and add the class to `LEARNERS`.
"""

import pkgutil
from typing import Any

from jink.core.errors import get_choice

# Classes are given by import path, so that listing the learners imports neither Numba nor JAX.
LEARNERS = {
    "table": "jink.learners.td_lambda:TableLearner",
    "linear": "jink.learners.td_lambda:LinearLearner",
    "neural": "jink.learners.neural_q:NeuralQ",
    "ppo": "jink.learners.ppo:Ppo",
    "search": "jink.learners.cem:Cem",
}


def get_learner_class(name: str) -> type[Any]:
    """Import a registered learner.

    Args:
        name: A key of `LEARNERS`.

    Returns:
        The subclass of `Learner`.

    Raises:
        UnknownNameError: If `name` is not registered.
    """
    return pkgutil.resolve_name(get_choice("learner", name, LEARNERS))
