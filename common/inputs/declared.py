"""Building blocks for the models that users write as files."""

import difflib
import re
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from ..comparing.patterns import OPERATORS, is_comparison
from ..models import Frozen
from ..values import is_number

T = TypeVar("T")
ID = r"\w[\w.:@+=-]{0,99}"
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
SPAN = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*", re.IGNORECASE)


def validation_error(message: str, *at: str | int) -> PydanticCustomError:
    """A validation error that points below the model that raises it, so that its line can be found."""
    return PydanticCustomError("mistake", "{message}", {"message": message, "at": at})


def unknown_name(what: str, name: str, valid: Iterable[str]) -> str:
    names = sorted(valid)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5):
        return f"unknown {what} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {what} {name!r}; " + (f"there are: {', '.join(names)}" if names else "there are none")


def is_stored(info: ValidationInfo) -> bool:
    """Whether a document is read back from its stored JSON. It must then open without the plug-ins that it names."""
    return info.mode == "json"


class SkippedKeys(set[str]):
    """As the context of a validation, it has unknown keys skipped instead of refused, and collects them."""


class Declared(Frozen):
    """The base of every model that users write in a file. It refuses an unknown key, and names the nearest one."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    @cache
    def keys_allowed(cls) -> frozenset[str]:
        return frozenset(field.alias or name for name, field in cls.model_fields.items())

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn a shorthand into the full mapping."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any, info: ValidationInfo) -> Any:
        value = cls.expand(value)
        if not isinstance(value, dict):
            return value
        if isinstance(info.context, SkippedKeys):
            info.context.update(value.keys() - cls.keys_allowed())
            return {key: part for key, part in value.items() if key in cls.keys_allowed()}
        for key in value:
            if key not in cls.keys_allowed():
                raise validation_error(unknown_name("key", key, cls.keys_allowed()), key)
        return value

    def one_of(self, *names: str) -> str:
        """Returns the one of these keys that is given. Raises a validation error unless there is exactly one."""
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) != 1:
            options = ", ".join(name.rstrip("_") for name in names)
            raise validation_error(f"give exactly one of: {options}", *given[1:2])
        return given[0]


def parse_duration(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is no duration; write it like 30s, 10m or 4h")
    if not isinstance(value, str):
        return value
    if SPAN.sub("", value.strip()) or not value.strip():
        raise ValueError(f"{value!r} is no duration; write it like 30s, 10m or 4h")
    return sum(float(amount) * UNITS[unit.lower()] for amount, unit in SPAN.findall(value))


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
    return pattern


def _pattern(pattern: Any) -> Any:
    if is_comparison(pattern):
        _regex(str(pattern.get("matches", "")))
        if "tolerance" in pattern and not (is_number(pattern.get("equals")) and is_number(pattern["tolerance"])):
            raise ValueError("tolerance is a number, and goes with a number under equals")
    elif isinstance(pattern, dict):
        for key, part in pattern.items():
            # A misspelt comparison would be read as a field and match nothing, which `absent` takes for a pass.
            if key not in OPERATORS and difflib.get_close_matches(key, ["at_least", "at_most", "one_of"], 1, 0.85):
                raise ValueError(unknown_name("comparison", key, OPERATORS))
            _pattern(part)
    return pattern


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


Duration = Annotated[float, BeforeValidator(parse_duration, json_schema_input_type=str | float), Field(ge=0)]
Regex = Annotated[str, AfterValidator(_regex)]
Pattern = Annotated[dict[str, Any], AfterValidator(_pattern)]
Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, or its one item alone."""


def added_field(default: Any = None) -> Any:
    """Declares a key that is left out of dumps until it is used, so that the digests of older files stay the same."""
    return Field(default, exclude_if=lambda value: value == default)


class NeededForRollback(Frozen):
    """A stored document that must open even if a later release has put keys in it that this one does not know."""

    unknown_keys: tuple[str, ...] = added_field(())
    """The keys that were skipped. With any, it may be used to take traffic away, but not to give it."""

    @classmethod
    def from_stored(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            skipped = SkippedKeys()
            document = cls.model_validate_json(text, context=skipped)
            return document.read_without(tuple(sorted(skipped)))

    def read_without(self, keys: tuple[str, ...]) -> Self:
        return self.model_copy(update={"unknown_keys": keys})
