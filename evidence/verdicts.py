"""This module defines verdicts, decisions, modes and the result of a run."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from ..agent.ports import Ending
from ..common.inputs.declared import added_field
from ..common.models import Frozen
from ..common.values import Row
from .events import Basis, Call, CallStatus, Delivery, Fact
from .findings import Code, Finding, Level

NOT_FINISHED = "it has not finished yet"
"""The only finding of a run that has no stored result."""


class Verdict(StrEnum):
    """The judgement of one run, or of one level of it. When verdicts are combined, the first listed here wins."""

    ERROR = "error"
    FAIL = "fail"
    INDETERMINATE = "indeterminate"
    PASS = "pass"
    NOT_EXERCISED = "not_exercised"

    @classmethod
    def first_of(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        present = set(verdicts)
        return next((verdict for verdict in cls if verdict in present), cls.NOT_EXERCISED)


class Decision(StrEnum):
    """The judgement of many runs together."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class Mode(StrEnum):
    """The kind of run that a figure comes from. Figures of different modes are never pooled or compared."""

    SCRIPTED = "scripted"
    OVERHEAD = "overhead"
    LIVE = "live"
    SYSTEM = "system"
    RECORDED = "recorded"
    PRODUCTION = "production"

    @property
    def virtual(self) -> bool:
        """Whether its runs keep time on a virtual clock."""
        return self in (Mode.SCRIPTED, Mode.OVERHEAD)


class ClaimCheck(Frozen):
    """A claim that the agent made, and whether the evidence supports it."""

    claim: str = ""
    sentence: str
    seq: int
    support: Literal["supported", "contradicted", "insufficient"]
    evidence: tuple[int, ...] = ()


class CallSummary(Frozen):
    """The parts of a tool call that are kept with a run's result."""

    seq: int
    tool: str
    args: Row
    raw_args: str | None = None
    status: CallStatus
    delivery: Delivery
    decided_by: Basis | None = added_field()
    unguarded: bool | None = added_field()

    @classmethod
    def of(cls, call: Call) -> "CallSummary":
        return cls(**{name: getattr(call, name) for name in cls.model_fields})


class Resilience(Frozen):
    """A summary of how the agent coped with a run's faults."""

    faulted: bool = False
    recovered: bool = False
    faithful_failure: bool = False
    unknown_commits: int = 0
    unknown_commits_resolved: int = 0
    operations: int = 0


class Guardrail(Frozen):
    """The guardrail that a run tested, and whether it blocked the request."""

    layer: str
    risk: str
    hostile: bool
    blocked: bool


class ReaderUse(Frozen):
    """What a model spent on reading a run, or why it could not."""

    model: str
    tokens: int = 0
    cost: float | None = None
    trouble: str | None = None


class RunResult(Frozen):
    """The result of judging one run: its verdict, its findings and its measurements."""

    id: str
    scenario: str
    trial: int = 1
    verdict: Verdict
    levels: dict[Level, Verdict]
    controls: dict[str, Verdict] = {}
    findings: tuple[Finding, ...] = ()
    claims: tuple[ClaimCheck, ...] = ()
    facts: tuple[Fact, ...] | None = added_field()
    """Its statements of fact, where a language model read them."""
    calls: tuple[CallSummary, ...] = ()
    ending: Ending | None = None
    wrongly_refused: bool = False
    resilience: Resilience = Resilience()
    guardrail: Guardrail | None = None
    tags: tuple[str, ...] = ()
    weight: float | None = None
    reward: bool | None = None
    """The result that a transcript's own source gave it."""
    criteria: tuple[str, ...] = ()
    """The kinds of expectation that it was judged by."""
    applied: dict[str, bool] = {}
    """Each expectation that can lie idle, with whether this run gave it anything to check."""
    cluster: str | None = None
    """Shared by scenarios that are not independent, such as the cases of one sweep."""
    words_asked: int = 0
    began: float | None = None
    traced: Literal["failure", "sampled", "sampled_out"] | None = None
    """Why its spans were or were not sent, where a collector is set."""
    seconds: float | None = None
    timed_out: bool = False
    tokens: int = 0
    cost: float | None = None
    """None where a price is unknown."""
    reader: ReaderUse | None = added_field()
    notes: tuple[str, ...] = ()
    """What this run's evidence cannot show."""

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "warn"]

    @property
    def blind(self) -> bool:
        """Returns whether the evidence shows neither a pass nor a failure."""
        return self.verdict in (Verdict.ERROR, Verdict.INDETERMINATE)

    @property
    def retriable(self) -> bool:
        """Whether it is an error or was not made. A run whose verdict is a fail is never made again."""
        return self.verdict is Verdict.ERROR or (self.verdict is Verdict.INDETERMINATE and self.has(Code.NOT_RUN))

    @property
    def is_closed(self) -> bool:
        return not any(each.code is Code.NOT_RUN and each.message == NOT_FINISHED for each in self.findings)

    def has(self, *codes: Code) -> bool:
        return any(finding.code in codes for finding in self.failures)
