"""`jink eval`."""

import gc
from functools import partial
from json import dumps

from jink.cli.options import forward_options
from jink.cli.output import print_evaluations

_GC_THRESHOLD = 100_000  # with the default, collections take a tenth of the time of the imports


def evaluate_policy(
    policy: str,
    /,
    *,
    task: str | None = None,
    episodes: str = "1000",
    seed: int = 0,
    json: bool = False,
    **setting: str,
) -> None:
    """Evaluate a policy on held-out test episodes.

    Args:
        policy: A run directory, a policy file, an ONNX file, a shipped policy, a baseline, or module:name.
        task: The task of a function, or of an ONNX model that jink did not export.
        episodes: Number of episodes, each in a separate world.
        seed: Random seed. The same seed gives every policy the same episodes.
        json: Print one JSON object.
        setting: An override of a task setting, such as --world maze. For a real car, also
            --safety-filter true|false, and the speed cap and the margins of jink robot.
    """
    gc.set_threshold(_GC_THRESHOLD)
    from jink.evaluation.evaluation import evaluate_with_baseline

    options = {"task": task, "episodes": episodes, "seed": seed}
    evaluations = forward_options(partial(evaluate_with_baseline, policy), options, setting, "json")
    if json:
        result = evaluations[0].plain()
        if len(evaluations) > 1:
            result["baseline"] = evaluations[1].plain()
        if len(evaluations) > 2:
            result["other_baselines"] = [evaluation.plain() for evaluation in evaluations[2:]]
        print(dumps(result))
    else:
        print_evaluations(evaluations)
