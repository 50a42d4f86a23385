"""Finds arguments that a tool's schema lacks. A schema that does not forbid them lets a tool drop them in silence."""

from collections.abc import Iterator
from typing import Any

from ....common.values import Row, brief, lookup
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord

OPENS_OR_CLOSES = ("additionalProperties", "unevaluatedProperties", "patternProperties")
"""With one of these a schema says itself what else it takes, and to break that is an invalid call."""
COMBINES = ("allOf", "anyOf", "oneOf", "if", "dependentSchemas")


def unknown_arguments(run: RunRecord) -> Iterator[Finding]:
    reported: set[tuple[str, str]] = set()
    for call in run.calls:
        spec = (run.setting.tools or {}).get(call.tool)
        # A world's tool has no properties until its author writes some, so there that says nothing.
        if spec is None or not (spec.parameters.get("properties") or run.setting.recorded):
            continue
        for path in _unknown_in(call.args, spec.parameters, spec.parameters, ""):
            if (call.tool, path) not in reported:
                reported.add((call.tool, path))
                message = f"{call.tool} has no argument {brief(path)} in its schema, so it may have ignored it"
                yield Code.UNKNOWN_ARGUMENT.found(message, call.seq)


def _unknown_in(value: Any, schema: Any, root: Row, path: str) -> Iterator[str]:
    """Yields the dotted path of each field of a value that its schema does not name."""
    schema = _resolved(schema, root)
    if isinstance(value, list):
        for item in value:
            yield from _unknown_in(item, schema.get("items"), root, path)
    properties = schema.get("properties")
    if not isinstance(value, dict) or not isinstance(properties, dict):
        return
    is_free_form = bool(path) and not properties
    lists_them_all = not is_free_form and not any(key in schema for key in (*OPENS_OR_CLOSES, *COMBINES, "$ref"))
    for name, item in value.items():
        if name in properties:
            yield from _unknown_in(item, properties[name], root, f"{path}{name}.")
        elif lists_them_all and name not in schema.get("required", ()):
            yield f"{path}{name}"


def _resolved(schema: Any, root: Row) -> Row:
    """Returns the schema that an optional value or a reference stands for, or an empty one."""
    if not isinstance(schema, dict):
        return {}
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1 and isinstance(choices[0], dict) and "properties" not in schema:
        schema = choices[0]
    if "$ref" in schema and "properties" not in schema:
        schema = lookup(root, str(schema["$ref"]).removeprefix("#").replace("/", "."))
    return schema if isinstance(schema, dict) else {}
