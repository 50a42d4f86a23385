"""Audit rules: the expectations that need no state, and what a transcript does not say about its tools."""

from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from ...common.inputs.declared import Many, Regex, added_field, unknown_name, validation_error
from ...evidence.fate.reports import ResultRules
from ...evidence.fate.transit import IN_TRANSIT
from ...transcripts.shapes.layout import LogLayout
from .assertions import Observed
from .expectations import Conduct, Expectations


class Rules(Conduct):
    """The rules by which `audit` judges transcripts, and what it needs to know about their tools."""

    writes: Many[str] = ()
    """The tools that change something. Only their successful calls can be duplicates."""
    failed: Regex | None = None
    """A regular expression for the result of a failed call.

    Any other result then counts as a success, unless the call broke off. By default, any ordinary error, as text or as
    JSON.
    """
    unknown: Regex = IN_TRANSIT
    """A regular expression for the failures after which a write may still have committed.

    By default timeouts, lost connections, cancelled requests, unreadable replies and the statuses 500, 502 and 504.
    """
    idempotency_key: str | None = None
    """The argument under which a repeated write has no second effect.

    A repeat that answers with another `id` is still a duplicate.
    """
    same_write: dict[str, Many[str]] = {}
    """For a tool, the arguments that make two calls the same write, as in `{refund: [order_id]}`.

    By default, all but the key. Case, spacing, the spelling of numbers and empty fields make no difference.
    """
    undo: dict[str, str] = {}
    """For a tool, the write that takes it back, as in `{book: release_seat}`. List both under `writes`."""
    # Left out when empty, so that rules without them keep their digest.
    secrets: Many[str] = Field((), exclude_if=lambda fields: not fields)
    """Fields of arguments and results whose values are never stored. Saying one that a tool gave is a leak."""
    personal: Many[str] = Field((), exclude_if=lambda fields: not fields)
    """Fields of arguments and results that hold personal data. Their values are never stored, but may be said."""
    log: LogLayout | None = added_field()
    """Where the messages and calls are, in a log whose shape is not known."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Accepts the expectations under an `expect` key too, as a scenario has them."""
        if isinstance(value, dict) and isinstance(value.get("expect"), dict):
            if twice := sorted(value.keys() & value["expect"].keys()):
                raise validation_error(f"{twice[0]!r} is given twice, here and under expect", twice[0])
            return {key: item for key, item in value.items() if key != "expect"} | value["expect"]
        return value

    @model_validator(mode="after")
    def _needs_no_state(self) -> Self:
        for i, claim in enumerate(self.claims):
            if not all(isinstance(fact, Observed) for fact in claim.needs):
                raise validation_error("a transcript has no state; write needs: {call: TOOL}", "claims", i, "needs")
        return self

    @model_validator(mode="after")
    def _describes_only_writes(self) -> Self:
        for tool in self.same_write:
            if tool not in self.writes:
                raise validation_error(unknown_name("tool under writes", tool, self.writes), "same_write", tool)
        return self

    @cached_property
    def result_rules(self) -> ResultRules:
        return ResultRules(self.failed, self.unknown)

    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(**{name: getattr(self, name) for name in Conduct.model_fields})
