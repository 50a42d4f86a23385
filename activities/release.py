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
from ..evaluators.release.definitions import METRICS
from ..evaluators.release.gate_evidence import GateEvidence, Runs
from ..evaluators.release.load import LoadReport
from ..evaluators.release.metrics import Metric
from ..evaluators.release.overlap import Overlap
from ..evaluators.release.scorecard import Blocker, Check, Scorecard, decision_of
from ..evidence.failures import KnownFailure
from ..evidence.store import failures
from ..evidence.store.evaluations import Store, StoredEvaluation, result_of
from ..evidence.store.integrity import find_tampering
from ..evidence.store.register import add_entry, entries
from ..evidence.verdicts import Mode, Verdict
from ..scenarios.formats.profile import Profile
from .bans import bans_on
from .plan import AgentVersion, Plan, StoppingRule, plan_of, uneven_trials_of, versions_in
from .versions import overlap_of


def gate(store: Store, evaluation: str, profile: Profile, baseline: str | None, by: str) -> Scorecard:
    card = scorecard(store, evaluation, profile, baseline)
    add_entry(store, evaluation, card, by, f"gated evaluation: {card.decision}")
    return card


def blocking_failures(store: Store, scope: Sequence[str]) -> list[KnownFailure]:
    return blocking([failure for failure, _ in failures.listed(store)], scope, time.time())


def open_failures(store: Store, scope: Sequence[str]) -> tuple[str, ...]:
    """Names each failure that blocks a release. A won't-fix does so only once it has lapsed."""
    reasons = []
    for failure in blocking_failures(store, scope):
        state = "a won't-fix that has lapsed" if failure.state == "wont_fix" else failure.state
        reasons.append(f"{failure.severity} {failure.id} ({failure.title}) is {state}")
    return tuple(reasons)


def scorecard(store: Store, evaluation: str, profile: Profile, baseline: str | None) -> Scorecard:
    now, stored, plan = time.time(), store.evaluation(evaluation), plan_of(store, evaluation)
    evidence = _evidence(partial(store.results, evaluation, by_scenario=True), plan, profile, baseline)
    uneven = uneven_trials_of(store, evaluation)
    if uneven:
        evidence = replace(evidence, has_uneven_trials=True, cut_short=uneven.cut_short)
    overlap, lost = None, list[str]()
    if baseline:
        overlap = _overlap(store, baseline, evaluation)
        evidence = replace(evidence, baseline=_baseline_runs(store, baseline, plan, profile, overlap))
        if overlap:
            lost = overlap.lost(store.results(baseline), {*profile.must_pass, "critical"})
    capacity = _capacity(store, plan, profile, now)
    if capacity:
        evidence = replace(evidence, capacity=capacity)
    context = _context(store, stored, plan, profile, overlap, lost, now)
    checks = decision.advised(profile, evidence, decision.checks(profile, evidence, context, now))
    compared = decision.compared_scenarios(profile, evidence)
    compared.sort(key=lambda each: -each.loss)
    sides = [stored]
    if baseline:
        sides.append(store.evaluation(baseline))
    return Scorecard(
        decision=decision_of(checks),
        reasons=tuple(f"{check.name}: {check.told}" for check in checks if check.blocks),
        evaluation=evaluation,
        agent=plan.agent.name,
        baseline=baseline,
        mode=plan.mode,
        decided=timestamp(now),
        versions={
            **versions_in(store, evaluation, plan),
            **METRICS.installed_versions(gate.metric for gate in profile.gates),
            "profile": digest(profile.model_dump(mode="json", exclude={"name"}))[:12],
        },
        profile=profile.name,
        gates=checks,
        about=profile.about,
        broken=tuple(each for each in compared if each.standing == "broken"),
        flaky=tuple(each for each in compared if each.standing == "flaky"),
        new_failures=tuple(dict.fromkeys(run.scenario for run in decision.new_failures(evidence))),
        scenarios=overlap,
        uploaded_by=_uploaders(store, sides),
        exceptions=tuple(waivers.describe(profile, now)),
        does_not_show=tuple(decision.does_not_show(context)),
        retries={side.id: side.retries for side in sides if side.retries},
        unfinished=tuple(side.id for side in sides if not side.finished),
        scope=tuple(profile.scope),
    )


def _baseline_runs(store: Store, baseline: str, plan: Plan, profile: Profile, overlap: Overlap | None) -> Runs | str:
    """Returns the baseline's runs that can be compared, or why it cannot be the baseline."""
    refusal = refusal_of_baseline(store, baseline, plan, profile) or _nothing_shared(store, baseline, plan, overlap)
    if refusal:
        return f"the baseline {baseline} {refusal}"
    return _comparable(partial(store.results, baseline, by_scenario=True), overlap)


