"""Builds a model from a document, and points at the line of whatever is wrong."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..errors import BadInput
from .declared import unknown_name
from .documents import Document, Place, locate, read_document

M = TypeVar("M", bound=BaseModel)

MAX_PROBLEMS = 10
SHAPES = {"tuple_type": "a list", "list_type": "a list", "dict_type": "keys and values", "string_type": "text"}


def validate(kind: type[M], value: Any, sources: Sequence[Document], at: Place = ()) -> M:
    """Returns the model of a value that stands at some place in these documents, or raises `BadInput`."""
    try:
        return kind.model_validate(value)
    except ValidationError as first:
        errors = first.errors()
    # What looked like a number or a boolean is text after all where text is expected, exactly as it was typed.
    for error in errors:
        if error["type"] == "string_type" and isinstance(error["input"], int | float):
            value = _retyped(value, error, sources)
    try:
        return kind.model_validate(value)
    except ValidationError as second:
        problems = dict.fromkeys(_describe(error, sources, at) for error in second.errors()[:MAX_PROBLEMS])
        raise BadInput("\n".join(problems)) from None


def load(kind: type[M], path: Path) -> M:
    document = read_document(path)
    return validate(kind, document.value, [document])


def _retyped(value: Any, error: ErrorDetails, sources: Sequence[Document]) -> Any:
    node = max((source.find(error["loc"]) for source in sources), key=lambda found: found[0])[2]
    text = node.value if isinstance(node, yaml.ScalarNode) else json.dumps(error["input"])

    def replaced(inside: Any, place: Place) -> Any:
        if not place or not isinstance(inside, dict | list):
            return text if inside == error["input"] else inside
        if isinstance(inside, dict) and place[0] in inside:
            return {**inside, place[0]: replaced(inside[place[0]], place[1:])}
        if isinstance(inside, list) and isinstance(place[0], int):
            return [replaced(item, place[1:]) if i == place[0] else item for i, item in enumerate(inside)]
        return replaced(inside, place[1:])

    return replaced(value, error["loc"])


def _describe(error: ErrorDetails, sources: Sequence[Document], at: Place) -> str:
    context = error.get("ctx", {})
    place = (*at, *error["loc"], *context.get("at", ()))
    name = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "the file")
    if error["type"] == "mistake":
        message = context["message"]
    elif error["type"] == "missing":
        message = f"{name!r} is missing"
    elif error["type"] in ("enum", "literal_error"):
        message = unknown_name(name, str(error["input"]), re.findall(r"'([^']*)'", context["expected"]))
    elif shape := SHAPES.get(error["type"].replace("model_type", "dict_type")):
        hint = "; put quotes around text that holds ': '" if shape == "text" and error["input"] else ""
        message = f"{name} must be {shape}{hint}"
    else:
        message = f"{name}: {error['msg'].removeprefix('Value error, ')}"
    return f"{locate(sources, place)}: {message}"
