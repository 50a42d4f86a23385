"""One look at a rollout's evidence, and the decision that follows."""

import time
from dataclasses import replace
from functools import partial

from seatrial.activities import release
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.evaluators.rollout.decision import decide
from seatrial.evaluators.rollout.evidence import Measure, StageEvidence, Streak, weigh
from seatrial.evaluators.rollout.standing import Standing
from seatrial.evidence import outcomes
from seatrial.evidence.store import NotFound

GATE_AGAIN = 5.0


class AdmissionGate:
    """The release gate, asked anew once its last answer is a few seconds old."""

    def __init__(self) -> None:
        self._asked: tuple[float, int] = (0.0, 0)
        self._blocked: str | None = None

    def __call__(self, rollout: StoredRollout) -> str | None:
        admitting, store = rollout.plan.admitting, rollout.store
        if time.time() - self._asked[0] > GATE_AGAIN or self._asked[1] != rollout.standing.stage:
            try:
                reasons = (
                    release.scorecard(store, admitting.evaluation, admitting.profile, admitting.baseline).reasons
                    if admitting
                    else release.open_failures(store, ())
                )
            except NotFound as error:
                reasons = (str(error),)
            self._asked, self._blocked = (time.time(), rollout.standing.stage), "; ".join(reasons) or None
        return self._blocked


def check_safety(rollout: StoredRollout) -> StoredRollout:
    """Violations skip the queue of pending labels, and hold in every state."""
    store, standing = rollout.store, rollout.standing
    if standing.ending or not (
        violation := outcomes.first_violation(store, rollout.id, rollout.policy.candidate, standing.began)
    ):
        return rollout
    reason = f"safety violation in {violation.run or violation.id}"
    return rollout.change(
        lambda now: (
            now.standing
            if now.standing.ending or now.standing.began != standing.began
            else now.standing.stopped(now.policy, reason, time.time(), faulted=True)
        )
    )


def look(rollout: StoredRollout, gate: AdmissionGate) -> StoredRollout:
    rollout = _read_guards(rollout)
    policy, standing, evidence = rollout.policy, rollout.standing, StageEvidence()
    if standing.since and not standing.ending:
        conversations = outcomes.conversations(rollout.store, rollout.id, rollout.plan.versions, standing.since)
        evidence = weigh(policy, conversations, time.time(), standing.earlier_control)

    def decided(now: StoredRollout) -> Standing:
        same_stage = (now.standing.began, now.standing.since) == (standing.began, standing.since)
        return decide(policy, now.standing, evidence, time.time(), partial(gate, now)) if same_stage else now.standing

    return check_safety(rollout).change(decided)


def _read_guards(rollout: StoredRollout) -> StoredRollout:
    standing = rollout.standing
    for guard in rollout.policy.guards if standing.since and not standing.ending else ():
        if time.time() >= max(standing.guards.get(guard.name, Streak()).at, standing.since or 0) + guard.every:
            from seatrial.activities.rollout.guards import read_guard

            rollout = rollout.change(
                partial(_with_reading, standing.since, guard.name, read_guard(guard, rollout.policy))
            )
    return rollout


def _with_reading(since: float | None, name: str, measure: Measure, rollout: StoredRollout) -> Standing:
    standing = rollout.standing
    streak = standing.guards.get(name, Streak()).after(measure, time.time())
    return replace(standing, guards={**standing.guards, name: streak}) if standing.since == since else standing
