"""A rollout learns about real traffic from outcomes, which it groups into conversations."""

from collections.abc import Mapping
from datetime import UTC, datetime
from types import MappingProxyType
from typing import Annotated, Literal, NamedTuple

from pydantic import ConfigDict, Field, StrictBool

from ..common.models import Frozen

Arm = Literal["control", "candidate"]
Identifier = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$", coerce_numbers_to_str=True)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
SignalName = Annotated[str, Field(pattern=r"^[\w.-]{1,60}$")]
SignalValue = StrictBool | Annotated[float, Field(strict=True, ge=-1e15, le=1e15)]
Signals = Mapping[str, bool | float]
MOST_SIGNALS = 20
LATE_PART = "+"
"""Joins a trace's id to that of spans which came after it was judged. Their outcome's success is no label."""


class ReportedEffect(Frozen):
    """A write that a production request made, or may have made."""

    tool: Identifier
    status: Literal["committed", "commit_unknown"] = "committed"
    detail: str = Field("", max_length=1000)


class ReportedResult(Frozen):
    """The reported result of one production request, apart from who served it."""

    model_config = ConfigDict(extra="forbid")

    id: Identifier
    success: StrictBool | None
    """None while its label is awaited."""
    safety_violation: StrictBool | None = False
    conversation: Identifier | None = None
    started_at: datetime | None = None
    latency_ms: Size | None = None
    cost: Size | None = None
    tenant: Identifier | None = None
    task: Identifier | None = None
    effects: Annotated[tuple[ReportedEffect, ...], Field(max_length=100)] | None = None
    signals: Annotated[dict[SignalName, SignalValue | None], Field(max_length=MOST_SIGNALS)] | None = None
    """Flags and numbers on which the arms are compared, such as whether the agent gave up."""
    reason: str | None = Field(None, max_length=1000)
    """Why it failed."""

    @property
    def started(self) -> float | None:
        """`started_at` in Unix seconds. A time with no zone is read as UTC."""
        moment = self.started_at
        return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Outcome(ReportedResult):
    """The reported result of one production request in a rollout."""

    arm: Arm
    version: Identifier | None = None


class RouteOutcome(ReportedResult):
    """The reported result of one production request on a route."""

    version: Identifier

    def in_arm(self, arm: Arm) -> Outcome:
        return Outcome.model_construct(arm=arm, **dict(self))


class Conversation(NamedTuple):
    """The outcomes of one conversation, which a rollout counts as one sample. It fails if any of them does."""

    arm: str
    started: float
    latest: float
    received: float
    failed: bool
    unlabelled: bool
    cost: float | None = None
    latencies: tuple[float, ...] = ()
    """In seconds, one for each outcome that reports it."""
    tenant: str | None = None
    task: str | None = None
    signals: Signals = MappingProxyType({})
    """A flag is set if any outcome sets it, and a number is the sum over the outcomes."""
    succeeded_in_part: bool = False
    """Whether some outcome is a success. Many teams label only a conversation's last turn."""

    @property
    def is_labelled(self) -> bool:
        return self.failed or self.succeeded_in_part or not self.unlabelled


class ConversationCounts(NamedTuple):
    """How many of a version's conversations there were in some time, and what became of them."""

    total: int
    failed: int
    labelled: int
    failed_by_rules: int
    """Those of the failed ones whose trace was judged."""
    with_tool_error: int
