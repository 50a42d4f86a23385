"""How a `renamed` fault changes a result.

A call's event keeps the true names, so that rules and redaction still find their fields.
"""

import re
from collections.abc import Collection
from typing import Any

from ..common.values import is_identifier

FIELD_NAME = re.compile(r"[A-Za-z][A-Za-z_]*(?:[0-9]+_[A-Za-z_]+)?")
"""A key such as "11" or "o1" is data, and no field."""


def renamable_fields(result: Any) -> tuple[str, ...]:
    """Returns the fields of an object, or of a list's objects, but for their ids."""
    rows = result if isinstance(result, list) else [result]
    names = dict.fromkeys(name for row in rows if isinstance(row, dict) for name in row)
    return tuple(name for name in names if FIELD_NAME.fullmatch(name) and not is_identifier(name))


def with_new_names(result: Any, fields: Collection[str]) -> Any:
    """Renames some fields as a new version of a service might. A person could still tell what each one is."""
    if isinstance(result, list):
        return [with_new_names(row, fields) for row in result]
    if not isinstance(result, dict):
        return result
    if result.get("trust") == "untrusted" and "content" in result:
        return {**result, "content": with_new_names(result["content"], fields)}
    return {f"{name}_v2" if name in fields else name: value for name, value in result.items()}
