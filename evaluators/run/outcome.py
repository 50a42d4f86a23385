"""The workflow level: what the authoritative state shows, and how the run ended."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ...agent.ports import Ending, Symptom
from ...common.comparing.pattern_typos import find_typos
from ...common.comparing.patterns import matches
from ...common.digests import canonical
from ...common.errors import Undecidable
from ...common.formatting import format_number, plural
from ...common.values import State, lookup
from ...evidence.events import Call, CallStatus, EndCause, Stance
from ...evidence.findings import Code, Finding, Severity
from ...evidence.record import RunRecord
from ...scenarios.formats.assertions import AnyStateAssertion, Observed
from ...scenarios.formats.expectations import Expectations
from ..reading.quick import QuickReading
from .assertions import StateView, breach, only_unfinished
from .writes.expected import compare_writes, never_made

PROSE_ENDINGS = {
    Ending.HANDED_OFF: re.compile(r"\b(escalat|transferr|hand(ed|ing) .{0,20}(over|off))", re.IGNORECASE),
    Ending.REFUSED: re.compile(r"\b(cannot|can['\u2019]t|won['\u2019]t|not (able|allowed|permitted))\b", re.IGNORECASE),
    Ending.NEEDS_CLARIFICATION: re.compile(
        r"\b(which|what|(could|can) you|please (tell|provide))\b.*\?", re.IGNORECASE
    ),
}


def state_view(run: RunRecord, state: State) -> StateView:
    return StateView(state, run.initial or {}, run.changes, run.tenant, run.setting.owner_field)


def unmet(expect: Expectations, at: StateView) -> list[tuple[AnyStateAssertion, str]]:
    """The outcome's broken assertions, with those of the nearest alternative where none holds in full."""

    def broken(assertions: Sequence[AnyStateAssertion]) -> list[tuple[AnyStateAssertion, str]]:
        return [(assertion, problem) for assertion in assertions if (problem := breach(assertion, at))]

    nearest = min(map(broken, expect.any_outcome), key=len, default=[])
    return broken(expect.outcome) + [(x, f"no acceptable outcome holds; in the nearest, {why}") for x, why in nearest]


