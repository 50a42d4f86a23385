"""A rollout, as its readers see it."""

import json
import time
from collections.abc import Iterator
from itertools import islice

from seatrial.activities.rollout.stored import LOOK, Entry, StoredRollout
from seatrial.agent.ports import Frozen
from seatrial.evaluators.figures import timestamp
from seatrial.evaluators.rollout.evidence import StageEvidence
from seatrial.evaluators.rollout.standing import Shadowed
from seatrial.evidence import outcomes

LISTED = 200
UNWATCHED = 60.0


class LeftBehind(Frozen):
    outcome: str
    what: str
    action: str
    owner: str
    deadline: str


class RolloutStatus(Frozen):
    id: str
    state: str
    weight: int
    """What the router last read back."""
    verdict: str
    reason: str
    control: str
    candidate: str
    stages: tuple[str, ...]
    stage: str | None
    basis: str
    alerts: tuple[str, ...]
    evidence: StageEvidence
    shadow: Shadowed | None
    left_behind: tuple[LeftBehind, ...] = ()
    left_behind_in_all: int = 0
    decisions: tuple[Entry, ...] = ()


def rollout_status(rollout: StoredRollout, *, whole: bool = True, told: int | None = None) -> RolloutStatus:
    policy, standing = rollout.policy, rollout.standing
    failing = standing.router_error and f"the router is failing, and is being retried: {standing.router_error}"
    unwatched = (
        not rollout.settled
        and time.time() - rollout.watched > UNWATCHED
        and "no worker is watching it: run `seatrial serve`"
    )
    log = [entry for entry in rollout.log().values() if entry.what != LOOK] if whole else []
    left = (
        _left_behind(rollout, policy.owner or log[0].by)
        if whole and standing.ending in ("rolled_back", "halted")
        else iter(())
    )
    listed = tuple(islice(left, LISTED))
    return RolloutStatus(
        id=rollout.id,
        state=standing.state(policy),
        weight=standing.routed or 0,
        verdict=standing.verdict(policy, told),
        reason=standing.reason,
        control=policy.control,
        candidate=policy.candidate,
        stages=tuple(map(str, policy.ladder)),
        stage=str(policy.ladder[standing.stage]) if standing.stage >= 0 else None,
        basis="probes alone" if policy.on_probes_alone else "traffic",
        alerts=tuple(filter(None, [unwatched or None, failing, standing.alert])),
        evidence=standing.evidence,
        shadow=standing.shadowed if rollout.plan.shadow else None,
        left_behind=listed,
        left_behind_in_all=len(listed) + sum(1 for _ in left),
        decisions=tuple(log),
    )


def _left_behind(rollout: StoredRollout, owner: str) -> Iterator[LeftBehind]:
    """A rollback cannot undo these."""
    duty = {"owner": owner, "deadline": timestamp((rollout.standing.ended or 0) + rollout.policy.settle_within)}
    for row in outcomes.unsettled(rollout.store, rollout.id, rollout.policy.candidate):
        if row.success is None and not row.run:
            yield LeftBehind(outcome=row.id, what="in flight", action="drain or cancel", **duty)
        for effect in json.loads(row.effects or "[]"):
            what = f"{effect['status']}: {effect['tool']} {effect['detail']}".strip()
            yield LeftBehind(outcome=row.id, what=what, action="reconcile", **duty)
