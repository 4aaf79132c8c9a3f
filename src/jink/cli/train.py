"""`jink train`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from jink.cli.options import forward_options
from jink.cli.output import print_evaluations
from jink.core.errors import JinkError


def train_policy(
    task: str | None = None,
    /,
    *,
    learner: str | None = None,
    rule: str | None = None,
    seed: int | None = None,
    steps: str | None = None,
    world: str | None = None,
    vehicle: str | None = None,
    turns: int | None = None,
    reverse: bool | None = None,
    reward: str | None = None,
    out: Path | None = None,
    settings: Path | None = None,
    start_from: Annotated[str | None, Parameter(name="--from")] = None,
    sensor_from: Path | None = None,
    resume: Path | None = None,
    threads: int | None = None,
    tensorboard: bool = False,
    pdf: bool = False,
    **setting: str,
) -> None:
    """Train a policy, evaluate it on held-out test episodes, and write a run directory.

    Args:
        task: The task: drive, roam, navigate, race, hover, flip, fly, fly3d, or one that --import registers.
        learner: The learning algorithm: table, linear, neural, ppo or search.
        rule: The TD update rule of table, linear and neural: q or sarsa.
        seed: Random seed. The same seed gives the same policy.
        steps: Training budget in environment steps, such as 2e7.
        world: A named world, a TOML file, a ROS map, a Gazebo world, or a race track's centerline.
        vehicle: A car or a quadrotor: a preset or a TOML file.
        turns: Number of full rotations of a flip.
        reverse: Flip in the opposite direction.
        reward: The name of a reward function that a module given to --import registers.
        out: The run directory, which must be new or empty. By default runs/TASK-LEARNER-N.
        settings: A TOML file of settings, such as an earlier run's settings.toml.
        start_from: A policy to initialize from.
        sensor_from: A log of a robot's scans, from which to take the LIDAR's geometry, rate and dropout.
        resume: The directory of an interrupted run to continue.
        threads: The maximum number of threads. The result does not depend on the thread count.
        tensorboard: Write TensorBoard events to tensorboard/ in the run directory.
        pdf: Write each plot as a PDF file, beside its SVG file in plots/.
        setting: Any other setting, such as --beams 60. jink list TASK shows all settings.
    """
    import jink

    options = {
        "learner": learner,
        "rule": rule,
        "seed": seed,
        "steps": steps,
        "world": world,
        "vehicle": vehicle,
        "turns": turns,
        "reverse": reverse,
        "reward": reward,
        "out": out,
        "settings": settings,
        "start_from": start_from,
        "sensor_from": sensor_from,
    }
    process_options: dict[str, Any] = {"threads": threads, "tensorboard": tensorboard, "pdf": pdf}
    if not resume:
        run = forward_options(partial(jink.train, task), options | process_options, setting, "resume")
    elif task or setting or any(value is not None for value in options.values()):
        raise JinkError(
            "--resume uses the run's stored settings, and takes no other option but --threads, "
            "--tensorboard, --pdf and --import"
        )
    else:
        run = jink.resume(resume, **process_options)
    print_evaluations([run.evaluation, *run.comparisons])
    print(f"\nThe policy, its settings and its learning curve are in {run.folder}")
    print(f"Open {run.report} to see the report.")
