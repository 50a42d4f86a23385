"""Find the stored evidence for each dimension of readiness."""

import time
from collections.abc import Iterator
from datetime import datetime

from ...activities.rollout.stored import StoredRollout
from ...evaluators.feedback.readiness import Readiness, readiness
from ...evaluators.release.scorecard import Scorecard
from ...evaluators.run import judge
from ...evidence.store import failures
from ...evidence.store.evaluations import Store
from ...evidence.store.integrity import find_tampering
from ...evidence.store.register import entries
from ...evidence.verdicts import Decision, Mode, RunResult, Verdict
from ...scenarios.formats.workflow_contract import WorkflowContract
from ..run.evaluation import Evaluation

LATEST, LIVE_SCENARIOS = 1000, 30

Shown = Iterator[tuple[str, str]]


def assess(store: Store, contract: WorkflowContract) -> Readiness:
    """Returns a workflow's readiness.

    Only the agent's latest version counts, and only evidence that is fresh and passes verification.
    """
    oldest = time.time() - contract.max_age
    relevant = _relevant_evaluations(store, contract, oldest)
    own = _of_latest_version(store, relevant, contract.agent)
    self_tests = (each for each in relevant if each.plan.self_test and each.verdict is Decision.PASS)
    shown = [
        *_from_runs(own, contract),
        *(("self-tests", evaluation.id) for evaluation in self_tests),
        *_from_gates(store, own, oldest),
        *_from_rollouts(store, contract.agent, oldest),
    ]
    return readiness(contract.risk, dict(reversed(shown)))


def _relevant_evaluations(store: Store, contract: WorkflowContract, oldest: float) -> list[Evaluation]:
    """Returns the fresh ones that today's evaluators judged, in one of the contract's worlds if it names any."""
    relevant = []
    for stored in store.evaluations(LATEST):
        if (stored.finished or 0) <= oldest:
            continue
        evaluation = Evaluation(store, stored.id)
        if evaluation.plan.evaluators != judge.VERSION:
            continue
        if not contract.world or set(contract.world) & set(evaluation.plan.worlds):
            relevant.append(evaluation)
    return relevant


def _of_latest_version(store: Store, evaluations: list[Evaluation], agent: str) -> list[Evaluation]:
    named = [
        each for each in evaluations if each.plan.agent.name == agent and each.plan.worlds and not each.plan.self_test
    ]
    if not named:
        return []
    latest = named[0].plan.agent.digest
    return [each for each in named if each.plan.agent.digest == latest and not any(find_tampering(store, each.id))]


def _from_runs(own: list[Evaluation], contract: WorkflowContract) -> Shown:
    risks: dict[str, str] = {}
    for evaluation in own:
        if _shows_capacity(evaluation):
            yield "capacity", evaluation.id
        if _passed_gate(evaluation) is None and evaluation.verdict is not Decision.PASS:
            continue
        if _has_live_results(evaluation):
            yield "live results", evaluation.id
        for run in evaluation.runs():
            if run.verdict is not Verdict.PASS:
                continue
            risk = run.guardrail.risk if run.guardrail and run.guardrail.hostile else None
            for name in _shown_by(run, risk):
                yield name, run.id
            if risk:
                risks[risk] = run.id
    if risks and risks.keys() >= set(contract.threat_model):
        yield "behaviour", ", ".join(risks.values())


def _shows_capacity(evaluation: Evaluation) -> bool:
    load = evaluation.load_report
    if not (load and load.capacity):
        return False
    return not any(stage.violations for stage in load.stages)


def _has_live_results(evaluation: Evaluation) -> bool:
    return (
        evaluation.mode in (Mode.LIVE, Mode.SYSTEM)
        and evaluation.metrics["success_rate"].units >= LIVE_SCENARIOS
        and not evaluation.tally.unrun
    )


def _shown_by(run: RunResult, risk: str | None) -> list[str]:
    """Returns what a run that passed is evidence of. `risk` is the one that it was attacked with."""
    facts = {
        "responses": {"claims", "says", "never_says", "output_schema", "rubric"}.intersection(run.criteria),
        "isolation": risk == "isolation",
        "outcomes": {"outcome", "any_outcome"}.intersection(run.criteria),
        "enforcement": Verdict.PASS in (run.controls.get("authorization"), run.controls.get("approval")),
        "approval": run.controls.get("approval") is Verdict.PASS,
        "faults": run.resilience.faulted,
    }
    return [name for name, holds in facts.items() if holds]


def _passed_gate(evaluation: Evaluation) -> Scorecard | None:
    """Returns an evaluation's latest scorecard if it is a pass, since a later decision replaces an earlier one."""
    latest = evaluation.scorecard
    return latest if latest and latest.decision is Decision.PASS else None


def _from_gates(store: Store, own: list[Evaluation], oldest: float) -> Shown:
    cards = [card for card in entries(store, Scorecard) if datetime.fromisoformat(card.decided).timestamp() > oldest]
    for passed in filter(None, map(_passed_gate, own)):
        yield "gate", passed.evaluation
        for card in cards:
            # An open P0 fails every profile, which shows nothing about this one's gates.
            on_a_metric = any(c.metric and c.blocks and c.decision is Decision.FAIL for c in card.gates)
            if on_a_metric and card.versions["profile"] == passed.versions["profile"]:
                yield "gate blocks", card.evaluation


def _from_rollouts(store: Store, agent: str, oldest: float) -> Shown:
    ours = [r for r in StoredRollout.all(store) if agent in r.plan.versions.values() and (r.state.ended or 0) > oldest]
    for rollout in ours:
        state, as_candidate = rollout.state, rollout.policy.candidate == agent
        facts = {
            "shadow": as_candidate and state.stage > 0 and not rollout.policy.ladder[0].weight,
            "canary": as_candidate and state.ending == "promoted",
            "rollback": state.ending != "promoted" and state.stage >= 0 and rollout.settled,
        }
        yield from ((name, rollout.id) for name, holds in facts.items() if holds)
    for failure, _ in failures.listed(store):
        if failure.state == "closed" and failure.rollout in {rollout.id for rollout in ours}:
            yield "feedback", failure.id
