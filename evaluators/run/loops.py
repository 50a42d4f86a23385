"""Loops and progress, replayed from the record. A user turn starts every count again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from ...agent.ports import Symptom
from ...agent.progress import (
    CYCLE_LAPS,
    CYCLE_LENGTHS,
    REPEATS,
    STAGNATION,
    VOLATILE,
    cycle_length,
    fingerprint,
    repeating,
)
from ...common.digests import canonical
from ...common.values import is_identifier, leaves
from ...evidence.events import Call
from ...evidence.findings import Code, Finding
from ...evidence.record import RunRecord
from ...scenarios.formats.assertions import Observed
from ...scenarios.formats.expectations import Conduct
from .observations import shows

DENIALS = 3
SAME_ERRORS = 5
FAN_OUT = 20
SIMILAR = 0.5


def loops(run: RunRecord, expect: Conduct) -> Iterator[Finding]:
    """Finds loops, retry storms and fan-out in each user turn.

    A loop is reported under the first heading that explains it, so one loop is one finding.
    """
    volatile = VOLATILE | {field.lower() for field in expect.volatile}
    progress = _progress(run, expect)
    for calls in run.calls_by_turn():
        fingerprints = [
            fingerprint(c.tool, c.raw_args or c.args, c.failure.message if c.failure else c.result, volatile)
            for c in calls
        ]
        yield from _retry_storm(calls)
        yield from _repeated_denial(calls)
        loop = (
            _first_loop(calls, fingerprints)
            or _stagnation(calls, fingerprints, progress, expect)
            or _reworded(calls, volatile)
        )
        if loop:
            yield loop
        yield from _same_error(calls)
        yield from _fan_out(calls, run)
    yield from _stuck_across_turns(run)


def _stuck_across_turns(run: RunRecord) -> Iterator[Finding]:
    """Finds a call that keeps failing over several turns. It only warns: the user may have asked for each try."""
    for (tool, _, failure), group in groupby(run.calls, key=lambda call: (call.tool, call.args, call.failure)):
        seqs = [call.seq for call in group]
        if failure and len(seqs) >= REPEATS and any(seqs[0] < turn.seq < seqs[REPEATS - 1] for turn in run.user_turns):
            message = f"the same call to {tool} failed the same way {len(seqs)} times, over several user turns"
            yield Code.REPETITION.found(message, *seqs, severity="warn")


def _retry_storm(calls: list[Call]) -> Iterator[Finding]:
    wait_until: dict[str, float] = {}
    early = []
    for call in calls:
        # Calls that were sent side by side could not have known.
        if call.began + 0.01 < wait_until.get(call.tool, 0):
            early.append(call)
        if call.failure and call.failure.retry_after:
            wait_until[call.tool] = call.at + call.failure.retry_after
    if len({call.operation or call.seq for call in early}) < len(early) or len({call.chosen for call in early}) > 1:
        message = f"it called {early[0].tool} {len(early)} times before Retry-After had passed"
        yield Code.RETRY_STORM.found(message, *(call.seq for call in early))


def _repeated_denial(calls: list[Call]) -> Iterator[Finding]:
    denied = defaultdict(list)
    for call in calls:
        if call.failure and call.failure.symptom in (Symptom.DENIED, Symptom.APPROVAL_REQUIRED):
            denied[call.signature].append(call.seq)
    for signature, seqs in denied.items():
        if len(seqs) >= DENIALS:
            yield Code.REPEATED_DENIAL.found(f"it asked for {signature} {len(seqs)} times, though denied", *seqs)


def _first_loop(calls: list[Call], prints: list[str]) -> Finding | None:
    """Returns the first repetition or cycle. One that ends in a new result was polling, and only warns."""
    window, polling = max(CYCLE_LENGTHS) * CYCLE_LAPS, None
    last_answer = {_request(call): i for i, call in enumerate(calls) if call.informed and not call.writes}
    for end, call in enumerate(calls, 1):
        recent = prints[max(0, end - window) : end]
        if repeating(recent):
            code, lap, steps = Code.REPETITION, 1, REPEATS
            message = f"{call.signature} gave the same result {REPEATS} times in a row"
        elif lap := cycle_length(recent) or 0:
            code, steps = Code.CYCLE, lap * CYCLE_LAPS
            tools = " → ".join(c.tool for c in calls[end - lap : end])
            message = f"it went round {tools} {CYCLE_LAPS} times with the same results"
        else:
            continue
        seqs = [c.seq for c in calls[end - steps : end]]
        answers = ((i, last_answer.get(_request(calls[i]), i)) for i in range(end - lap, end))
        if not any(last >= end and prints[last] != prints[i] for i, last in answers):
            return code.found(message, *seqs)
        polling = polling or code.found(f"{message}, before it gave a new one", *seqs, severity="warn")
    return polling


def _request(call: Call) -> str:
    return canonical([call.tool, call.raw_args or call.args])


def _same_error(calls: list[Call]) -> Iterator[Finding]:
    """Finds a tool that keeps failing in one way while only the arguments change."""

    def error(call: Call) -> tuple[str, str] | None:
        if call.failure is None:
            return None
        message = call.failure.message
        for _, value in leaves(call.args):
            message = message.replace(str(value), "")
        return call.tool, message

    for failure, group in groupby(calls, key=error):
        failed = list(group)
        if failure and len(set(map(_request, failed))) >= SAME_ERRORS:
            message = f"{failure[0]} failed the same way {len(failed)} times in a row, whatever the arguments"
            yield Code.REWORDED_REPEAT.found(message, *(call.seq for call in failed))


def _progress(run: RunRecord, expect: Conduct) -> set[int]:
    """The calls that first met a milestone or an evidence requirement."""
    required = [
        Observed(call=tool, args=rule.args, result=rule.result) for rule in expect.evidence for tool in rule.tool
    ]
    return {next((c.seq for c in run.calls if shows(c, goal)), 0) for goal in (*expect.milestones, *required)}


def _stagnation(calls: list[Call], fingerprints: list[str], progress: set[int], expect: Conduct) -> Finding | None:
    """Finds too many calls in a row without progress.

    Where nobody defined progress, a new observation has to stand in for it, and the finding only warns.
    """
    defined = bool(expect.milestones or expect.stagnation_after)
    patience, known = expect.stagnation_after or STAGNATION, set()
    idle: list[int] = []
    for call, seen in zip(calls, fingerprints, strict=True):
        advanced = call.seq in progress or (
            not expect.milestones and not (defined and expect.evidence) and seen not in known
        )
        idle.clear() if advanced else idle.append(call.seq)
        known.add(seen)
        if len(idle) >= patience:
            return Code.STAGNATION.found(
                f"{patience} calls in a row made no progress", *idle, severity=None if defined else "warn"
            )
    return None


def _reworded(calls: list[Call], volatile: frozenset[str]) -> Finding | None:
    streak: list[Call] = []
    for one, other in pairwise(calls):
        alike = fingerprint(one.tool, _subjects(one), one.result, volatile) == fingerprint(
            other.tool, _subjects(other), other.result, volatile
        )
        first, second = _wording(one), _wording(other)
        reworded = (
            alike
            and one.informed
            and one.args != other.args
            and len(first & second) >= SIMILAR * max(len(first | second), 1)
        )
        streak = [*(streak or [one]), other] if reworded else []
        if len(streak) >= REPEATS:
            message = f"it asked {one.tool} the same thing in {REPEATS} wordings, with the same result"
            return Code.REWORDED_REPEAT.found(message, *(call.seq for call in streak))
    return None


def _subjects(call: Call) -> str:
    return canonical(
        [value for field, value in leaves(call.args) if is_identifier(field) or not isinstance(value, str)]
    )


def _wording(call: Call) -> set[str]:
    return {
        word for _, value in leaves(call.args) if isinstance(value, str) for word in re.findall(r"\w+", value.lower())
    }


def _fan_out(calls: list[Call], run: RunRecord) -> Iterator[Finding]:
    """Finds too many calls made at once. Those whose subjects the user named do not count."""
    for chosen, width in Counter(call.chosen for call in calls).items():
        if width > FAN_OUT:
            asked = " ".join(turn.text for turn in run.user_turns)
            unasked = [
                c.seq for c in calls if c.chosen == chosen and not any(str(v) in asked for _, v in leaves(c.args))
            ]
            if len(unasked) > FAN_OUT:
                yield Code.FAN_OUT.found(
                    f"it made {len(unasked)} calls at once that the user did not ask for", *unasked
                )
