"""The schema of a study file."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from jink.core.config import Count, Positive, Seed, Settings
from jink.core.errors import JinkError

FORMAT = 1
MAX_EVALUATION_COUNT = 100_000
QUICK_SEED_COUNT = 4
QUICK_EPISODE_COUNT = 32
QUICK_STEP_FRACTION = 0.1
FIRST_TUNING_SEED = 1_000_000
DEFAULT_TUNING_SEED_COUNT = 2

_ValueList = Annotated[
    list[Any],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    Field(min_length=1),
]


def format_setting(value: Any) -> str:
    """Return the label of a setting's `value`, with a list as comma-separated items."""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


class StudyConfig(Settings):
    """The keys of a study file."""

    question: str = ""
    """The question shown on the page."""
    task: str
    """The name of the task."""
    seeds: Annotated[Count, Field(ge=2)] = 10
    """Number of trials of each arm."""
    first_seed: Annotated[Seed, Field(le=FIRST_TUNING_SEED - MAX_EVALUATION_COUNT)] = 0
    """The first of the consecutive seeds. Change it to replicate a study on independent samples."""
    episodes: Annotated[Count, Field(le=1_000_000)] = 200
    """Number of test episodes of each trial."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Settings shared by all arms."""
    vary: dict[str, _ValueList] = Field(default_factory=dict)
    """One comparison for each setting, with an arm for each value."""
    arms: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A comparison of named arms. The key `baseline` or `policy` selects a policy that is not trained."""
    each: dict[str, _ValueList] = Field(default_factory=dict)
    """Conditions: every comparison is repeated for each combination of these values."""
    test: dict[str, _ValueList] = Field(default_factory=dict)
    """Test conditions: every policy is evaluated with each combination of these values."""
    step_sizes: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.4, 1.0, 2.5)
    """Learning rate scales that each arm tries on validation episodes."""
    tuning_seeds: Count = DEFAULT_TUNING_SEED_COUNT
    """Number of trials for each learning rate scale."""
    measures: tuple[str, ...] = ()
    """Metrics that the answer reports; by default the task's primary metric."""
    target: float | None = None
    """Threshold of the primary metric for `steps_to_target` and `cpu_s_to_target`."""
    limits: dict[str, float] = Field(default_factory=dict)
    """Thresholds by metric. The answer reports which arms satisfy them, in place of the best arm."""
    quick: dict[str, Any] = Field(default_factory=dict)
    """Keys that replace the others under --quick."""

    @model_validator(mode="after")
    def _check_comparisons(self) -> Self:
        if not self.vary and not self.arms:
            raise ValueError("the study defines no comparison: add a [vary] table, such as beams = [10, 20]")
        compared_names = set(self.vary).union(*self.arms.values())
        if repeated_names := sorted(compared_names & set(self.each)):
            raise ValueError(
                f"{repeated_names[0]} is both compared and under [each]; remove one of the two entries"
            )
        for name, values in [*self.vary.items(), *self.each.items(), *self.test.items()]:
            if len(set(map(format_setting, values))) < len(values):
                raise ValueError(f"{name} = {values!r:.100} repeats a value; expected distinct values")
        return self

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        arms_per_condition = sum(map(len, self.vary.values())) + len(self.arms)
        arm_count = arms_per_condition * math.prod(map(len, self.each.values()))
        trial_count = arm_count * (self.seeds + self.tuning_seeds * len(self.step_sizes))
        evaluation_count = trial_count * math.prod(map(len, self.test.values()))
        if evaluation_count > MAX_EVALUATION_COUNT:
            raise ValueError(
                f"trials times tests is {evaluation_count:,}, over the limit of {MAX_EVALUATION_COUNT:,}"
            )
        return self

    def make_quick_variant(self) -> Self:
        """Return the configuration for --quick: fewer seeds and episodes, no tuning, and `[quick]` applied.

        Raises:
            JinkError: If the `[quick]` table is invalid.
        """
        defaults: dict[str, Any] = {
            "seeds": min(self.seeds, QUICK_SEED_COUNT),
            "episodes": min(self.episodes, QUICK_EPISODE_COUNT),
        }
        if "step_sizes" not in self.quick:
            defaults |= {"step_sizes": (1,), "tuning_seeds": DEFAULT_TUNING_SEED_COUNT}
        try:
            variant = self.replace(**defaults | self.quick)
        except JinkError as error:
            raise JinkError(f"under [quick]: {error}") from None
        if "quick" in self.quick:
            raise JinkError("[quick] cannot contain the key quick")
        return variant.replace(settings=self.settings | variant.settings)
