"""The record of what was skipped, or could not be read, while an SDF world was loaded."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from jink.core.errors import JinkError

MAX_ELEMENT_COUNT = 100_000
_MAX_LISTED_NAMES = 10
_MAX_SUGGESTED_EXCLUSIONS = 40


class FatalLoadError(JinkError):
    """An error of the whole world, such as an exceeded limit, after which no further model is tried."""


@dataclass
class LoadReport:
    """Collects the errors of all models, so that one message can name every model to exclude."""

    actors: list[str] = field(default_factory=list)
    excluded_models: list[str] = field(default_factory=list)
    visual_only_models: list[str] = field(default_factory=list)
    out_of_plane_count: int = 0
    _errors: dict[str, str] = field(default_factory=dict)
    _element_count: int = 0

    def count_element(self) -> None:
        """Count one model or collision.

        Raises:
            FatalLoadError: If the count exceeds `MAX_ELEMENT_COUNT`.
        """
        self._element_count += 1
        if self._element_count > MAX_ELEMENT_COUNT:
            raise FatalLoadError(
                f"the world is over the limit of {MAX_ELEMENT_COUNT:,} models and collisions"
            )

    @contextmanager
    def collect_errors(self, model_name: str) -> Iterator[None]:
        """Record a `JinkError` from the body against `model_name`, and continue."""
        try:
            yield
        except FatalLoadError:
            raise
        except JinkError as error:
            self._errors.setdefault(model_name, str(error))

    def raise_errors(self, exclusions: tuple[str, ...]) -> None:
        """Raise the first recorded error, if any, with the option that excludes all unreadable models.

        Args:
            exclusions: The current value of `exclude_models`, which the suggested value extends.

        Raises:
            JinkError: If any model could not be read.
        """
        if not self._errors:
            return
        model_name, cause = next(iter(self._errors.items()))
        if len(self._errors) > _MAX_SUGGESTED_EXCLUSIONS:
            raise JinkError(
                f"model {model_name!r}: {cause}. In all, {len(self._errors)} models are unreadable "
                f"({_format_names(list(self._errors))}); --exclude-models omits them by name or glob pattern"
            )
        subject = "this model" if len(self._errors) == 1 else f"all {len(self._errors)} unreadable models"
        names = shlex.quote(",".join([*exclusions, *self._errors]))
        raise JinkError(f"model {model_name!r}: {cause}. To omit {subject}, pass --exclude-models {names}")

    def format_warnings(self, laser_height_m: float) -> list[str]:
        """Return one line for each kind of content that is not an obstacle."""
        summary = f"shapes omitted, above or below {laser_height_m:g} m: {self.out_of_plane_count}"
        return [summary, *self.format_omitted_models()]

    def format_omitted_models(self) -> list[str]:
        """Return one line for each reason for which models were omitted."""
        warnings = []
        for label, names in [
            ("models omitted, with no collision shape", self.visual_only_models),
            ("models omitted by exclude_models", self.excluded_models),
            ("actors omitted", self.actors),
        ]:
            if names:
                warnings.append(f"{label}: {_format_names(names)}")
        return warnings


def _format_names(names: list[str]) -> str:
    remainder = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {remainder} more" if remainder > 0 else "")
