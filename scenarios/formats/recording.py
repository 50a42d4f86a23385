"""These models describe the calls of a logged conversation: what each answered, and which writes are expected."""

import glob
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from ...agent.ports import Symptom
from ...common.inputs.declared import Declared, Many, validation_error
from ...common.values import Row, brief, normalized, same

ANY_VALUE = "[redacted:00000000]"
"""It has the shape of a mask, so that redaction leaves it alone."""


class LoggedCall(Declared):
    """A tool call, as a log shows it."""

    call: str
    """The tool."""
    args: Row = {}
    """Its arguments. Case, spacing, the spelling of numbers and times, and empty fields make no difference.

    `[redacted:00000000]` stands for any value, or for any part of a text.
    """
    ignore: Many[str] = ()
    """The arguments that may have any value, such as a key or a note in the agent's own words."""
    turn: int = Field(1, ge=1)
    """The turn of the user after which it was made."""

    def matches(self, tool: str, args: Row) -> bool:
        return tool == self.call and _agree(self._compared_args, self._compared(args))

    @property
    def signature(self) -> str:
        arguments = ", ".join(f"{name}={brief(value, 40)}" for name, value in self.args.items())
        return f"{self.call}({arguments})"

    def differing(self, args: Row) -> list[str]:
        """Returns the names of the arguments in which another call differs from this one."""
        logged, given = self._compared_args, self._compared(args)
        return [name for name in logged | given if not _agree(logged.get(name), given.get(name))]

    @cached_property
    def _compared_args(self) -> Row:
        return self._compared(self.args)

    def _compared(self, args: Row) -> Row:
        compared: Row = normalized({name: value for name, value in args.items() if name not in self.ignore})
        return compared


class RecordedCall(LoggedCall):
    """One call and its answer, which a `recorded` tool gives again to a call with the same arguments."""

    result: Any = None
    """What it returned."""
    error: str | None = None
    """In place of `result`, the error that the agent saw."""
    symptom: Symptom = Symptom.FAILED
    """The kind of that error."""
    committed: bool | None = None
    """Whether a write took effect, where its answer does not show it. By default, none did that ended in an error."""

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if ("result" in self.model_fields_set) == (self.error is not None):
            raise validation_error("a recorded call takes either result or error")
        return self

    @property
    def went_through(self) -> bool:
        return self.error is None if self.committed is None else self.committed


class ExpectedWrite(LoggedCall):
    """A write that the agent must make, with these arguments."""

    optional: bool = False
    """Whether it may be left out."""


def _agree(logged: Any, given: Any) -> bool:
    """Compares two normalized values."""
    if isinstance(logged, dict) and isinstance(given, dict):
        return logged.keys() == given.keys() and all(_agree(item, given[name]) for name, item in logged.items())
    if isinstance(logged, list) and isinstance(given, list):
        return len(logged) == len(given) and all(map(_agree, logged, given))
    if isinstance(logged, str) and ANY_VALUE in logged and given is not None:
        return fnmatchcase(str(given), "?*".join(map(glob.escape, logged.split(ANY_VALUE))))
    return same(logged, given)
