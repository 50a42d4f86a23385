"""Enter failed runs and rollbacks in the registry."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from ..evaluators.feedback.failures import after_sighting, failure_in, standing_of
from ..evidence.failures import KnownFailure
from ..evidence.store import failures
from ..evidence.store.evaluations import PAGE, Store
from ..evidence.verdicts import RunResult
from .plan import Plan
from .rollout.causes import rollback_id
from .rollout.stored import StoredRollout


def record_failures(store: Store, plan: Plan, runs: Iterable[RunResult]) -> None:
    found = (failure for run in runs if not plan.self_test and (failure := failure_in(run)))
    while page := list(islice(found, PAGE)):
        groups = defaultdict(list)
        for failure in page:
            groups[failure.id].append(failure)
        for group in groups.values():
            _enter(store, group, plan.agent.digest)


def record_rollback(rollout: StoredRollout) -> None:
    """Enters a rollback on evidence in the failure registry, unless a stored run's violation is there already."""
    state, policy, admitting = rollout.state, rollout.policy, rollout.plan.admitting
    violation = rollout.first_violation
    if state.faulted and not (violation and violation.run):
        symptom = "safety_violation" if violation else "regression"
        failure = KnownFailure(
            id=rollback_id(symptom, rollout),
            symptom=symptom,
            title=f"{symptom} in the rollout of {policy.candidate}",
            first_departure=state.reason,
            example=rollout.id,
        )
        _enter(rollout.store, [failure], admitting.agent if admitting else policy.candidate)


def _enter(store: Store, group: list[KnownFailure], version: str) -> None:
    failures.add(store, group[0], version, [each.example for each in group])

    def seen(known: KnownFailure) -> KnownFailure:
        tags = tuple(dict.fromkeys(tag for each in (known, *group) for tag in each.tags))
        others = {each.id: each for each, _ in failures.listed(store)} if known.duplicate_of else {}
        standing = standing_of(known, others)
        return after_sighting(known, version, group[0].example, standing).model_copy(update={"tags": tags})

    failures.change(store, group[0].id, seen)
