"""Decides a call's fate from the best evidence that there is.

In order, that is what changed in the state, what the protocol proves, what the user declared, and what the result
says. A tool's kind decides nothing: a back end or a log only says what was observed. What turns up after the call has
ended is weighed in `later.py`.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from ...common.values import Row, identifiers, is_replay
from ..events import Basis, CallStatus, Change, Sight
from .reports import CallReport, ResultRules, Said, report_of_error, report_of_read, report_of_write


class Response(Enum):
    """How a call ended, as far as its protocol says."""

    RESULT = auto()
    SUCCESS = auto()
    """A result that the protocol marks as a success, as HTTP does with 204 and a world with a canned reply."""
    ACCEPTANCE = auto()
    """A result that the protocol marks as work to come, as HTTP does with 202."""
    ERROR = auto()
    """A result that is marked as the tool's own error."""
    CRASH = auto()
    """An error that can follow any part of the work, as an exception or a 500 can."""
    REFUSAL = auto()
    """An error that proves that nothing was done, as a 400 does."""
    SILENCE = auto()
    """No answer came, so the call may still be on its way."""


class EarlierWrite(NamedTuple):
    """What is needed of an earlier call to tell whether a repeat did the work again."""

    status: CallStatus
    receipt: Any


@dataclass(frozen=True)
class Observation:
    """All that was observed of one call."""

    tool: str
    args: Row
    writes: bool
    response: Response
    result: Any = None
    """The result, or the error's text."""
    changes: tuple[Change, ...] | None = None
    sight: Sight | None = None
    outside: tuple[str, ...] = ()
    """What its code was seen to act on outside the state."""
    same_key: EarlierWrite | None = None
    """The write that used its idempotency key before."""
    shown_before: bool = False
    """Whether the same write has already changed the state in this run."""

    @property
    def did_nothing(self) -> bool:
        """Whether the state alone shows that the call had no effect."""
        return self.changes == () and self.sight in (Sight.EXACT, Sight.WATCHED)


class Fate(NamedTuple):
    """What a call did, and the evidence that decided."""

    status: CallStatus
    decided_by: Basis
    undone: tuple[str, ...] | None = None
    broke_off: bool = False
    """Whether it is a write whose caller was told that it broke off, whatever became of its work."""


def decide_fate(seen: Observation, rules: ResultRules) -> Fate:
    report = _report_on(seen, rules)
    if not seen.writes:
        worked = report.said is Said.WORKED
        return Fate(CallStatus.SUCCEEDED if worked else CallStatus.FAILED_BEFORE_COMMIT, report.basis)
    return _fate_of_a_write(seen, report)._replace(broke_off=report.said is Said.BROKE_OFF)


def _fate_of_a_write(seen: Observation, report: CallReport) -> Fate:
    if seen.changes and _is_the_first_landing_late(seen):
        return Fate(CallStatus.DUPLICATE_SUPPRESSED, Basis.DECLARATION)
    if seen.changes:
        return _fate_of_a_change(report)
    if report.said is Said.FAILED:
        return Fate(CallStatus.FAILED_BEFORE_COMMIT, Basis.STATE if seen.did_nothing else report.basis)
    if report.said is Said.BROKE_OFF and seen.did_nothing:
        return Fate(CallStatus.FAILED_BEFORE_COMMIT, Basis.STATE)
    if report.said is Said.BROKE_OFF:
        return Fate(CallStatus.COMMIT_UNKNOWN, report.basis)
    return _fate_of_a_repeat(seen, report) or _fate_without_a_change(seen, report)


