"""Admits a candidate, evaluates its stage's evidence and stores the decision. `traffic.py` then moves the traffic."""

import threading
import time
from functools import partial

from ...common.errors import NotFound
from ...evaluators.rollout.decision import decide
from ...evaluators.rollout.evidence import StageEvidence
from ...evaluators.rollout.state import NOT_STARTED, RolloutState
from ...evaluators.rollout.tally import RunningEvidence
from ...evidence.store.rollout import outcomes
from .. import release
from .safety import check_safety
from .sources.rounds import note_violations
from .stored import StoredRollout
from .traffic import prove_router

NO_ROUTER = "the worker cannot drive the router"


class EvidenceReader:
    """Reads one rollout's evidence. It remembers its last look, so the next costs only by what has changed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stage: object = None
        self._running: RunningEvidence | None = None
        self._batches = 0

    def read(self, rollout: StoredRollout) -> StageEvidence:
        store, state = rollout.store, rollout.state
        if state.since is None or state.ending:
            return StageEvidence()
        with self._lock:
            stage, changed = (state.began, state.stage, state.since), None
            # The count of batches only goes back when the database has been restored.
            if self._running is None or stage != self._stage or rollout.batches < self._batches:
                weight = state.weight(rollout.policy)
                self._running = RunningEvidence(rollout.policy, weight, state.since, state.earlier_control)
                so_far = outcomes.conversations(store, rollout.id, rollout.plan.versions, state.began)
                self._running.carry_over(each for each in so_far if each.started < state.since)
            else:
                changed = outcomes.earliest_change(store, rollout.id, self._batches, state.since)
            self._stage, self._batches, start = stage, rollout.batches, self._running.rewind(changed)
            conversations = outcomes.conversations(store, rollout.id, rollout.plan.versions, start)
            return self._running.weigh(conversations, rollout.now)


def gate_blocks(rollout: StoredRollout) -> str | None:
    """Returns why the release gate blocks the candidate as of now, or None."""
    admitting, store = rollout.plan.admitting, rollout.store
    try:
        reasons = (
            release.scorecard(store, admitting.evaluation, admitting.profile, admitting.baseline).reasons
            if admitting
            else release.open_failures(store, ())
        )
    except NotFound as error:
        reasons = (str(error),)
    return "; ".join(reasons) or None


def admit(rollout: StoredRollout) -> StoredRollout:
    """Admits a candidate that waits for it, if the gate passes and this process can drive the router."""
    state = (rollout := check_safety(rollout)).state
    if state.stage != NOT_STARTED or state.ending or state.cleared or state.paused:
        return rollout
    blocked = gate_blocks(rollout) or ((error := prove_router(rollout)) and f"{NO_ROUTER}: {error}")

    def decided(now: StoredRollout) -> RolloutState:
        waits = (now.state.began, now.state.stage) == (state.began, NOT_STARTED)
        return decide(now.policy, now.state, StageEvidence(), time.time(), lambda: blocked) if waits else now.state

    return rollout.fresh().change(decided)


def evaluate_stage(rollout: StoredRollout, reader: EvidenceReader) -> StoredRollout:
    """Stores what `decide` makes of the evidence of the stage, if one has begun."""
    state = rollout.state
    if state.since is None:
        return rollout
    evidence = reader.read(rollout)

    def decided(now: StoredRollout) -> RolloutState:
        if (now.state.began, now.state.since) != (state.began, state.since):
            return now.state
        return decide(now.policy, now.state, evidence, time.time(), partial(gate_blocks, now))

    note_violations(rollout)
    return check_safety(rollout).change(decided)
