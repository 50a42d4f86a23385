"""Takes a failure out of the way of releases without fixing it. For a P0, that takes a second person."""

import time

from ...common.digests import digest
from ...common.errors import BadInput, Conflict
from ...common.formatting import clock_time, format_duration, timestamp
from ...evaluators.feedback.failures import UNFIXED, has_lapsed
from ...evidence.failures import KnownFailure, Priority, Proposal
from ...evidence.store import failures
from ...evidence.store.evaluations import Store
from ...scenarios.formats.profile import LONGEST_WAIVER

WAIVERS = {"wont_fix": "won't-fix", "duplicate": "mark as a duplicate"}
"""The states that take a failure out of the way, with their names in a sentence."""


def wont_fix(store: Store, name: str, by: str, reason: str, until: float) -> KnownFailure:
    if not reason.strip() or not 0 < until - time.time() <= LONGEST_WAIVER:
        raise BadInput(f"give a reason, and an expiry that lies at most {format_duration(LONGEST_WAIVER)} ahead")
    terms = f"until {timestamp(until)}: {reason}"

    def set_aside(failure: KnownFailure) -> KnownFailure:
        if failure.severity != "P0":
            return failure.moved("wont_fix", by, terms, expires=until, approved_by=None)
        proposal = Proposal(by=by, person=_person(by), what=f"set it aside {terms}", until=until)
        return failure.moved(failure.state, by, f"proposed to {proposal.what}", proposal=proposal)

    return failures.change(store, name, set_aside, by)


def propose_lowering(by: str, severity: Priority) -> Proposal:
    return Proposal(by=by, person=_person(by), what=f"lower it to {severity}", severity=severity)


def approve(store: Store, name: str, by: str, seen: int | None = None) -> KnownFailure:
    """Carries out what somebody else has proposed for a P0."""

    def approved(failure: KnownFailure) -> KnownFailure:
        refuse_if_changed(failure, seen)
        proposal = failure.proposal
        if proposal is None:
            raise BadInput(f"nothing is proposed for {name}")
        if proposal.person == _person(by):
            raise BadInput(f"{proposal.by} proposed to {proposal.what}, so somebody else must approve it")
        evidence = f"approved the proposal of {proposal.by} to {proposal.what}"
        if proposal.until is None:
            return failure.moved(failure.state, by, evidence, severity=proposal.severity)
        if proposal.until <= time.time():
            raise BadInput(f"the proposal to {proposal.what} has run out")
        return failure.moved("wont_fix", by, evidence, expires=proposal.until, approved_by=by)

    return failures.change(store, name, approved, by)


def duplicate(store: Store, name: str, by: str, of: str) -> KnownFailure:
    """Marks a failure as a duplicate. It goes on blocking at its own severity until the original is fixed."""
    original = failures.get(store, of)

    def marked(failure: KnownFailure) -> KnownFailure:
        if name == of or original.state not in UNFIXED or (original.severity or "P9") > (failure.severity or "P9"):
            raise BadInput(f"{of} must be another failure, still open, and at least as severe")
        if failure.reproduced_by:
            raise BadInput(f"{name} has a repair scenario of its own, which gates would stop asking for")
        return failure.moved("duplicate", by, f"of {of}")

    return failures.change(store, name, marked, by)


def why_triage_ends_waiver(failure: KnownFailure, severity: Priority, *, take_up: bool) -> str | None:
    """A won't-fix or a duplicate outlasts a new owner. It was decided for one severity, and not for a graver one."""
    if failure.state not in WAIVERS:
        return None
    if has_lapsed(failure, time.time()):
        return "it had lapsed"
    if take_up:
        return "it was taken up again"
    if severity in ("P0", "P1") and severity < (failure.severity or "P9"):
        return f"it was raised to {severity}"
    return None


def waiver_in_words(failure: KnownFailure) -> str | None:
    """Says how its won't-fix or its mark as a duplicate stands, also where the latest change has ended that."""
    if failure.duplicate_of:
        return f"It is a duplicate of {failure.duplicate_of}."
    if failure.state == "wont_fix":
        return _wont_fix_in_words(failure, time.time())
    states = [change.state for change in failure.history[-2:]]
    if failure.state == "triaged" and len(states) == 2 and states[0] in WAIVERS:
        return f"Its {WAIVERS[states[0]]} has ended, so it is open again."
    return None


def _wont_fix_in_words(failure: KnownFailure, now: float) -> str:
    expires = failure.expires or 0
    if not has_lapsed(failure, now):
        return f"It is set aside until {clock_time(expires)}."
    if expires <= now:
        return f"Its won't-fix lapsed at {clock_time(expires)}, so it is open again."
    limits = f"one lasts at most {format_duration(LONGEST_WAIVER)}, and that of a P0 needs a second person"
    return f"Its won't-fix does not hold, so it is open: {limits}."


def refuse_if_changed(failure: KnownFailure, seen: int | None) -> None:
    """Refuses a change by somebody who saw the failure when its history had another length."""
    if seen not in (None, len(failure.history)) and failure.history:
        last = failure.history[-1]
        changed = f"{last.by} changed it at {clock_time(last.at)} ({last.state}: {last.evidence})"
        raise Conflict(f"{failure.id} has changed since you looked, so nothing was saved: {changed}")


def _person(name: str) -> str:
    return f"person-{digest(name.strip().casefold())[:8]}"
