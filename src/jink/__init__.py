"""jink trains small robots by reinforcement learning.

```python
run = jink.train("drive")
print(jink.evaluate(run.policy))
jink.replay(run.policy, "drive.html")
```

Importing jink registers its Gymnasium environments. Everything else is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jink.core.errors import JinkError
from jink.tasks import TASKS, register, register_environment

if TYPE_CHECKING:
    from jink.evaluation.evaluation import evaluate
    from jink.interop.loading import load_policy
    from jink.interop.sb3 import make_sb3_env
    from jink.interop.wrapped_policy import wrap_policy
    from jink.routes.api import plan_path
    from jink.studies.api import study
    from jink.tasks.jax_api import make_jax_env
    from jink.training.api import resume, train
    from jink.training.custom_reward import register_reward
    from jink.visualization.replay import replay

__all__ = [
    "JinkError",
    "evaluate",
    "load_policy",
    "make_jax_env",
    "make_sb3_env",
    "plan_path",
    "register",
    "register_reward",
    "replay",
    "resume",
    "study",
    "train",
    "wrap_policy",
]

_DEFINING_MODULES = {
    "evaluate": "jink.evaluation.evaluation",
    "load_policy": "jink.interop.loading",
    "make_jax_env": "jink.tasks.jax_api",
    "make_sb3_env": "jink.interop.sb3",
    "plan_path": "jink.routes.api",
    "register_reward": "jink.training.custom_reward",
    "replay": "jink.visualization.replay",
    "resume": "jink.training.api",
    "study": "jink.studies.api",
    "train": "jink.training.api",
    "wrap_policy": "jink.interop.wrapped_policy",
}


def __getattr__(name: str) -> Any:
    if name not in _DEFINING_MODULES:
        raise AttributeError(f"module 'jink' has no attribute {name!r}")
    return getattr(importlib.import_module(_DEFINING_MODULES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)


for _name in TASKS:
    register_environment(_name)
