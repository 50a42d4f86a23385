"""Keeps the fields that a later release added to a row's JSON, when this release writes the row again."""

import json
from typing import Any


def keep_later_fields(new: str, *, stored: str, understood: str) -> str:
    """Returns `new` with what this release does not know of `stored`. `understood` is that, read and written again.

    A nested part that has changed is written as it is now, since a count that was added to it would be out of date.
    A listed item with an `id` is still the same thing after a change, and keeps its fields.
    """
    if stored == understood:
        return new
    merged = _merged(json.loads(new), json.loads(stored), json.loads(understood))
    return json.dumps(merged, ensure_ascii=False, separators=(",", ":"))


def _merged(new: dict[str, Any], stored: dict[str, Any], understood: dict[str, Any]) -> dict[str, Any]:
    merged = dict(new)
    for name, old in stored.items():
        if name not in understood:
            merged.setdefault(name, old)
        elif name not in new:
            continue
        elif new[name] == understood[name]:
            merged[name] = old
        elif isinstance(new[name], list) and isinstance(old, list):
            merged[name] = [_merged_item(item, old, understood[name]) for item in new[name]]
    return merged


def _merged_item(item: Any, stored: list[Any], understood: list[Any]) -> Any:
    for old, known in zip(stored, understood, strict=False):
        if isinstance(item, dict) and "id" in item and item["id"] == known["id"]:
            return _merged(item, old, known)
        if item == known:
            return old
    return item
