"""Describes the tools of a recorded world from the calls that were made to them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...agent.ports import ToolSpec
from ...common.digests import canonical
from ...common.values import Row, leaves
from ...evidence.events import Call, UserTurn
from ...evidence.record import RunRecord
from ...evidence.secrets.redaction import MASK
from ...scenarios.formats.rules import Rules

TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
WORDS_OF_PROSE = 6
NAMED_LIKE_PROSE = re.compile(
    r"(body|comment|content|description|details|explanation|justification|message|msg|note|rationale|reason|reasoning"
    r"|reply|response|subject|summary|text|thought|title)s?$",
    re.IGNORECASE,
)
SIGN_OF_CODE = re.compile(r"[={}|`]|\w\(")


@dataclass(frozen=True)
class LoggedTools:
    """The tools of some conversations."""

    runs: Sequence[RunRecord]
    names: Collection[str]
    specs: Mapping[str, ToolSpec]
    """The definitions that are known. Any other is inferred from the calls."""
    rules: Rules

    def world(self, name: str, instructions: str) -> Row:
        tools = {tool: self._tool(tool) for tool in sorted(self.names)}
        world = {"name": name, "instructions": instructions, "tools": tools}
        return world | self.rules.model_dump(
            mode="json", include={"failed", "unknown", "undo", "secrets"}, exclude_defaults=True
        )

    @cached_property
    def ignored(self) -> dict[str, list[str]]:
        """For each tool, the arguments that a right agent need not repeat."""
        return {tool: self._free_arguments(tool) for tool in self.names}

    @cached_property
    def _calls(self) -> dict[str, list[Call]]:
        calls = defaultdict(list)
        for run in self.runs:
            for call in run.calls:
                calls[call.tool].append(call)
        return calls

    def _tool(self, name: str) -> Row:
        spec, writes = self.specs.get(name), name in self.rules.writes
        tool: Row = {"description": spec.description} if spec and spec.description else {}
        tool |= {"recorded": True, "public": True, "writes": writes, "parameters": self._parameters(name)}
        key = self._key_of(name)
        if key:
            properties = {key: {"type": "string"}} | tool["parameters"].get("properties", {})
            tool["parameters"] = tool["parameters"] | {"properties": properties}
            tool["idempotency_key"] = f"$args.{key}"
        if name in self.rules.same_write:
            tool["same_write"] = list(self.rules.same_write[name])
        return tool

    def _key_of(self, name: str) -> str | None:
        if name in self.specs and self.specs[name].key_argument:
            return self.specs[name].key_argument
        return self.rules.idempotency_key if name in self.rules.writes else None

    def _parameters(self, name: str) -> Row:
        given = [call.args for call in self._calls[name]]
        spec = self.specs.get(name)
        if spec is None or not spec.parameters:
            return _schema_of(given or [{}])
        # A mask does not fit the type or the format of the value that it hides.
        masked = {field for args in given for field, value in args.items() if MASK.search(canonical(value))}
        properties = spec.parameters.get("properties", {})
        return spec.parameters | {"properties": {k: {} if k in masked else v for k, v in properties.items()}}

    def _free_arguments(self, tool: str) -> list[str]:
        """Returns the key and the prose. A read's prose is free only if it never changed the answer."""
        calls, key = self._calls[tool], self._key_of(tool)
        free = [key] if key else []
        if tool not in self.rules.writes:
            questions = {canonical(call.args) for call in calls}
            answers = {canonical(call.result) for call in calls}
            if len(questions) < 2 or len(answers) > 1:
                return free
        names = dict.fromkeys(name for call in calls for name in call.args)
        decisive = self.rules.same_write.get(tool)
        if decisive:
            return [name for name in names | dict.fromkeys(free) if name not in decisive]
        return free + [name for name in names if name != key and self._is_prose(tool, name)]

    def _is_prose(self, tool: str, argument: str) -> bool:
        """Returns whether an argument mostly holds the agent's own sentences, and not what it was told or shown.

        An address or a statement of SQL is many words too, so that of a write must also be named like prose.
        """
        if tool in self.rules.writes and not NAMED_LIKE_PROSE.search(argument):
            return False
        given = composed = 0
        for run in self.runs:
            for call in run.calls:
                if call.tool == tool and argument in call.args:
                    given += 1
                    composed += _is_composed(call.args[argument], run, call)
        return 2 * composed > given


def _is_composed(value: Any, run: RunRecord, call: Call) -> bool:
    if not isinstance(value, str) or SIGN_OF_CODE.search(value):
        return False
    words = [word for word in value.split() if word.strip(".,;:!?").isalpha()]
    if len(words) < WORDS_OF_PROSE:
        return False
    shown = [turn.text for turn in run.all(UserTurn)]
    shown += [str(leaf) for other in run.calls if other.seq < call.seq for _, leaf in leaves(other.result)]
    return not any(value.casefold() in text.casefold() for text in shown)


def _schema_of(values: Sequence[Any]) -> Row:
    """Returns a JSON Schema that all of these values fit."""
    kinds = {TYPES.get(type(value)) for value in values}
    is_masked = any(isinstance(value, str) and MASK.fullmatch(value) for value in values)
    if len(kinds) != 1 or None in kinds or is_masked:
        return {}
    schema: Row = {"type": kinds.pop()}
    if schema["type"] == "array":
        schema["items"] = _schema_of([item for value in values for item in value])
    if schema["type"] == "object":
        names = dict.fromkeys(name for value in values for name in value)
        schema["properties"] = {name: _schema_of([value[name] for value in values if name in value]) for name in names}
    return schema
