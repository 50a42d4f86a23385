"""Rounds of probes and of shadow runs. Each is a pair of ordinary evaluations, one for each arm."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal

from pydantic import Field

from seatrial.activities.plan import FrozenCase, Template
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.agent.ports import Frozen, digest
from seatrial.evaluators.rollout.decision import PROBES
from seatrial.evaluators.rollout.evidence import Count, Streak, measure
from seatrial.evaluators.rollout.standing import Shadowed, Standing
from seatrial.evidence import outcomes
from seatrial.evidence.events import Reply
from seatrial.evidence.register import entries
from seatrial.evidence.runlog import read_events
from seatrial.evidence.store import NotFound, RunId, Store, StoredEvaluation
from seatrial.evidence.verdicts import RunResult, Verdict
from seatrial.gateway.declared import Many
from seatrial.scenarios.scenario import Turn

SHADOWED_AT_ONCE = 100
LABELS = {Verdict.PASS: True, Verdict.FAIL: False}


class CopiedRequest(Frozen):
    id: outcomes.Name
    request: Many[Turn] = Field(min_length=1, max_length=100)


def due(rollout: StoredRollout) -> list[StoredEvaluation]:
    """Take in the rounds that have finished, and return the evaluations that are to be running."""
    if rollout.standing.ending or rollout.standing.since is None:
        return []
    return [stored for stored in (*_probes(rollout), *_shadows(rollout)) if not stored.finished]


def note_violations(rollout: StoredRollout, evaluations: Iterable[str]) -> set[str]:
    """As they happen, and also in a round that its stage has left behind. Returns those still under way."""
    candidates = {name for name in evaluations if name.endswith(".candidate")}
    under_way = {name for name in candidates if not rollout.store.evaluation(name).finished}
    unsafe = (run for name in candidates for run in rollout.store.failed(name) if run.has(*rollout.policy.safety))
    for run in islice(unsafe, 1):
        _record(rollout, "candidate", run, run.id)
    return under_way


def prefix(rollout: StoredRollout) -> str:
    return f"{rollout.id}.{digest(rollout.standing.began)[:4]}"


def _probes(rollout: StoredRollout) -> list[StoredEvaluation]:
    standing, probes = rollout.standing, rollout.policy.probes
    if probes is None or time.time() < standing.guards.get(PROBES, Streak()).at + probes.every:
        return []
    name = f"{prefix(rollout)}.probe-{standing.stage}-{standing.rounds}"
    changes = {"seed": probes.options.seed + standing.rounds, "shadow": not standing.weight(rollout.policy)}
    pair = [
        template.create(rollout.store, f"{name}.{arm}", rollout.store.rollout_queue, **changes)
        for arm, template in rollout.plan.probes.items()
    ]
    if all(stored.finished for stored in pair):
        runs = list(_paired(rollout.store, pair))
        note_violations(rollout, [pair[1].id])
        rollout.change(
            lambda now: (
                _probed(now, runs)
                if (now.standing.stage, now.standing.rounds) == (standing.stage, standing.rounds)
                else now.standing
            )
        )
    return pair


def _probed(rollout: StoredRollout, runs: list[tuple[RunResult, RunResult]]) -> Standing:
    standing, probed = rollout.standing, dict(rollout.standing.probed)
    labelled = [(old, new) for old, new in runs if old.verdict in LABELS and new.verdict in LABELS]
    for old, new in labelled:
        total, n = probed.get(new.scenario, (0.0, 0))
        probed[new.scenario] = (total + LABELS[new.verdict] - LABELS[old.verdict], n + 1)
    control, candidate = (Count(sum(pair[side].verdict is Verdict.FAIL for pair in runs), len(runs)) for side in (0, 1))
    measured = measure(rollout.policy, candidate, control)
    streak = standing.guards.get(PROBES, Streak()).after(
        "unknown" if measured == "clean" and labelled != runs else measured, time.time()
    )
    return replace(standing, probed=probed, rounds=standing.rounds + 1, guards={**standing.guards, PROBES: streak})


def _shadows(rollout: StoredRollout) -> list[StoredEvaluation]:
    store, done = rollout.store, rollout.standing.shadowed.requests
    if not rollout.plan.shadow or rollout.standing.stage != 0:
        return []
    name = f"{prefix(rollout)}.shadow-{done}"
    copies = list(
        islice(entries(store, CopiedRequest, prefix(rollout), oldest_first=True, skip=done), SHADOWED_AT_ONCE)
    )
    # A restart may find more requests than the round was made with.
    with suppress(NotFound):
        copies = copies[: store.counts(store.evaluation(f"{name}.control").id).total()]
    pair = [
        _copied(store, template, copies).create(store, f"{name}.{arm}", store.rollout_queue, shadow=True, trials=1)
        for arm, template in rollout.plan.shadow.items()
        if copies
    ]
    if pair and all(stored.finished for stored in pair):
        runs = list(_paired(store, pair))
        for control, candidate in runs:
            _record(rollout, "control", control, f"shadow:control:{control.scenario}")
            _record(rollout, "candidate", candidate, f"shadow:candidate:{candidate.scenario}")
        rollout.change(
            lambda now: (
                replace(now.standing, shadowed=_compared(store, now.standing.shadowed, runs))
                if now.standing.shadowed.requests == done
                else now.standing
            )
        )
    return pair


def _copied(store: Store, template: Template, copies: list[CopiedRequest]) -> Template:
    pattern = store.get(FrozenCase, template.scenarios[0][1])
    scenarios = (
        pattern.scenario.model_copy(update={"id": digest(c.id)[:12], "request": c.request, "user": None})
        for c in copies
    )
    documents = tuple((each.id, store.put(pattern.model_copy(update={"scenario": each}))) for each in scenarios)
    return template.model_copy(update={"scenarios": documents})


def _compared(store: Store, so_far: Shadowed, runs: list[tuple[RunResult, RunResult]]) -> Shadowed:
    def said(run: RunResult) -> list[str]:
        return [e.answer.text for e in read_events(store, RunId.parse(run.id)) if isinstance(e, Reply)]

    def plus(total: float | None, side: int) -> float | None:
        costs = [total, *(pair[side].cost for pair in runs)]
        return None if None in costs else sum(filter(None, costs))

    return Shadowed(
        requests=so_far.requests + len(runs),
        same_calls=so_far.same_calls
        + sum([c.tool for c in old.calls] == [c.tool for c in new.calls] for old, new in runs),
        same_answer=so_far.same_answer + sum(said(old) == said(new) for old, new in runs),
        control_cost=plus(so_far.control_cost, 0),
        candidate_cost=plus(so_far.candidate_cost, 1),
    )


def _paired(store: Store, pair: list[StoredEvaluation]) -> Iterator[tuple[RunResult, RunResult]]:
    return zip(store.results(pair[0].id), store.results(pair[1].id), strict=True)


def _record(rollout: StoredRollout, arm: Literal["control", "candidate"], run: RunResult, name: str) -> None:
    unsafe = run.has(*rollout.policy.safety)
    outcome = outcomes.Outcome(
        id=name, arm=arm, success=LABELS.get(run.verdict), safety_violation=unsafe, cost=run.cost
    )
    outcomes.record(rollout.store, rollout.id, rollout.plan.versions, [outcome], run.id)
