"""Gather what a release decision rests on, decide, and keep the scorecard."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from ..common.digests import digest
from ..common.errors import NotFound
from ..common.formatting import timestamp
from ..evaluators.feedback.failures import UNREVIEWED, blocking, repaired
from ..evaluators.release import decision, waivers
from ..evaluators.release.gate_evidence import GateEvidence, Runs
from ..evaluators.release.load import LoadReport
from ..evaluators.release.metrics import Metric
from ..evaluators.release.overlap import Overlap
from ..evaluators.release.scorecard import Scorecard, decision_of
from ..evidence.failures import KnownFailure
from ..evidence.store import failures
from ..evidence.store.evaluations import Store
from ..evidence.store.integrity import find_tampering
from ..evidence.store.register import add_entry, entries
from ..evidence.verdicts import Mode
from ..scenarios.formats.profile import Profile
from .bans import bans_on
from .plan import Plan, plan_of
from .versions import overlap_of


def gate(store: Store, evaluation: str, profile: Profile, baseline: str | None, by: str) -> Scorecard:
    card = scorecard(store, evaluation, profile, baseline)
    add_entry(store, evaluation, card, by, f"gated evaluation: {card.decision}")
    return card


def blocking_failures(store: Store, scope: Sequence[str]) -> list[KnownFailure]:
    return blocking([failure for failure, _ in failures.listed(store)], scope, time.time())


def open_failures(store: Store, scope: Sequence[str]) -> tuple[str, ...]:
    found = blocking_failures(store, scope)
    return tuple(f"{failure.severity} {failure.id} ({failure.title}) is {failure.state}" for failure in found)


def scorecard(store: Store, evaluation: str, profile: Profile, baseline: str | None) -> Scorecard:
    now, stored, plan = time.time(), store.evaluation(evaluation), plan_of(store, evaluation)
    evidence = GateEvidence(partial(store.results, evaluation, by_scenario=True), exact=plan.mode is Mode.SCRIPTED)
    overlap, lost = None, list[str]()
    if baseline:
        overlap = overlap_of(store, baseline, evaluation) if plan_of(store, baseline).suite != plan.suite else None
        evidence = replace(evidence, baseline=_baseline(store, baseline, plan, profile, now, overlap))
        lost = overlap.lost(store.results(baseline), {*profile.must_pass, "critical"}) if overlap else []
    if capacity := _capacity(store, plan, profile, now):
        evidence = replace(evidence, capacity=capacity)
    registry = [failure for failure, _ in failures.listed(store)]
    context = decision.ReleaseContext(
        mode=plan.mode,
        finished=stored.finished,
        self_test=plan.self_test,
        held_out=plan.held_out,
        debugged=plan.debug,
        overlap=overlap,
        lost=lost,
        tampering=list(islice(find_tampering(store, evaluation), 3)),
        open_failures=open_failures(store, profile.scope),
        repaired=repaired(registry, profile.scope),
        triaged={failure.id for failure in registry if failure.state not in UNREVIEWED},
        rolled_back=bans_on(store, evaluation, plan.agent),
    )
    checks = decision.checks(profile, evidence, context, now)
    return Scorecard(
        decision=decision_of(checks),
        reasons=tuple(f"{check.name}: {check.told}" for check in checks if check.blocks),
        evaluation=evaluation,
        agent=plan.agent.name,
        baseline=baseline,
        mode=plan.mode,
        decided=timestamp(now),
        versions={**plan.versions, "profile": digest(profile.model_dump(mode="json", exclude={"name"}))[:12]},
        profile=profile.name,
        gates=checks,
        new_failures=tuple(dict.fromkeys(run.scenario for run in decision.new_failures(evidence))),
        scenarios=overlap,
        uploaded_by={n: by for n in (evaluation, baseline) if n and (by := plan_of(store, n).uploaded_by)},
        exceptions=tuple(waivers.describe(profile, now)),
        does_not_show=tuple(decision.does_not_show(context)),
    )


def _baseline(
    store: Store, name: str, candidate: Plan, profile: Profile, now: float, overlap: Overlap | None
) -> Runs | str:
    plan, runs = plan_of(store, name), partial(store.results, name, by_scenario=True)
    unlike = f"is not comparable: its suite is {plan.suite}, not {candidate.suite}"
    problem = (
        plan.incomparable(candidate)
        or (plan.debug and "was made under --debug")
        or (plan.suite != candidate.suite and not (overlap and overlap.shared) and unlike)
        or decision.staleness(store.evaluation(name).finished, profile.baseline_max_age, now)
        or next((f"fails verification: {problem}" for problem in find_tampering(store, name)), None)
    )
    if problem:
        return f"the baseline {name} {problem}"
    return (lambda: overlap.comparable(runs())) if overlap else runs


def _capacity(store: Store, plan: Plan, profile: Profile, now: float) -> Metric | None:
    """Returns the capacity from this version's latest load test, or None if there is no fresh one."""
    report = next(entries(store, LoadReport, plan.agent.digest), None)
    with suppress(NotFound):
        if report and not decision.staleness(store.evaluation(report.id).finished, profile.max_age, now):
            # Where nothing broke, the capacity is only known to be at least the highest load tried.
            low, high = report.capacity or 0, report.knee
            if any(stage.violations for stage in report.stages):
                # What was unsafe at one load may only be rarer at a lower one.
                low = high = 0
            return Metric(
                value=low,
                status="ok",
                low=low,
                high=high,
                method=f"load test {report.id}",
                unit="stage",
                units=len(report.stages),
                mode=report.mode,
            )
    return None
