"""Reads the runs of an earlier evaluation, to replay them or to judge them again.

A finished run keeps only redacted events. Each mask whose value stands in the scenario or its world is turned back.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ...common.comparing.differences import ANY, MADE_UP, NEW
from ...common.values import leaves
from ...evaluators.run import outcome
from ...evidence.events import Call, EndCause, Ended, Event, Reply, event_adapter
from ...evidence.findings import Code, Finding
from ...evidence.record import RunRecord
from ...evidence.secrets.redaction import MASK, Redactor, unmasked
from ...evidence.store.evaluations import RunId, Store, result_of
from ...evidence.store.runlog import exact_event, kept_rows, run_of_trial
from ...evidence.verdicts import RunResult
from ...gateway.refusal import Halt
from ...scenarios.formats.scenario import Case
from ..plan import load_case

CUT_SHORT = "an invariant stopped it, and today's would have let it go on; run it again"
MASKED = "redacted values cannot be restored, and a check or a rule may turn on them; to settle it, run it again"


class RecordedRun(NamedTuple):
    """A stored run's result, and its events as they were before redaction, as far as that can be known."""

    result: RunResult
    events: list[Event]


def recorded_run(store: Store, evaluation: str, scenario: str, trial: int, document: str) -> RecordedRun | None:
    """Returns a trial, if it is there. `document` holds the scenario from which its masked values are restored."""
    if (run := run_of_trial(store, evaluation, scenario, trial)) is None:
        return None
    return RecordedRun(result_of(store.run(run)), stored_events(store, run, document, exact=True))


def stored_events(store: Store, run: RunId, document: str, *, exact: bool) -> list[Event]:
    """Without `exact`, a secret that the scenario does not hold stays masked, even if the run has kept it."""
    return [
        event_adapter().validate_python(unmasked(json.loads(row.body), _masks(store, document)))
        if not (exact and row.exact) and MASK.search(row.body)
        else exact_event(store, row)
        for row in kept_rows(store, run)
    ]


def as_played(events: Sequence[Event], case: Case) -> list[Event]:
    """Returns what happened in a run, without what was made of it afterwards."""
    if not any(isinstance(event, Ended) for event in events):
        raise Halt(EndCause.CANCELLED, "its steps have been pruned, so it cannot be judged again")
    *played, ended = events[: max(event.seq for event in events if isinstance(event, Ended))]
    run = RunRecord(events, case.setting).attempts()[-1]
    stopped = isinstance(ended, Ended) and ended.cause is EndCause.INVARIANT
    if stopped and not any(outcome.invariants(run, case.scenario.expect)):
        ended = ended.model_copy(update={"cause": EndCause.CANCELLED, "detail": CUT_SHORT})
    return [*played, ended]


def hidden_by_masks(earlier: RunResult, record: RunRecord, case: Case) -> list[Finding]:
    """Returns the findings that stand for what only the exact events showed."""
    masked = {e.seq for e in record.events if MASK.search(e.model_dump_json(exclude={"prompt", "logs"}))}
    leaks = [f for f in earlier.findings if f.code is Code.LEAK and masked.intersection(f.events)]
    expect = case.scenario.expect
    reads_calls = expect.checks or any(rule.when for rule in expect.forbid)
    read = [
        *(record.all(Call) if reads_calls else ()),
        *(record.all(Reply) if expect.checks or expect.never_says else ()),
    ]
    unread = [event.seq for event in read if event.seq in masked]
    return [
        *(Code.LEAK.found(leak.message, *leak.events) for leak in leaks),
        *([Code.UNDECIDABLE_RULE.found(MASKED, unread[0])] if unread else []),
    ]


@lru_cache(maxsize=16)
def _masks(store: Store, document: str) -> dict[str, Any]:
    case, redactor = load_case(store, document), Redactor(store.keys)
    redactor.protect(case.setting.protected)
    typed = (text for _, text in leaves(case.scenario.model_dump(exclude={"state"})) if isinstance(text, str))
    # In the outcome of real reference calls, a wildcard is masked where it stands for such a field as a password.
    words = [*typed, ANY, MADE_UP, NEW]
    return redactor.masks_for(f"[{case.scenario.model_dump_json()}, {case.world.model_dump_json()}]", words)
