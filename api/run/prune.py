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
    admitting = [rollout.plan.admitting for rollout in StoredRollout.active(store) if rollout.plan.admitting]
    examples = (f.example.rpartition("/")[0] for f, _ in failures.listed(store) if f.severity and f.state in UNFIXED)
    needed = {*examples, *(name for each in admitting for name in (each.evaluation, each.baseline))}
    under_way = (name for name in store.unfinished() if store.can_open(store.evaluation(name).plan))
    rules = (plan_of(store, name).until_decided for name in under_way)
    needed |= {rule.baseline for rule in rules if rule}
    routes = [route.with_all_rollouts() for route in StoredRoute.all(store)]
    needed |= {name for route in routes for name in _needed_by(route)}
    expired, emptied = (
        {*retention.finished_before(store, time.time() - age)} if age is not None else set()
        for age in (verdicts, payloads)
    )
    for evaluation in expired - needed:
        retention.remove(store, evaluation)
    if verdicts is not None:
        for rollout in StoredRollout.all(store):
            if rollout.settled and (rollout.state.ended or 0) < time.time() - verdicts:
                outcomes.forget(store, rollout.id, time.time() - verdicts)
                register.forget(store, prefix(rollout))
        for route in routes:
            outcomes.forget(store, route.owner, time.time() - verdicts)
        # A document is stored a moment before whatever uses it.
        retention.remove_unused_documents(store, time.time() - max(verdicts, GRACE))
    runs = sum(retention.prune_payloads(store, evaluation) for evaluation in emptied - expired - needed)
    return Pruned(
        runs_emptied=runs, evaluations_removed=len(expired - needed), kept=tuple(sorted((expired | emptied) & needed))
    )


def _needed_by(route: StoredRoute) -> Iterator[str | None]:
    """Yields the evaluations of the live version, of the one that `undo` goes back to, and of the open releases."""
    yield from (route.admitting_evaluation, *route.state.baselines.values())
    if route.promotion and route.promotion.plan.admitting:
        yield route.promotion.plan.admitting.baseline
    for release in (each for each in route.state.releases if each.is_before_its_rollout):
        yield from (attempt.baseline for attempt in route.plan_of(release).attempts)
        if release.sides:
            yield from (release.sides.evaluation, release.sides.baseline)
