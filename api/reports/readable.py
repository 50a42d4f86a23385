"""Writes values and logs for a person, without the escapes that JSON and terminals use."""

import json
import re
from textwrap import indent
from typing import Any

STYLING = re.compile(r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B|\]8;[^\x07\x1b]*(?:\x07|\x1b\\))")
"""A terminal's codes for colour, the cursor and links."""
DEEPEST = 50
"""What is nested more deeply is left as JSON."""


def without_styling(text: str) -> str:
    return STYLING.sub("", text)


def as_text(value: Any) -> str:
    """Writes a value as indented JSON, except that a text which would need escapes stands as it is, in a block."""
    return without_styling(value) if isinstance(value, str) else _written(value, 0)


def arguments_as_text(arguments: str) -> str:
    """Takes a call's arguments as a model wrote them. They stay on one line unless a text in them needs a block."""
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    line = json.dumps(value, ensure_ascii=False)
    return _written(value, 0) if "\\" in line else line


def _written(value: Any, depth: int) -> str:
    if isinstance(value, str):
        text = without_styling(value)
        quoted = json.dumps(text, ensure_ascii=False)
        return f'"""\n{indent(text, "  ")}\n"""' if "\\" in quoted else quoted
    if not (value and isinstance(value, dict | list | tuple)) or depth >= DEEPEST:
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        fields = [f"{json.dumps(key, ensure_ascii=False)}: {_written(part, depth + 1)}" for key, part in value.items()]
        return "{\n" + indent(",\n".join(fields), "  ") + "\n}"
    items = [_written(item, depth + 1) for item in value]
    return "[\n" + indent(",\n".join(items), "  ") + "\n]"
