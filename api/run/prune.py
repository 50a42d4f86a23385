"""Apply retention periods to the store."""

import time
from collections.abc import Iterator

from ...activities.plan import plan_of
from ...activities.rollout.sources.rounds import prefix
from ...activities.rollout.stored import StoredRollout
from ...activities.route.stored import StoredRoute
from ...common.models import Frozen
from ...evaluators.feedback.failures import UNFIXED
from ...evidence.store import failures, register, retention
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import outcomes

GRACE = 3600.0


class Pruned(Frozen):
    """What `prune` emptied, removed and kept."""

    runs_emptied: int
    evaluations_removed: int
    kept: tuple[str, ...]
    """Due, but needed by a route, by work that is under way, or by a triaged failure that is not fixed."""


def prune(store: Store, payloads: float | None, verdicts: float | None) -> Pruned:
    needed = _needed_evaluations(store)
    routes = [route.with_all_rollouts() for route in StoredRoute.all(store)]
    for route in routes:
        needed.update(_needed_by(route))
    expired, emptied = _older_than(store, verdicts), _older_than(store, payloads)
    for evaluation in expired - needed:
        retention.remove(store, evaluation)
    if verdicts is not None:
        _forget_outcomes(store, routes, before=time.time() - verdicts)
        # A document is stored a moment before whatever uses it.
        retention.remove_unused_documents(store, time.time() - max(verdicts, GRACE))
    runs = sum(retention.prune_payloads(store, evaluation) for evaluation in emptied - expired - needed)
    return Pruned(
        runs_emptied=runs, evaluations_removed=len(expired - needed), kept=tuple(sorted((expired | emptied) & needed))
    )


def _older_than(store: Store, age: float | None) -> set[str]:
    if age is None:
        return set()
    return set(retention.finished_before(store, time.time() - age))


def _forget_outcomes(store: Store, routes: list[StoredRoute], before: float) -> None:
    for rollout in StoredRollout.all(store):
        if rollout.settled and (rollout.state.ended or 0) < before:
            outcomes.forget(store, rollout.id, before)
            register.forget(store, prefix(rollout))
    for route in routes:
        outcomes.forget(store, route.owner, before)


def _needed_evaluations(store: Store) -> set[str | None]:
    """Returns those that an active rollout, an unfixed failure or an evaluation under way rests on."""
    needed: set[str | None] = set()
    for rollout in StoredRollout.active(store):
        if rollout.plan.admitting:
            needed.update((rollout.plan.admitting.evaluation, rollout.plan.admitting.baseline))
    for failure, _ in failures.listed(store):
        if failure.severity and failure.state in UNFIXED:
            needed.add(failure.example.rpartition("/")[0])
    for name in store.unfinished():
        if not store.can_open(store.evaluation(name).plan):
            continue
        rule = plan_of(store, name).until_decided
        if rule:
            needed.add(rule.baseline)
    return needed


def _needed_by(route: StoredRoute) -> Iterator[str | None]:
    """Yields the evaluations of the live version, of the one that `undo` goes back to, and of the open releases."""
    yield from (route.admitting_evaluation, *route.state.baselines.values())
    if route.promotion and route.promotion.plan.admitting:
        yield route.promotion.plan.admitting.baseline
    for release in (each for each in route.state.releases if each.is_before_its_rollout):
        yield from (attempt.baseline for attempt in route.plan_of(release).attempts)
        if release.sides:
            yield from (release.sides.evaluation, release.sides.baseline)
