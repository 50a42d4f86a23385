"""Gather what a release decision rests on, decide, and keep the scorecard."""

import time
from dataclasses import replace
from functools import partial
from itertools import islice

from seatrial.activities.plan import Plan, plan_of
from seatrial.agent.ports import digest
from seatrial.evaluators import release
from seatrial.evaluators.figures import timestamp
from seatrial.evaluators.gates import Evidence, Runs
from seatrial.evaluators.scorecard import Scorecard, decision_of
from seatrial.evidence.integrity import tampering
from seatrial.evidence.register import enter
from seatrial.evidence.store import Store
from seatrial.evidence.verdicts import Code, Mode
from seatrial.scenarios.profile import Profile


def gate(store: Store, evaluation: str, profile: Profile, baseline: str | None = None) -> Scorecard:
    now, stored, plan = time.time(), store.evaluation(evaluation), plan_of(store, evaluation)
    evidence = Evidence(partial(store.results, evaluation, by_scenario=True), exact=plan.mode is Mode.SCRIPTED)
    if baseline:
        evidence = replace(evidence, baseline=_baseline(store, baseline, plan, profile, now))
    standing = release.Standing(
        mode=plan.mode,
        finished=stored.finished,
        self_test=plan.self_test,
        held_out=plan.held_out,
        tampering=list(islice(tampering(store, evaluation), 3)),
    )
    checks = release.checks(profile, evidence, standing, now)
    scorecard = Scorecard(
        decision=decision_of(checks),
        reasons=tuple(f"{check.name}: {check.told}" for check in checks if check.blocks),
        evaluation=evaluation,
        agent=plan.agent.name,
        baseline=baseline,
        mode=plan.mode,
        decided=timestamp(now),
        versions={**plan.versions, "profile": digest(profile.model_dump(mode="json"))[:12]},
        gates=checks,
        exceptions=tuple(release.waivers(profile, now)),
        does_not_show=tuple(release.does_not_show(standing)),
    )
    enter(store, evaluation, scorecard)
    return scorecard


def _baseline(store: Store, name: str, candidate: Plan, profile: Profile, now: float) -> Runs | str:
    problem = (
        plan_of(store, name).incomparable(candidate)
        or release.staleness(store.evaluation(name).finished, profile.baseline_max_age, now)
        or next((f"fails verification: {problem}" for problem in tampering(store, name)), None)
        or (any(run.has(Code.NOT_RUN) for run in store.results(name)) and "has runs that were not made")
    )
    return f"the baseline {name} {problem}" if problem else partial(store.results, name, by_scenario=True)
