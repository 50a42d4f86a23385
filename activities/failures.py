"""Enter failed runs, failed outcomes and rollbacks in the registry."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from ..evaluators.feedback.descriptions import (
    FAILED_OUTCOME,
    as_other_reason,
    described_failure,
    redacted_words,
    takes_up_room,
)
from ..evaluators.feedback.failures import after_sighting, failure_in, standing_of
from ..evidence.failures import KnownFailure, place_of_outcome
from ..evidence.outcomes import Outcome
from ..evidence.secrets.redaction import Redactor
from ..evidence.store import failures
from ..evidence.store.evaluations import PAGE, Store
from ..evidence.verdicts import RunResult
from .plan import Plan
from .rollout.causes import rollback_id
from .rollout.stored import AdmissionEvidence, StoredRollout

MOST_UNTRIAGED_REASONS = 50
MAKING_ROOM = threading.Lock()


def record_failures(store: Store, plan: Plan, runs: Iterable[RunResult]) -> None:
    found = (failure for run in runs if not plan.self_test and (failure := failure_in(run)))
    while page := list(islice(found, PAGE)):
        enter(store, page, plan.agent.digest)


def record_reasons(
    store: Store,
    source: str,
    batch: Iterable[Outcome],
    versions: Mapping[str, str],
    admitting: AdmissionEvidence | None = None,
) -> None:
    """Enters each failed outcome that gives a reason. One that is sent again is not counted again.

    `source` is the rollout or the route that they were sent to. `versions` has the version of each arm, for the
    outcomes that name none, and `admitting` tells which evaluated version the candidate is.
    """
    failed = [each for each in batch if _failed_with_a_reason(each)]
    if not failed:
        return
    redactor, by_version = Redactor(store.keys), defaultdict(list)
    with MAKING_ROOM:
        registry = {failure.id: failure for failure, _ in failures.listed(store)}
        untriaged = sum(map(takes_up_room, registry.values()))
        for outcome in failed:
            version = outcome.version or versions[outcome.arm]
            place = place_of_outcome(source, redacted_words(outcome.id, redactor), version)
            failure = described_failure(FAILED_OUTCOME, redacted_words(outcome.reason or "", redactor), place)
            if failure.id not in registry and untriaged >= MOST_UNTRIAGED_REASONS:
                failure = as_other_reason(failure)
            elif failure.id not in registry:
                registry[failure.id] = failure
                untriaged += 1
            by_version[version].append(failure)
        for version, found in by_version.items():
            evaluated = admitting.agent if admitting and version == versions.get("candidate") else version
            enter(store, found, evaluated, version)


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
        enter(rollout.store, [failure], admitting.agent if admitting else policy.candidate)


def enter(store: Store, found: Sequence[KnownFailure], version: str | None, name: str | None = None) -> None:
    """Counts each as a sighting in this version. Outcomes know an evaluated version only by its `name`."""
    groups = defaultdict(list)
    for failure in found:
        groups[failure.id].append(failure)
    for group in groups.values():
        _enter_group(store, group, version, name)


def _enter_group(store: Store, group: list[KnownFailure], version: str | None, name: str | None) -> None:
    failures.add(store, group[0], version or "", [each.example for each in group])

    def seen(known: KnownFailure) -> KnownFailure:
        tags = tuple(dict.fromkeys(tag for each in (known, *group) for tag in each.tags))
        others = {each.id: each for each, _ in failures.listed(store)} if known.duplicate_of else {}
        standing = standing_of(known, others)
        sighted = after_sighting(known, version, group[0].example, standing)
        if name and version in sighted.broken_in and name not in sighted.broken_in:
            # A candidate that is promoted comes back as a control, and must not then reopen what it always had.
            sighted = sighted.model_copy(update={"broken_in": (*sighted.broken_in, name)})
        return sighted.model_copy(update={"tags": tags})

    failures.change(store, group[0].id, seen)


def _failed_with_a_reason(outcome: Outcome) -> bool:
    if not outcome.reason or outcome.reason.isspace():
        return False
    return outcome.success is False or bool(outcome.safety_violation)
