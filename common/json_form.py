"""Turns an agent's own values into JSON data and back, in an interpreter that may have only the standard library.

Where pydantic is installed, the values may be its models and types, so it does the work.
"""

import dataclasses
from collections.abc import Callable, Generator
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

try:
    import pydantic_core
except ImportError:
    HAS_PYDANTIC = False
else:
    HAS_PYDANTIC = True

Fallback = Callable[[Any], Any]


def to_json_form(value: Any, *, fallback: Fallback | None = None) -> Any:
    """Returns a value as JSON data. Without `fallback`, a type that JSON cannot hold is a `ValueError`."""
    if HAS_PYDANTIC:
        return pydantic_core.to_jsonable_python(value, fallback=fallback)
    return _plain(value, fallback)


def from_json_form(data: Any, *, like: Any) -> Any:
    """Returns JSON data as a value of the same type as `like`."""
    if HAS_PYDANTIC:
        from pydantic import TypeAdapter  # It is slow to import, and only a restarted run needs it.

        return TypeAdapter(type(like)).validate_python(data)
    return _restored(data, like)


def _plain(value: Any, fallback: Fallback | None) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value, fallback)
    if isinstance(value, str | int | float | None):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name), fallback) for field in dataclasses.fields(value)}
    if hasattr(value, "__fields_set__"):  # a model of pydantic 1
        return _plain(value.dict(by_alias=True), fallback)
    if isinstance(value, dict):
        return {_key(name): _plain(item, fallback) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | Generator):
        return [_plain(item, fallback) for item in value]
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if fallback is None:
        raise ValueError(f"a {type(value).__name__} cannot be written as JSON")
    return fallback(value)


def _key(name: Any) -> str:
    if isinstance(name, bool):
        return str(name).lower()
    return str(_plain(name, str))


def _restored(data: Any, like: Any) -> Any:
    if data is None:
        return None
    if dataclasses.is_dataclass(like) and not isinstance(like, type):
        return dataclasses.replace(like, **_changed_fields(data, like))
    if isinstance(like, date | time):
        return like.fromisoformat(data.replace("Z", "+00:00"))
    if isinstance(like, tuple | set | frozenset | Enum | Decimal | UUID | PurePath):
        return type(like)(data)
    return data


def _changed_fields(data: dict[str, Any], like: Any) -> dict[str, Any]:
    changed = {}
    for name, item in data.items():
        present = getattr(like, name)
        if item != _plain(present, str):
            changed[name] = _restored(item, present)
    return changed
