"""Check values against JSON Schema, never fetching a reference."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from pydantic_core import to_json
from referencing import Registry

from ...common.inputs.declared import validation_error
from ...common.values import brief, leaves


def checked_schema(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        _validator(to_json(schema))
    except SchemaError as error:
        raise validation_error(f"not valid JSON Schema: {error.message}", *error.path) from None
    if any(key == "$ref" and not str(target).startswith("#") for key, target in leaves(schema)):
        raise validation_error("a $ref may only point inside its own schema")
    return schema


def violation(schema: dict[str, Any], value: Any) -> str | None:
    error = best_match(_validator(to_json(schema)).iter_errors(value))
    if error is None:
        return None
    return (f"{'.'.join(map(str, error.path))}: " if error.path else "") + brief(error.message, 200)


@lru_cache(maxsize=1024)
def _validator(text: bytes) -> Validator:
    schema = json.loads(text)
    dialect = validator_for(schema, default=Draft202012Validator)
    dialect.check_schema(schema)
    return dialect(schema, registry=Registry())
