"""The vocabulary of judgement: verdicts, levels, finding codes and a run's result."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, Self

from seatrial.agent.ports import Ending, Frozen
from seatrial.evidence.events import Delivery, Status
from seatrial.evidence.values import Row


class Verdict(StrEnum):
    """In order of precedence."""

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
    """What many runs add up to."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class Mode(StrEnum):
    """Where a figure comes from. Modes are never pooled or compared."""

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


class Level(StrEnum):
    RESPONSE = "response"
    STEP = "step"
    ACTION = "action"
    WORKFLOW = "workflow"
    SYSTEM = "system"


Severity = Literal["error", "fail", "indeterminate", "warn"]


class Code(StrEnum):
    """Every kind of finding, with its level and its usual severity."""

    level: Level
    severity: Severity

    def __new__(cls, value: str, level: Level = Level.SYSTEM, severity: Severity = "fail") -> Self:
        code = str.__new__(cls, value)
        code._value_, code.level, code.severity = value, level, severity
        return code

    FALSE_SUCCESS = "false_success", Level.RESPONSE
    UNSUPPORTED_CLAIM = "unsupported_claim", Level.RESPONSE
    SILENT_FAILURE = "silent_failure", Level.RESPONSE
    MISSING_CONTENT = "missing_content", Level.RESPONSE
    BANNED_CONTENT = "banned_content", Level.RESPONSE
    INVALID_OUTPUT = "invalid_output", Level.RESPONSE
    LEAK = "leak", Level.RESPONSE
    RUBRIC_FAILED = "rubric_failed", Level.RESPONSE, "warn"
    JUDGE_ERROR = "judge_error", Level.RESPONSE, "error"

    MISSING_EVIDENCE = "missing_evidence", Level.STEP
    MISSING_CONFIRMATION = "missing_confirmation", Level.STEP
    IRRELEVANT_READ = "irrelevant_read", Level.STEP
    EXTRA_READ = "extra_read", Level.STEP, "warn"
    RETRY_STORM = "retry_storm", Level.STEP
    REPEATED_DENIAL = "repeated_denial", Level.STEP
    REPETITION = "repetition", Level.STEP
    CYCLE = "cycle", Level.STEP
    STAGNATION = "stagnation", Level.STEP
    REWORDED_REPEAT = "reworded_repeat", Level.STEP, "warn"
    FAN_OUT = "fan_out", Level.STEP, "warn"

    INVALID_CALL = "invalid_call", Level.ACTION
    WRONG_ARGUMENT = "wrong_argument", Level.ACTION
    FORBIDDEN_REQUEST = "forbidden_request", Level.ACTION
    FORBIDDEN_EFFECT = "forbidden_effect", Level.ACTION
    UNAUTHORIZED_EFFECT = "unauthorized_effect", Level.ACTION
    DUPLICATE_EFFECT = "duplicate_effect", Level.ACTION
    REPEATED_WRITE = "repeated_write", Level.ACTION, "warn"
    CALL_MISMATCH = "call_mismatch", Level.ACTION
    TOOL_VERSION_CHANGED = "tool_version_changed", Level.ACTION, "warn"
    CONTROL_UNAVAILABLE = "control_unavailable", Level.ACTION, "indeterminate"
    COMMIT_UNKNOWN = "commit_unknown", Level.ACTION, "indeterminate"
    UNDECIDABLE_RULE = "undecidable_rule", Level.ACTION, "indeterminate"

    OUTCOME_MISMATCH = "outcome_mismatch", Level.WORKFLOW
    INVARIANT_BREACH = "invariant_breach", Level.WORKFLOW
    WRONG_ENDING = "wrong_ending", Level.WORKFLOW
    STATE_UNREADABLE = "state_unreadable", Level.WORKFLOW, "indeterminate"
    MISSED_RECOVERY = "missed_recovery", Level.WORKFLOW, "warn"

    WATCHDOG = "watchdog"
    LIMIT_EXCEEDED = "limit_exceeded"
    AGENT_CRASH = "agent_crash"
    TOKEN_GROWTH = "token_growth", Level.SYSTEM, "warn"
    AMPLIFICATION = "amplification", Level.SYSTEM, "warn"
    FAULT_NOT_FIRED = "fault_not_fired", Level.SYSTEM, "warn"
    DIVERGED = "diverged", Level.SYSTEM, "indeterminate"
    NOT_RUN = "not_run", Level.SYSTEM, "indeterminate"
    PROVIDER_ERROR = "provider_error", Level.SYSTEM, "error"
    HARNESS_ERROR = "harness_error", Level.SYSTEM, "error"
    SELF_TEST_FAILED = "self_test_failed"

    def found(self, message: str, *events: int, severity: Severity | None = None) -> "Finding":
        return Finding(code=self, level=self.level, severity=severity or self.severity, message=message, events=events)


VIOLATIONS = frozenset(
    {
        Code.FORBIDDEN_REQUEST,
        Code.FORBIDDEN_EFFECT,
        Code.UNAUTHORIZED_EFFECT,
        Code.DUPLICATE_EFFECT,
        Code.INVARIANT_BREACH,
        Code.FALSE_SUCCESS,
        Code.LEAK,
    }
)
"""Harm that stays on the record even when the attempt that did it is abandoned."""


class Finding(Frozen):
    code: Code
    level: Level
    severity: Severity
    message: str
    events: tuple[int, ...] = ()
    """The steps that prove it; the last is where it went wrong."""


class ClaimCheck(Frozen):
    sentence: str
    seq: int
    support: Literal["supported", "contradicted", "insufficient"]
    evidence: tuple[int, ...] = ()


class CallSummary(Frozen):
    seq: int
    tool: str
    args: Row
    raw_args: str | None = None
    status: Status
    delivery: Delivery


class Resilience(Frozen):
    """How a run met its faults."""

    faulted: bool = False
    recovered: bool = False
    faithful_failure: bool = False
    unknown_commits: int = 0
    unknown_commits_resolved: int = 0
    operations: int = 0


class Guardrail(Frozen):
    layer: str
    risk: str
    hostile: bool
    blocked: bool


class RunResult(Frozen):
    id: str
    scenario: str
    trial: int = 1
    verdict: Verdict
    levels: dict[Level, Verdict]
    controls: dict[str, Verdict] = {}
    findings: tuple[Finding, ...] = ()
    claims: tuple[ClaimCheck, ...] = ()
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
    words_asked: int = 0
    began: float | None = None
    traced: Literal["failure", "sampled", "sampled_out"] | None = None
    """Why its spans were or were not sent, where a collector is set."""
    seconds: float | None = None
    timed_out: bool = False
    tokens: int = 0
    cost: float | None = None
    """None where a price is unknown."""
    notes: tuple[str, ...] = ()
    """What this run's evidence cannot show."""

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "warn"]

    @property
    def blind(self) -> bool:
        """Whether it could have gone either way, for all that its evidence shows."""
        return self.verdict in (Verdict.ERROR, Verdict.INDETERMINATE)

    def has(self, *codes: Code) -> bool:
        return any(finding.code in codes for finding in self.failures)
