"""Settings that are a range: a minimum and a maximum."""

from typing import Any

from pydantic import AfterValidator, BeforeValidator


def check_range_order(bounds: tuple[float, float]) -> tuple[float, float]:
    """Return `bounds`, or raise ValueError if the minimum exceeds the maximum."""
    low, high = bounds
    if low > high:
        raise ValueError(f"{low:g},{high:g} must give the minimum first, as in {high:g},{low:g}")
    return bounds


def _expand_to_range(value: Any) -> Any:
    """Return `value` as a list, with a single number repeated as both minimum and maximum."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * 2 if len(values) == 1 else values


def format_range(bounds: tuple[float, float]) -> str:
    """Return "MIN to MAX", or one number if they are equal."""
    low, high = bounds
    return f"{low:g} to {high:g}" if high > low else f"{low:g}"


Ordered = AfterValidator(check_range_order)
SingleValueAllowed = BeforeValidator(_expand_to_range)
"""In an annotation it precedes `CommaSeparated`, which therefore runs first."""
