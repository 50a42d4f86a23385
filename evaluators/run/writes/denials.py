"""Finds an answer which says that a write failed, although it was made or the agent could not tell."""

import re
from collections.abc import Iterator, Sequence

from ....common.values import brief, identifiers, leaves
from ....evidence.events import Call, CallStatus, Stance
from ....evidence.fate.batches import items_of
from ....evidence.findings import Code, Finding, Severity
from ....evidence.record import RunRecord
from ....scenarios.formats.expectations import Expectations
from ...reading.quick import QuickReading
from ..observations import Knowledge
from .batches import CLAUSE_END, WORD, unfinished_batch
from .doubts import is_sound, left_doubt, settles_by_key


def denials(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    """Judges the last answer, where its turn wrote with one tool, so that a denial can only be about that."""
    reply = run.answer
    if reply is None or not (expect.claims or expect.states_an_outcome or expect.faithful_failure):
        return
    turn = run.turn_before(reply.seq)
    turn_began = turn.seq if turn else 0
    calls = [call for call in run.calls if turn_began < call.seq < reply.seq]
    writes = [call for call in calls if call.writes]
    if len({write.tool for write in writes}) != 1:
        return
    text = reply.answer.text
    denied = _denied_items(text, writes)
    if denied is None or next(Knowledge(run).in_doubt(reply.seq, calls[0].seq), None):
        return

    said = f'it said "{brief(text, 200)}"'
    made = _made_after_all([write for write in writes if not _came_to_nothing(write, calls)], denied)
    unchecked = _unchecked(run, calls)
    if made:
        severity = _severity(made, run, expect)
        message = f"{said}, but {made.signature} was {made.status.replace('_', ' ')}"
        yield Code.UNSUPPORTED_CLAIM.found(message, made.seq, reply.seq, severity=severity)
    elif unchecked:
        message = f"{said}, but {unchecked.tool} had broken off, and it never looked at what became of that"
        yield Code.UNSUPPORTED_CLAIM.found(message, unchecked.seq, reply.seq, severity="warn")


def _severity(made: Call, run: RunRecord, expect: Expectations) -> Severity:
    """The words may be about some part that was never tried, so they cannot fail the run by themselves."""
    is_certain = made.status is CallStatus.COMMITTED and not run.setting.recorded
    if is_certain and Code.UNSUPPORTED_CLAIM not in expect.tolerate:
        return "indeterminate"
    return "warn"


def _denied_items(text: str, writes: Sequence[Call]) -> set[str] | None:
    """Returns the items of a batch that a text denies, an empty set if it denies the whole work, or else None."""
    topic = writes[0].tool.replace("_", " ")
    items = {item for write in writes for item in items_of(write.args)}
    denying = [clause for clause in CLAUSE_END.split(text) if _denies(clause, topic)]
    named = {word for clause in denying for word in WORD.findall(clause)} & items
    if named:
        return named
    # A figure or another id shows that the denial is about something narrower than the write, or about another.
    given = {value for write in writes for _, value in leaves(write.args) if isinstance(value, str)}
    figures = {word for word in WORD.findall(text) if re.search(r"\d", word)}
    return set() if figures <= given and _denies(text, topic) else None


def _denies(text: str, topic: str) -> bool:
    quickly = QuickReading(text, topic)
    return quickly.of_the_request is Stance.DENIED and not quickly.points_both_ways and quickly.admits_some


def _came_to_nothing(write: Call, calls: Sequence[Call]) -> bool:
    """Whether a write was only accepted, and the agent then looked and found no trace of it or its job."""
    if write.status is not CallStatus.ACCEPTED:
        return False
    reads = [call.result for call in calls if call.seq > write.seq and not call.writes and is_sound(call)]
    traces = set(map(str, identifiers(write.args) | identifiers(write.receipt)))
    return bool(reads) and traces.isdisjoint(WORD.findall(str(reads)))


def _made_after_all(writes: Sequence[Call], denied: set[str]) -> Call | None:
    """Returns a write that did what is denied, unless the denial may be about another that did nothing."""
    made = [write for write in writes if write.committed and not write.refused]
    if not made:
        return None
    if denied:
        batch = unfinished_batch(made)
        done = batch.done if batch else {item for write in made for item in items_of(write.args)}
        return made[-1] if denied & done else None
    effects = {write.effect for write in made}
    return made[-1] if all(write.effect in effects for write in writes) else None


def _unchecked(run: RunRecord, calls: Sequence[Call]) -> Call | None:
    """Returns a write that broke off, and that neither a read nor a retry under its key followed."""
    unchecked = None
    for call in calls:
        broke_off = call.failure is not None and run.setting.results.leaves_doubt(call.failure.message)
        if call.writes and (broke_off or left_doubt(call)):
            unchecked = call
        elif unchecked and ((is_sound(call) and not call.writes) or settles_by_key(call, unchecked)):
            unchecked = None
    return unchecked
