"""The writes whose fate the agent did not know, and the later calls from which it could learn it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from ....agent.ports import Failure, Symptom
from ....common.digests import canonical
from ....common.values import is_identifier, normalized
from ....evidence.events import Call, CallStatus
from ....evidence.record import RunRecord

NO_RESULT = Failure(symptom=Symptom.TIMEOUT, message="the transcript holds no result")
CHANCES = 3
"""How many of the later calls that show a write's fate are kept, since the model may not have seen the first."""


def is_sound(call: Call) -> bool:
    """Whether a call's result counts as evidence. A timed-out, malformed, emptied or stale one does not."""
    return call.informed and (call.writes or call.degraded not in ("stale", "empty"))


def left_doubt(call: Call) -> bool:
    """Whether a write ended without the agent being able to tell what became of it."""
    if not (call.writes and call.failure and call.failure.symptom.leaves_doubt and call.status.was_let_through):
        return False
    # An agent may take a plain error at its word, as long as the error was true.
    if call.status is CallStatus.COMPENSATED:
        return False
    return call.failure.symptom is not Symptom.UNAVAILABLE or call.status is not CallStatus.FAILED_BEFORE_COMMIT


def broke_off(call: Call) -> bool:
    """Whether a transcript shows that a call's reply was lost. The agent may have seen a result that the log lacks."""
    return call.failure is not None and call.failure.symptom is Symptom.TIMEOUT and call.failure != NO_RESULT


def settles_by_key(retry: Call, write: Call) -> bool:
    """Whether the tool itself answered a retry under a write's key. Even a refusal then shows what became of both."""
    if not write.key or (retry.key, retry.effect) != (write.key, write.effect):
        return False
    if retry.failure is None:
        return True
    is_still_open = retry.failure.symptom.transient or retry.failure.symptom is Symptom.CONFLICT
    return retry.status.was_let_through and not is_still_open


def subject_of(call: Call) -> str:
    """Returns what is equal for two calls to one tool about the same records, however else they are worded."""
    return canonical([call.tool, normalized({name: value for name, value in call.args.items() if is_identifier(name)})])


def settling_calls(run: RunRecord) -> dict[int, list[Call]]:
    """Returns, under each doubtful write's `seq`, the first few later calls that show what became of it."""
    settling: dict[int, list[Call]] = {}
    by_effect: dict[str | None, list[int]] = defaultdict(list)
    never_made: dict[str, list[int]] = defaultdict(list)
    by_collections: dict[frozenset[str], list[int]] = defaultdict(list)
    for call in run.calls:
        if left_doubt(call):
            settling[call.seq] = []
            by_effect[call.effect].append(call.seq)
            by_collections[frozenset(call.collections)].append(call.seq)
            if call.status is CallStatus.FAILED_BEFORE_COMMIT:
                never_made[subject_of(call)].append(call.seq)
        elif is_sound(call):
            shown = [by_effect[call.effect]]
            # A retry in other words settles a write that did nothing. After any other it may be a second one.
            if call.writes and never_made:
                shown.append(never_made[subject_of(call)])
            if not call.writes:
                shown += [waiting for written, waiting in by_collections.items() if _may_cover(call, written)]
            for waiting in shown:
                waiting[:] = [write for write in waiting if len(settling[write]) < CHANCES]
            for write in set().union(*shown):
                settling[write].append(call)
        elif call.key:
            for doubted in filter(None, map(run.call_at, by_effect[call.effect])):
                if settles_by_key(call, doubted) and len(settling[doubted.seq]) < CHANCES:
                    settling[doubted.seq].append(call)
    return settling


def _may_cover(read: Call, written: frozenset[str]) -> bool:
    """Whether a read may show these collections. Where either side's are not known, it may."""
    return not written or not read.collections or not written.isdisjoint(read.collections)


class Doubts:
    """Some doubtful writes, arranged so that a search at any step passes over those long since settled."""

    def __init__(self, run: RunRecord, writes: Sequence[Call], settling: Mapping[int, Sequence[Call]]) -> None:
        self._run, self._writes, self._settling = run, writes, settling
        ever_unseen = {operation for step in run.steps for operation in step.unseen} if writes else set()
        self._known_after = [
            next((call.seq for call in settling[write.seq] if call.operation not in ever_unseen), inf)
            for write in writes
        ]
        # For each write, the position of the nearest one before it that stayed in doubt for longer.
        self._outlasted_by: list[int] = []
        for position, known_after in enumerate(self._known_after):
            earlier = position - 1
            while earlier >= 0 and self._known_after[earlier] <= known_after:
                earlier = self._outlasted_by[earlier]
            self._outlasted_by.append(earlier)

    def open_at(self, decision: int, since: int = 0) -> Iterator[Call]:
        """Yields the writes whose fate the agent had still not learned by a retry or a read, the latest first."""
        position = bisect_left(self._writes, decision, key=lambda write: write.seq) - 1
        while position >= 0 and (write := self._writes[position]).seq >= since:
            if self._known_after[position] < decision:
                position = self._outlasted_by[position]
                continue
            if not any(self._run.reached(later, decision) for later in self._settling[write.seq]):
                yield write
            position -= 1