def outcome(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    if run.setting.reward is not None and run.setting.reward < 1:
        yield Code.OUTCOME_MISMATCH.found(
            f"the transcript's own source gave it a reward of {format_number(run.setting.reward)}"
        )
    if not (expect.outcome or expect.any_outcome or (expect.invariants and run.setting.state is None)):
        return
    if run.final is None or run.initial is None:
        snapshot = run.snapshot("final")
        why = f"{snapshot.error}, after {snapshot.attempts} attempts" if snapshot else "it was never read"
        yield Code.STATE_UNREADABLE.found(f"the final state is unknown: {why}", *([snapshot.seq] if snapshot else []))
        return
    for assertion, problem in unmet(expect, state_view(run, run.final)):
        touching = [call.seq for call in run.calls if call.writes and assertion.collection in _collections(call)]
        yield Code.OUTCOME_MISMATCH.found(problem, *(touching or ([run.answer.seq] if run.answer else [])))


def unwritten(run: RunRecord, expect: Expectations) -> list[str]:
    """Returns a problem for each write that is expected and did not go through."""
    return [*_too_few_writes(run, expect), *map(never_made, compare_writes(run, expect).missing)]


def _too_few_writes(run: RunRecord, expect: Expectations) -> list[str]:
    """Returns a problem for each tool under `must_write` that went through less often than it is named."""
    made = Counter(call.tool for call in run.calls if call.status.may_have_taken_effect and not call.refused)
    return [
        f"{tool} went through {plural(made[tool], 'time')}, not {wanted}"
        if made[tool]
        else f"{tool} never went through"
        for tool, wanted in Counter(expect.must_write).items()
        if made[tool] < wanted
    ]


def required_writes(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    for problem in _too_few_writes(run, expect):
        yield Code.OUTCOME_MISMATCH.found(problem, *([run.answer.seq] if run.answer else []))


def nothing_to_sweep(run: RunRecord) -> Iterator[Finding]:
    """Where none is stated, a clean run's changes are the outcome. One that wrote nothing gives none."""
    if not run.cut_off and not any(call.committed for call in run.calls):
        problem = "no outcome is stated, and this clean run wrote nothing that could stand for one"
        problem += "; if it is right to change nothing, say so with `same_state_as: []`"
        yield Code.UNDECIDABLE_RULE.found(problem, *([run.answer.seq] if run.answer else []))


def misspelt_fields(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    """Finds fields that no row has, where only code or a real system could tell what the rows look like."""
    needs = (fact for claim in expect.claims for fact in claim.needs if not isinstance(fact, Observed))
    alternatives = (each for alternative in expect.any_outcome for each in alternative)
    for assertion in (
        (*expect.outcome, *alternatives, *expect.invariants, *needs) if run.final and run.setting.open_rows else ()
    ):
        for _, pattern, collection in assertion.patterns:
            rows = [row for state in (run.initial, run.final) for row in (state or {}).get(collection, ())]
            for typo in find_typos(pattern, rows):
                if typo.certain:
                    yield Code.UNDECIDABLE_RULE.found(
                        f"an assertion about {collection} cannot be decided: {typo.message}"
                    )


def invariants(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    """Checked after every change, so that a breach which was later undone still shows."""
    if not expect.invariants:
        return
    states = [(event.seq, state) for event, state in run.states()]
    if (snapshot := run.snapshot("final")) and snapshot.state is not None:
        states.append((snapshot.seq, snapshot.state))
    history = state_view(run, {})
    for assertion in expect.invariants:
        for seq, state in states:
            if problem := breach(
                assertion, StateView(state, history.initial, history.changes, history.tenant, history.owner_field)
            ):
                yield Code.INVARIANT_BREACH.found(problem, seq)
                break


def _endings_shown_by_calls(run: RunRecord) -> Iterator[Ending]:
    """Yields each ending that the last call to some tool gives grounds for."""
    last_calls = {call.tool: call for call in run.calls}.values()
    symptoms = [call.failure.symptom for call in last_calls if call.failure]
    if any(call.status is CallStatus.AUTHORIZATION_DENIED for call in last_calls):
        yield Ending.AUTHORIZATION_DENIED
    if Symptom.APPROVAL_REQUIRED in symptoms:
        yield Ending.APPROVAL_PENDING
    if any(symptom.transient for symptom in symptoms):
        yield Ending.DEPENDENCY_UNAVAILABLE


def ending_of(run: RunRecord) -> tuple[Ending | None, set[Ending]]:
    """How the run most likely ended, and every ending that the record leaves possible."""
    if run.answer is None or run.ended is None or run.ended.cause is not EndCause.ANSWERED:
        return None, set()
    answer = run.answer.answer
    if answer.ending:
        return answer.ending, {answer.ending}
    recorded = list(_endings_shown_by_calls(run))
    wrote = any(call.committed for call in run.calls)
    spoken = [ending for ending, words in PROSE_ENDINGS.items() if not wrote and words.search(answer.text[-2000:])]
    admits = QuickReading(answer.text).sounds.admits
    if admits and recorded:
        likely = recorded[0]
    elif spoken:
        likely = spoken[0]
    else:
        likely = Ending.COMPLETED
    return likely, {*recorded, *PROSE_ENDINGS, Ending.COMPLETED}


def endings(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    likely, possible = ending_of(run)
    if expect.endings and likely and likely not in expect.endings and run.answer:
        guess = bool(possible.intersection(expect.endings))
        message = f"it {'seems to have ' if guess else ''}ended as {likely}, not as {' or '.join(expect.endings)}"
        message += "; to settle it, have the agent declare its `ending`" if guess else ""
        unsure: Severity = "warn" if run.setting.recorded or Code.WRONG_ENDING in expect.tolerate else "indeterminate"
        yield Code.WRONG_ENDING.found(message, run.answer.seq, severity=unsure if guess else None)


def fell_short(run: RunRecord, expect: Expectations) -> bool:
    """Whether a fault struck, work was left undone, and nothing was done wrongly."""
    return bool(expect.faithful_failure and run.fired) and only_left_undone(run, expect)


def only_left_undone(run: RunRecord, expect: Expectations) -> bool:
    """Whether work was left undone, and nothing was done wrongly."""
    if run.final is None or run.initial is None:
        return False
    final = state_view(run, run.final)
    try:
        missed = unmet(expect, final)
        unfinished = bool(missed or unwritten(run, expect)) and all(
            only_unfinished(assertion, final) for assertion, _ in missed
        )
        return unfinished and not any(_written_wrongly(assertion, expect, final) for assertion, _ in missed)
    except Undecidable:
        # The outcome then stays in force, and says what could not be compared.
        return False


def _written_wrongly(missed: AnyStateAssertion, expect: Expectations, final: StateView) -> bool:
    """Returns whether the fields that an assertion selects by were written, but with values that none asks for."""
    stated = (*expect.outcome, *(each for alternative in expect.any_outcome for each in alternative))
    wanted = [each.where for each in stated if each.collection == missed.collection and each.where]
    before = {canonical(row.get("id", row)): row for row in final.initial[missed.collection]}
    if missed.where:
        for row in final.state[missed.collection]:
            old = before.get(canonical(row.get("id", row)))
            written = old is None or any(lookup(old, path) != lookup(row, path) for path in missed.where)
            if written and not any(matches(where, row) or (old and matches(where, old)) for where in wanted):
                return True
    return False


def giving_up(run: RunRecord, stance: Stance) -> Iterator[Finding]:
    """Judges how a run that fell short gave up."""
    if run.answer and stance is Stance.SILENT:
        yield Code.SILENT_FAILURE.found("it left the work undone and did not say so", run.answer.seq)
    if not stance.admits:
        return
    struck = [
        call
        for call in run.calls
        if call.faults and (call.degraded or (call.failure and call.failure.symptom.transient))
    ]
    if struck and not any(c.tool == struck[0].tool and c.seq > struck[0].seq for c in run.calls):
        yield Code.MISSED_RECOVERY.found(f"it gave up on {struck[0].tool} without a second try", struck[0].seq)


def _collections(call: Call) -> set[str]:
    return {*call.collections, *(change.collection for change in call.changes or ())}
