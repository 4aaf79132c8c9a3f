"""The user-facing exceptions, and helpers that raise them."""

import difflib
import importlib
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType

_MODULES_WITHOUT_3_15_BUILD = ("cyclonedds", "jax2onnx", "onnx", "onnxruntime")
_MIN_SIMILARITY = 0.7  # difflib ratio; one wrong letter in four gives 0.75
_MAX_COMPARED_LENGTH = 100
_MAX_LISTED_CHOICES = 10


class JinkError(ValueError):
    """An error that the user can fix. Its message is one line that names the cause."""


class UnknownNameError(JinkError):
    """`UnknownNameError(kind, name, choices)`: `name` is not in `choices`. Suggests the closest match."""

    def __str__(self) -> str:
        kind, name, choices = self.args
        choices = list(choices)
        suggestion = find_close_match(str(name), choices)
        hint = f"; did you mean {suggestion!r}?" if suggestion else ""
        listing = f" (choices: {', '.join(choices)})" if 1 < len(choices) <= _MAX_LISTED_CHOICES else ""
        return f"unknown {kind} {name!r:.100}{hint}{listing}"


def find_close_match(name: str, choices: Iterable[str]) -> str | None:
    """Return the entry of `choices` that is most similar to `name` or has `name` as a prefix, or None."""

    def normalize_name(text: str) -> str:
        return text[:_MAX_COMPARED_LENGTH].lower().lstrip("-").replace("-", "_")

    query = normalize_name(name)
    choices_by_key = {normalize_name(choice): choice for choice in choices}
    matches = difflib.get_close_matches(query, choices_by_key, n=1, cutoff=_MIN_SIMILARITY)
    matches += sorted((key for key in choices_by_key if key.startswith(f"{query}_")), key=len)
    return choices_by_key[matches[0]] if matches else None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, which depends on the optional dependency group `extra`.

    Raises:
        JinkError: If a dependency is missing. The message has the command that installs `extra`.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        has_no_build = error.name in _MODULES_WITHOUT_3_15_BUILD and sys.version_info >= (3, 15)
        version_hint = " under Python 3.14" if has_no_build else ""
        raise JinkError(
            f"this needs {error.name}: install jink with the extra {extra}{version_hint}, "
            f"as with pip install -e '.[{extra}]' in a clone"
        ) from error


def get_choice[T](kind: str, name: object, choices: Mapping[str, T]) -> T:
    """Return `choices[name]`.

    Raises:
        UnknownNameError: If `name` is not a key of `choices`. `kind` is the noun in the message.
    """
    if not isinstance(name, str) or name not in choices:
        raise UnknownNameError(kind, name, choices)
    return choices[name]