def _context(
    store: Store,
    stored: StoredEvaluation,
    plan: Plan,
    profile: Profile,
    overlap: Overlap | None,
    lost: list[str],
    now: float,
) -> decision.ReleaseContext:
    registry = [failure for failure, _ in failures.listed(store)]
    return decision.ReleaseContext(
        mode=plan.mode,
        finished=stored.finished,
        self_test=plan.self_test,
        held_out=plan.held_out,
        debugged=plan.debug,
        overlap=overlap,
        lost=lost,
        tampering=list(islice(find_tampering(store, stored.id), 3)),
        open_failures=open_failures(store, profile.scope),
        open_failure_ids=tuple(failure.id for failure in blocking(registry, profile.scope, now)),
        repaired=repaired(registry, profile.scope),
        triaged={failure.id for failure in registry if failure.state not in UNREVIEWED},
        rolled_back=bans_on(store, stored.id, plan.agent),
    )


def _uploaders(store: Store, sides: Sequence[StoredEvaluation]) -> dict[str, str]:
    uploaders = {}
    for side in sides:
        by = plan_of(store, side.id).uploaded_by
        if by:
            uploaders[side.id] = by
    return uploaders


def why_outdated(store: Store, card: Scorecard) -> str | None:
    """Returns why a release decision no longer stands, or None if its runs are still the ones that it was made on."""
    for name in (card.evaluation, card.baseline):
        if name is None or not store.has(name):
            continue
        stored = store.evaluation(name)
        if stored.retries != card.retries.get(name, 0):
            return f"{name} has been retried since"
        if stored.finished and name in card.unfinished:
            return f"{name} has finished since"
    return None


def blockers_since(store: Store, card: Scorecard, agent: AgentVersion) -> list[Blocker]:
    """Returns the failures and the bans that would fail the gate now, and that its decision did not know of."""
    known = {failure for check in card.gates for failure in check.failures}
    found = [
        Blocker(reason=f"the {failure.severity} {failure.title} is open", failure=failure.id)
        for failure in blocking_failures(store, card.scope)
        if failure.id not in known
    ]
    for ban in bans_on(store, card.evaluation, agent):
        if not any(ban in check.reason for check in card.gates):
            found.append(Blocker(reason=f"its version was banned in {ban}"))
    return found


def checks_so_far(store: Store, rule: StoppingRule) -> tuple[tuple[Check, ...], GateEvidence]:
    """Decides on the runs that are judged by now. It leaves out what no run can change, such as a ban."""
    now, plan = time.time(), plan_of(store, rule.candidate)
    evidence = _evidence(_judged(store, rule.candidate), plan, rule.profile, rule.baseline)
    if rule.baseline:
        runs = _comparable(_judged(store, rule.baseline), _overlap(store, rule.baseline, rule.candidate))
        evidence = replace(evidence, baseline=runs)
    registry = [failure for failure, _ in failures.listed(store)]
    context = decision.ReleaseContext(plan.mode, finished=now, repaired=repaired(registry, rule.profile.scope))
    checks = decision.checks(rule.profile, evidence, context, now)
    return checks, decision.under_quarantine(rule.profile, evidence, now)


def refusal_of_baseline(store: Store, name: str, candidate: Plan, profile: Profile) -> str | None:
    """Returns why an evaluation cannot be this candidate's baseline, or None if it can."""
    plan = plan_of(store, name)
    return (
        plan.incomparable(candidate)
        or ("was made under --debug" if plan.debug else None)
        or decision.staleness(store.evaluation(name).finished, profile.baseline_max_age, time.time())
        or next((f"fails verification: {problem}" for problem in find_tampering(store, name)), None)
    )


def _evidence(runs: Runs, plan: Plan, profile: Profile, baseline: str | None) -> GateEvidence:
    rule = plan.until_decided
    return GateEvidence(
        runs,
        exact=plan.mode is Mode.SCRIPTED,
        about=profile.about,
        baseline_is_live=rule is not None and rule.baseline_is_live and rule.baseline == baseline,
        recorded=plan.mode in (Mode.RECORDED, Mode.PRODUCTION),
    )


def _judged(store: Store, evaluation: str) -> Runs:
    runs = [result_of(row) for row in store.runs(evaluation, verdicts=list(Verdict), by_scenario=True)]
    return lambda: runs


def _overlap(store: Store, baseline: str, candidate: str) -> Overlap | None:
    is_one_suite = plan_of(store, baseline).suite == plan_of(store, candidate).suite
    return None if is_one_suite else overlap_of(store, baseline, candidate)


def _nothing_shared(store: Store, baseline: str, candidate: Plan, overlap: Overlap | None) -> str | None:
    suite = plan_of(store, baseline).suite
    if suite == candidate.suite or (overlap and overlap.shared):
        return None
    return f"is not comparable: its suite is {suite}, not {candidate.suite}"


def _comparable(runs: Runs, overlap: Overlap | None) -> Runs:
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
