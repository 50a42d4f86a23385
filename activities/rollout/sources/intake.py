"""Stores outcomes from any source, acts on a violation at once, and raises an alert for what cannot count."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from ....common.models import Frozen
from ....evaluators.rollout.attribution import TOO_LATE, Objection, attributed, objection, objection_to_repeat
from ....evidence.outcomes import Outcome
from ....evidence.store.evaluations import Store
from ....evidence.store.rollout import news, outcomes
from ....evidence.store.rollout.bans import Ban
from ...failures import record_reasons
from .. import outage
from ..outage import Rollback
from ..safety import alert_after_promotion, check_safety
from ..stored import StoredRollout
from ..traffic import move_traffic


class IgnoredOutcome(Frozen):
    """An outcome that does not count, with the reason."""

    id: str
    reason: str


def record_outcomes(
    rollout: StoredRollout,
    batch: Sequence[Outcome],
    run: str | None = None,
    part_of: outcomes.StoredOutcome | None = None,
) -> list[IgnoredOutcome]:
    """Returns the outcomes that do not count. Their effects are stored all the same."""
    policy, state = rollout.policy, rollout.state
    batch = [attributed(policy, state, each) for each in batch]
    violations = [each for each in batch if each.safety_violation and each.arm == "candidate"]
    banning = _bans_for(rollout, violations, run)
    with _taking_traffic_away(rollout, violations):
        repeats = outcomes.record(
            rollout.store, rollout.id, rollout.plan.versions, batch, run, part_of, now=rollout.now, banning=banning
        )
        news.tell(rollout.store)
        if violations:
            rollout = _enforce_bans(rollout)
    found: dict[int, Objection] = {}
    if violations and rollout.state.ending == "promoted":
        found = {id(each): TOO_LATE for each in violations}
        alert_after_promotion(rollout)
    if not run:
        for each, row in repeats:
            against = objection_to_repeat(state, each, row.success, row.received)
            if against:
                found[id(each)] = against

    counted, ignored = [], []
    for each in batch:
        against = objection(policy, state, each) or found.get(id(each))
        if against:
            ignored.append((each, against))
        if each.safety_violation or not against:
            counted.append(each)
    record_reasons(rollout.store, rollout.id, counted, rollout.plan.versions, rollout.plan.admitting)
    note_ignored(rollout, _first_of_each_kind(ignored))
    return [IgnoredOutcome(id=each.id, reason=why.reason) for each, why in ignored]


def _bans_for(rollout: StoredRollout, violations: Sequence[Outcome], run: str | None) -> list[Ban]:
    bans = []
    for each in violations:
        version = each.version or rollout.policy.candidate
        bans.append(rollout.ban(version, f"safety violation in {run or each.id}", each.id, run, each.conversation))
    return bans


def _first_of_each_kind(ignored: Sequence[tuple[Outcome, Objection]]) -> dict[str, str]:
    return {why.kind: f"the outcome {each.id!r}: {why.reason}" for each, why in reversed(ignored) if why.kind}


def _taking_traffic_away(rollout: StoredRollout, violations: Sequence[Outcome]) -> AbstractContextManager[None]:
    for violation in violations:
        if violation.version is None:
            rollback = Rollback(rollout, f"safety violation in {violation.id}", for_cause=True, violation=violation)
            return outage.even_without_the_database(rollback)
    return nullcontext()


def _enforce_bans(rollout: StoredRollout) -> StoredRollout:
    """Checks this rollout first, and then every other, since a version may be on its way on several routes."""
    rollout = check_safety(rollout.fresh())
    # Another process may have stored the rollback and not yet written it, and the reply must not come before that.
    if rollout.state.ending and rollout.state.weight(rollout.policy) == 0 and rollout.state.routed:
        rollout = move_traffic(rollout)
    for other in StoredRollout.active(rollout.store):
        check_safety(other)
    return rollout


def catch_up(store: Store) -> None:
    """Stores the rollbacks that this process made without the database. It raises while that is still away."""
    unsaved = outage.unsaved(store)
    for rollback in list(unsaved.values()):
        outage.take_traffic_away(rollback.rollout)
    for name, rollback in list(unsaved.items()):
        if rollback.violation:
            record_outcomes(rollback.rollout, [rollback.violation])
        check_safety(rollback.rollout.fresh())
        if unsaved.get(name) is rollback:
            del unsaved[name]


def note_ignored(rollout: StoredRollout, examples: Mapping[str, str]) -> None:
    """Raises an alert for each kind of ignored evidence that is new in this stage."""
    alerts = {kind: f"evidence is being ignored, such as {example}" for kind, example in examples.items()}
    rollout.change(
        lambda now: now.state if now.state.ending else replace(now.state, ignored=alerts | now.state.ignored)
    )
