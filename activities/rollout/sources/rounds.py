"""Rounds of probes and of shadow runs. Each is a pair of ordinary evaluations, one for each arm."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal

from pydantic import Field

from ....common.digests import digest
from ....common.errors import NotFound
from ....common.inputs.declared import Many
from ....common.models import RegisterEntry
from ....evaluators.rollout.decision import PROBES
from ....evaluators.rollout.evidence import FailureCount, Streak, measure
from ....evaluators.rollout.state import RolloutState, ShadowComparison
from ....evidence.events import Reply
from ....evidence.outcomes import Identifier, Outcome
from ....evidence.store.evaluations import RunId, Store, StoredEvaluation
from ....evidence.store.register import entries
from ....evidence.store.rollout.outcomes import SHADOW_PREFIX
from ....evidence.store.runlog import read_events
from ....evidence.verdicts import RunResult, Verdict
from ....scenarios.formats.scenario import Turn
from ...plan import EvaluationTemplate, StoredCase
from ..stored import StoredRollout
from .intake import record_outcomes

SHADOWED_AT_ONCE = 100
LABELS = {Verdict.PASS: True, Verdict.FAIL: False}


class CopiedRequest(RegisterEntry):
    """A copy of a real request, which both versions run in the shadow stage."""

    stored_as = "CopiedRequest"

    id: Identifier
    request: Many[Turn] = Field(min_length=1, max_length=100)


def are_due(rollout: StoredRollout, now: float) -> bool:
    """Whether a round may need to be begun, or to be taken in."""
    state = rollout.state
    waiting = entries(rollout.store, CopiedRequest, prefix(rollout), oldest_first=True, skip=state.shadowed.requests)
    return next_probe(rollout) <= now or (bool(rollout.plan.shadow) and state.stage == 0 and any(islice(waiting, 1)))


def next_probe(rollout: StoredRollout) -> float:
    probes = rollout.policy.probes
    return rollout.state.guards.get(PROBES, Streak()).at + probes.every if probes else math.inf


def due(rollout: StoredRollout) -> list[StoredEvaluation]:
    """Takes in the rounds that have finished, and returns the evaluations that are to be running."""
    if rollout.state.ending or rollout.state.since is None:
        return []
    return [stored for stored in (*_probes(rollout), *_shadows(rollout)) if not stored.finished]


def note_violations(rollout: StoredRollout) -> None:
    """Records a violation from the candidate's evaluations, also from a round under way or of an earlier stage."""
    store, names = rollout.store, () if rollout.state.ending else rollout.state.unchecked
    finished = {name for name in names if store.evaluation(name).finished}
    unsafe = (run for name in names for run in store.failed(name) if run.has(*rollout.policy.safety))
    for run in islice(unsafe, 1):
        _record(rollout, "candidate", run, run.id)
    rollout.change(lambda now: replace(now.state, unchecked=tuple(n for n in now.state.unchecked if n not in finished)))


def _watch(rollout: StoredRollout, evaluation: StoredEvaluation) -> None:
    """Checks one of the candidate's evaluations for violations now, and from now on until it has finished."""
    added = (evaluation.id,)
    note_violations(
        rollout.fresh().change(
            lambda now: replace(now.state, unchecked=tuple(dict.fromkeys(now.state.unchecked + added)))
        )
    )


def prefix(rollout: StoredRollout) -> str:
    """Returns what the ids of this rollout's evaluations begin with. It changes when the rollout is replaced."""
    first = f"{rollout.id}.{digest(rollout.state.began)[:4]}"
    return f"{first}-{rollout.state.restarts}" if rollout.state.restarts else first


def _probes(rollout: StoredRollout) -> list[StoredEvaluation]:
    state, probes = rollout.state, rollout.policy.probes
    if probes is None or time.time() < next_probe(rollout):
        return []
    name = f"{prefix(rollout)}.probe-{state.stage}-{state.rounds}"
    changes = {"seed": probes.options.seed + state.rounds, "shadow": not state.weight(rollout.policy)}
    pair = [
        template.create(rollout.store, f"{name}.{arm}", rollout.store.rollout_queue, None, **changes)
        for arm, template in rollout.plan.probes.items()
    ]
    _watch(rollout, pair[1])
    if all(stored.finished for stored in pair):
        runs = list(_paired(rollout.store, pair))
        rollout.change(
            lambda now: (
                _probed(now, runs) if (now.state.stage, now.state.rounds) == (state.stage, state.rounds) else now.state
            )
        )
    return pair


def _probed(rollout: StoredRollout, runs: list[tuple[RunResult, RunResult]]) -> RolloutState:
    state, probed = rollout.state, dict(rollout.state.probed)
    labelled = [(old, new) for old, new in runs if old.verdict in LABELS and new.verdict in LABELS]
    for old, new in labelled:
        total, n = probed.get(new.scenario, (0.0, 0))
        probed[new.scenario] = (total + LABELS[new.verdict] - LABELS[old.verdict], n + 1)
    control, candidate = (
        FailureCount(sum(pair[side].verdict is Verdict.FAIL for pair in runs), len(runs)) for side in (0, 1)
    )
    measured = measure(rollout.policy, candidate, control)
    streak = state.guards.get(PROBES, Streak()).after(
        "unknown" if measured == "clean" and labelled != runs else measured, time.time()
    )
    return replace(state, probed=probed, rounds=state.rounds + 1, guards={**state.guards, PROBES: streak})


def _shadows(rollout: StoredRollout) -> list[StoredEvaluation]:
    store, done = rollout.store, rollout.state.shadowed.requests
    if not rollout.plan.shadow or rollout.state.stage != 0:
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
    if pair:
        _watch(rollout, pair[1])
    if pair and all(stored.finished for stored in pair):
        runs = list(_paired(store, pair))
        for control, candidate in runs:
            _record(rollout, "control", control, f"{SHADOW_PREFIX}control:{control.scenario}")
            _record(rollout, "candidate", candidate, f"{SHADOW_PREFIX}candidate:{candidate.scenario}")
        rollout.change(
            lambda now: (
                replace(now.state, shadowed=_compared(store, now.state.shadowed, runs))
                if now.state.shadowed.requests == done
                else now.state
            )
        )
    return pair


def _copied(store: Store, template: EvaluationTemplate, copies: list[CopiedRequest]) -> EvaluationTemplate:
    pattern = store.get(StoredCase, template.scenarios[0][1])
    scenarios = (
        pattern.scenario.model_copy(update={"id": digest(c.id)[:12], "request": c.request, "user": None})
        for c in copies
    )
    documents = tuple((each.id, store.put(pattern.model_copy(update={"scenario": each}))) for each in scenarios)
    return template.model_copy(update={"scenarios": documents})


def _compared(store: Store, so_far: ShadowComparison, runs: list[tuple[RunResult, RunResult]]) -> ShadowComparison:
    def said(run: RunResult) -> list[str]:
        return [e.answer.text for e in read_events(store, RunId.parse(run.id)) if isinstance(e, Reply)]

    def plus(total: float | None, side: int) -> float | None:
        costs = [total, *(pair[side].cost for pair in runs)]
        return None if None in costs else sum(filter(None, costs))

    return ShadowComparison(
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
    outcome = Outcome(
        id=name,
        arm=arm,
        success=LABELS.get(run.verdict),
        safety_violation=unsafe,
        cost=run.cost,
        latency_ms=run.seconds and 1000 * run.seconds,
    )
    record_outcomes(rollout, [outcome], run.id)
