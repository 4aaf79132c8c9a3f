"""The registered flip and hover tasks."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field

from jink.core.arrays import Array
from jink.core.errors import JinkError
from jink.tasks.flip import metrics
from jink.tasks.flip.config import FlipConfig
from jink.tasks.task import FailureCause, Figure, Split, Trajectories
from jink.vehicles.quadrotor.config import get_quadrotor_name

if TYPE_CHECKING:
    from jink.tasks.flip.env import BaseFlipEnv

_MANEUVER_SETTINGS = ("vehicle", "turns", "axis", "reverse", "dt_s", "physics_dt_s")


class Flip(FlipConfig):
    """Rotate a quadrotor through whole turns in one maneuver, and hover again at the starting point.

    | part | |
    |---|---|
    | observation | position from the hover point (3, m), world velocity (3, m/s), quaternion wxyz (4), |
    |             | body rates (3, rad/s), remaining angle (rad) |
    | action | rotor speeds from -1 (stopped) to 1 (maximum): front right, back right, back left, front left |
    | reward | for rotation progress; then for hovering, scaled by the flip's technique and compactness |
    | start | a hover disturbed on each axis by up to 0.1 m, 0.2 m/s, 0.1 rad and 0.3 rad/s |
    | end | truncated after `episode_s`; terminated when the state is out of bounds or diverges |

    With `conditions="hardware"`, the vehicle is imperfect, and flips are commanded at 2 s and 5 s.
    """

    name: ClassVar = "flip"
    is_termination_failure: ClassVar = True
    failure_causes: ClassVar[tuple[FailureCause, ...]] = metrics.FLIP_FAILURE_CAUSES
    compatibility_keys: ClassVar = ("turns", "axis", "reverse", "dt_s")
    training_only_settings: ClassVar = (
        "random_paths",
        "flip_jitter_s",
        "progress_reward",
        "compactness_scale",
    )

    @property
    def figures(self) -> tuple[Figure, ...]:  # type: ignore[override]
        if self.path != "fixed":
            return metrics.PATH_METRICS
        return metrics.FLIP_METRICS if self.name == "flip" else metrics.HOVER_METRICS

    def list_variants(self) -> dict[str, Self]:
        """Return the same maneuver and vehicle under the other benchmark's conditions."""
        conditions = "hardware" if self.conditions == "nominal" else "nominal"
        settings = {name: getattr(self, name) for name in _MANEUVER_SETTINGS}
        try:
            return {conditions: self.parse(settings | {"conditions": conditions})}
        except JinkError:  # the benchmark's center of mass lies outside a very small vehicle
            return {}

    def describe_episodes(self) -> str:
        maneuver = f"{self.turns}-turn {self.axis}s" if self.turns else "throws" if self.throw else "hovers"
        if self.path != "fixed":
            maneuver = "figures of eight"
        elif self.turns and self.flips != 1:
            maneuver = f"{self.flips}-flip flights" if self.flips else "hovers"
        suffix = ", with domain randomization" if self.scatter else ""
        if self.conditions == "hardware":
            suffix += ", under hardware conditions"
        return f"{maneuver} of the {get_quadrotor_name(self.vehicle)}{suffix}"

    def make_train_env(self, env_count: int, seed: int = 0, threads: int | None = None) -> BaseFlipEnv[Any]:
        if self.is_ideal:
            from jink.tasks.flip.env import FlipEnv  # imports Numba

            return FlipEnv(self, env_count, threads)
        from jink.tasks.flip.hardware.env import HardwareEnv

        return HardwareEnv(self, env_count, threads)

    def make_eval_env(self, split: Split, seed: int, episodes: range) -> BaseFlipEnv[Any]:
        env = self.make_train_env(len(episodes), threads=1)
        env.fix_rng_states(split.make_rng_states(seed, episodes))
        return env

    def judge(self, tracks: Trajectories) -> dict[str, Array]:
        return metrics.compute_episode_outcomes(self, tracks)

    def merit(self, figures: Mapping[str, float]) -> float:
        return metrics.compute_selection_score(self, figures)


class Hover(Flip):
    """Hold a hover or, with `throw`, recover from a throw. This is `Flip` with no turns."""

    name: ClassVar = "hover"
    failure_causes: ClassVar = metrics.HOVER_FAILURE_CAUSES

    turns: Annotated[int, Field(ge=0, le=0)] = 0
    """Number of full rotations, which is always 0."""
