"""The base class of all settings: frozen, validated records whose errors are one line long."""

import re
import tomllib
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import BeforeValidator, Field

from jink.core.errors import JinkError, UnknownNameError
from jink.core.files import expand_path

MAX_TOML_BYTES = 4 * 2**20


def _parse_scientific_notation(value: Any) -> Any:
    """Convert `value` to a float if it is a string in scientific notation, such as "2.5e7"."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d+", value) else value


def _split_list(value: Any) -> Any:
    """Split `value` into a list if it is a comma-separated string, such as "64,64"."""
    return re.findall(r"[^][(),\s]+", value) if isinstance(value, str) else value


Count = Annotated[int, BeforeValidator(_parse_scientific_notation), Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
CommaSeparated = BeforeValidator(_split_list)


def make_optional_field(default: Any) -> Any:
    """Return a field that is stored only if it differs from `default`."""
    return Field(default, exclude_if=lambda value: value == default)


class Settings(pydantic.BaseModel):
    """The base class of every group of settings. The docstring under a field is its help text."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def __eq__(self, other: object) -> bool:
        """Compare the fields. Pydantic also compares cached properties, which raises for arrays."""
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in type(self).model_fields
        )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_booleans_as_numbers(cls, values: Any) -> Any:
        """Reject a boolean in `values` for a non-boolean field. An option without a value parses as True."""
        for name, field in cls.model_fields.items():
            if (
                isinstance(values, Mapping)
                and isinstance(values.get(name), bool)
                and field.annotation is not bool
            ):
                raise ValueError(f"{name} cannot be {values[name]}: the option needs a value")
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, and return the settings object.

        Raises:
            JinkError: If a name is unknown, or a value is missing or invalid.
        """
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            # A misspelled name also causes a "missing" error, so report the unknown name first.
            error_details = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
            if error_details["type"] == "extra_forbidden" and len(error_details["loc"]) == 1:
                raise UnknownNameError("setting", error_details["loc"][0], cls.get_setting_names()) from None
            raise JinkError(_format_validation_error(cls, error_details)) from None

    @classmethod
    def from_subset(cls, values: Mapping[str, Any]) -> Self:
        """Validate the entries of `values` that are settings of `cls`, and ignore all other entries."""
        return cls.parse({name: values[name] for name in cls.get_setting_names() if name in values})

    @classmethod
    def get_setting_names(cls) -> list[str]:
        """Return the names that `parse` accepts."""
        return list(cls.model_fields)

    def iter_fields(self) -> Iterator[tuple[str, Any, str | None]]:
        """Yield each setting's name, value and help text."""
        return (
            (name, getattr(self, name), field.description) for name, field in type(self).model_fields.items()
        )

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return self.parse({name: getattr(self, name) for name in type(self).model_fields} | changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the values in a form that JSON and TOML can store."""
        return self.model_dump(mode="json", exclude_none=True)

    def expand_values(self) -> dict[str, Any]:
        """Return the values by option name. Parsing the result gives an equal object.

        A nested group is flattened if its fields are options too, so that each field can be
        classified as explicit or default. `infer_explicit_values` tries to remove the keys in order.
        """
        return self.to_dict()

    def find_superseded_settings(self, overrides: Mapping[str, Any]) -> Collection[str]:
        """Return the names of the settings that belong to a group that `overrides` replaces entirely."""
        return ()

    def find_unused_settings(self) -> dict[str, str]:
        """Return the settings that have no effect given the other values, each with the reason."""
        return {}

    def check_settings_used(self, names: Collection[str]) -> None:
        """Raise JinkError if one of the settings in `names` has no effect."""
        reject_unused_settings(names, self.find_unused_settings())


def reject_unused_settings(names: Collection[str], reasons: Mapping[str, str]) -> None:
    """Raise JinkError for the first of `names` that `reasons` lists as having no effect."""
    for name in names:
        if name in reasons:
            raise JinkError(f"{name} has no effect {reasons[name]}")


def _iter_settings_classes(annotation: Any) -> Iterator[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _iter_settings_classes(argument)


def _format_validation_error(settings_class: type[Settings], error_details: Mapping[str, Any]) -> str:
    *parents, setting_name = error_details["loc"] or ("",)
    for parent in parents:
        if parent in settings_class.model_fields:
            settings_class = next(
                _iter_settings_classes(settings_class.model_fields[parent].annotation), settings_class
            )
    location = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in error_details["loc"])
    match error_details["type"]:
        case "extra_forbidden":
            message = str(UnknownNameError("setting", setting_name, settings_class.get_setting_names()))
            parent_location = location.removesuffix(str(setting_name)).strip()
            return f"{parent_location}: {message}" if parent_location else message
        case "literal_error":
            quoted_choices = error_details["ctx"]["expected"].replace(" or", ",").split(", ")
            choices = [choice.strip("'") for choice in quoted_choices]
            return str(UnknownNameError(location, error_details["input"], choices))
        case "tuple_type" if isinstance(error_details["input"], Mapping):
            return f"{location} is an array of tables: write [[{location}]], not [{location}]"
        case "missing":
            return f"{location} is missing"
        case "value_error":
            message = str(error_details["ctx"]["error"])
            return f"{location}: {message}" if location else message
    reason = error_details["msg"].removeprefix("Input ").replace("tuple", "list").replace("Tuple", "the list")
    return f"{location} cannot be {error_details['input']!r:.60}: {reason}"


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`, of at most `MAX_TOML_BYTES` bytes.

    Raises:
        JinkError: If the file cannot be read or parsed.
    """
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise ValueError(f"the file is over the limit of {MAX_TOML_BYTES >> 20} MB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " "))
    except OSError as error:
        raise JinkError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise JinkError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise JinkError(f"cannot read {path} as TOML: {error}") from error


def resolve_named[T](
    kind: str, specification: Any, presets: Mapping[str, T], parse: Callable[[Mapping[str, Any]], T]
) -> T:
    """Resolve a name, the path of a TOML file or a table of settings to a settings object.

    Args:
        kind: The noun for the object in error messages, such as "car".
        specification: A name, a path, a table, or a settings object, which is returned unchanged.
        presets: The built-in objects, by name.
        parse: Validates a table of settings.

    Returns:
        The settings.

    Raises:
        JinkError: If `specification` is an unknown name, or an invalid file or table.
    """
    if isinstance(specification, Settings):
        return typing.cast(T, specification)
    if isinstance(specification, Mapping):
        return parse(specification)
    if str(specification) in presets:
        return presets[str(specification)]
    path = expand_path(str(specification))
    if not path.suffix and not path.is_file():
        raise UnknownNameError(kind, str(specification), presets)
    table = read_toml(path)
    try:
        return parse(table)
    except JinkError as error:
        raise JinkError(f"{path}: {error}") from None