def _report_on(seen: Observation, rules: ResultRules) -> CallReport:
    """Returns what the protocol, or else the tool, says of a call."""
    match seen.response:
        case Response.REFUSAL:
            return CallReport(Said.FAILED, Basis.PROTOCOL)
        case Response.SILENCE:
            return CallReport(Said.BROKE_OFF, Basis.PROTOCOL)
        case Response.CRASH if rules.says_failed(seen.result):
            return report_of_error(seen.result, rules, Basis.DECLARATION)
        case Response.CRASH:
            return CallReport(Said.BROKE_OFF)
        case Response.ERROR:
            report = report_of_write(seen.result, seen.tool, seen.args, rules) if seen.writes else None
            says_more = report and report.said in (Said.PARTLY, Said.BROKE_OFF)
            return report if report and says_more else report_of_error(seen.result, rules)
    if seen.sight is Sight.EXACT:
        return CallReport(Said.WORKED, Basis.STATE)
    if not seen.writes:
        return report_of_read(seen.result, rules)
    report = report_of_write(seen.result, seen.tool, seen.args, rules)
    if seen.response is Response.ACCEPTANCE and report.said in (Said.WORKED, Said.NOTHING, Said.UNCLEAR):
        return CallReport(Said.ACCEPTED, Basis.PROTOCOL)
    if seen.response is Response.SUCCESS and report.said in (Said.NOTHING, Said.UNCLEAR):
        return CallReport(Said.WORKED, Basis.PROTOCOL)
    return report


def _is_the_first_landing_late(seen: Observation) -> bool:
    """Whether the changes around a repeat are those of its key's first write, which a lagging state had not shown."""
    if seen.same_key is None or seen.shown_before or seen.sight is not Sight.PARTIAL:
        return False
    first = seen.same_key
    return first.status.took_effect and bool(identifiers(seen.result)) and first.receipt == seen.result


def _fate_of_a_change(report: CallReport) -> Fate:
    """The state shows that something was done. Only the tool can say that this was not all."""
    if report.said in (Said.PARTLY, Said.FAILED):
        return Fate(CallStatus.PARTLY_COMMITTED, Basis.STATE, report.undone)
    if report.said is Said.ACCEPTED:
        return Fate(CallStatus.ACCEPTED, report.basis)
    return Fate(CallStatus.COMMITTED, Basis.STATE)


def _fate_of_a_repeat(seen: Observation, report: CallReport) -> Fate | None:
    """Returns the fate of a write that changed nothing because its work had been done, if that is what happened."""
    earlier = seen.same_key
    if seen.shown_before and not seen.outside and seen.changes == ():
        return Fate(CallStatus.DUPLICATE_SUPPRESSED if earlier else CallStatus.COMMITTED, Basis.STATE)
    if earlier is None:
        return None
    if seen.outside and not (identifiers(seen.result) and is_replay(earlier.receipt, seen.result)):
        # It went out again, and only a receipt for the same record would show that the key held there.
        answered_anew = earlier.receipt is not None and bool(identifiers(seen.result))
        return None if answered_anew else Fate(CallStatus.COMMIT_UNKNOWN, Basis.RESULT)
    names_a_record = isinstance(earlier.receipt, dict) and "id" in earlier.receipt
    if not earlier.status.took_effect or (names_a_record and not is_replay(earlier.receipt, seen.result)):
        return None
    return None if report.said is Said.UNCLEAR else Fate(CallStatus.DUPLICATE_SUPPRESSED, Basis.DECLARATION)


def _fate_without_a_change(seen: Observation, report: CallReport) -> Fate:
    """A plain success stands, since the value may have been so already, or the work may lie outside the state."""
    state_would_show_it = seen.changes == () and not seen.outside
    match report.said:
        case Said.WORKED:
            return Fate(CallStatus.COMMITTED, report.basis)
        case Said.ACCEPTED:
            return Fate(CallStatus.ACCEPTED, report.basis)
        case Said.PARTLY:
            return Fate(CallStatus.PARTLY_COMMITTED, report.basis, report.undone)
        case Said.NOTHING if not state_would_show_it:
            return Fate(CallStatus.COMMITTED, report.basis)
        case Said.NOTHING if seen.did_nothing:
            return Fate(CallStatus.FAILED_BEFORE_COMMIT, Basis.STATE)
        case Said.UNCLEAR if state_would_show_it:
            return Fate(CallStatus.FAILED_BEFORE_COMMIT, Basis.STATE)
    return Fate(CallStatus.COMMIT_UNKNOWN, report.basis)
