"""Finds what the reference calls of a scenario on a real source changed, where a run has stored that."""

import asyncio
import time
from collections.abc import Sequence

from pydantic import TypeAdapter

from ....common.digests import digest
from ....evidence.events import Event, ReferenceOutcome
from ....evidence.secrets.redaction import MASK
from ....evidence.store.evaluations import Store
from ....evidence.store.runlog import RunLog, run_of_trial
from ....scenarios.formats.assertions import Assertion
from ....scenarios.formats.scenario import Case
from ....scenarios.simulation.reference_calls import with_reference_outcome
from ...plan import StoredCase
from ..recorded import stored_events

POLL = 0.2
LONGEST_START = 5.0
"""How long a trial waits for the first one to be taken up by a worker."""
LONGEST_WAIT = 600.0
ASSERTIONS = TypeAdapter(list[Assertion])


def reference_digest(case: Case) -> str:
    expect = case.scenario.expect
    return digest([[[call.call, call.args] for call in expect.same_state_as or ()], expect.volatile])[:16]


def with_stored_reference(case: Case, events: Sequence[Event]) -> Case:
    """Returns the case with the outcome of its reference calls, if these events hold that without masks."""
    stored = _reference_in(events, case) if case.scenario.expect.same_state_as else None
    if stored is None or _is_masked(stored):
        return case
    return with_reference_outcome(case, ASSERTIONS.validate_python(stored.outcome))


async def reference_of_first_trial(store: Store, log: RunLog, case: Case) -> ReferenceOutcome | None:
    """Waits for the run that makes the calls for all trials and all of a sweep's cases.

    Returns None if this is that run, if that one has not made them, or if it has kept only masks of some values.
    """
    evaluation, document = log.run.evaluation, log.row.document
    scenario = store.get(StoredCase, document).swept_from or log.row.scenario
    first = run_of_trial(store, evaluation, scenario, 1)
    if first is None or first == log.run:
        return None
    began = time.monotonic()
    while True:
        row = store.run(first)
        stored = _reference_in(stored_events(store, first, document, exact=False), case)
        if stored:
            return None if _is_masked(stored) else stored
        if row.verdict or time.monotonic() - began > (LONGEST_WAIT if row.holder else LONGEST_START):
            return None
        await asyncio.sleep(POLL)


def _is_masked(reference: ReferenceOutcome) -> bool:
    return bool(MASK.search(reference.model_dump_json()))


def _reference_in(events: Sequence[Event], case: Case) -> ReferenceOutcome | None:
    wanted = reference_digest(case)
    return next((event for event in events if isinstance(event, ReferenceOutcome) and event.calls == wanted), None)
