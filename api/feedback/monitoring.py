"""Drift and error-budget burn, over stored evaluations and rollouts."""

import heapq
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...activities.rollout.stored import StoredRollout
from ...common.errors import BadInput, NotFound
from ...evaluators.feedback import drift as measures
from ...evaluators.feedback.drift import SHORT_WINDOW, Burn, Drift
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import outcomes
from ...evidence.verdicts import Mode, RunResult, Verdict
from ...scenarios.formats.profile import DateTime
from ..run.evaluation import Evaluation
from ..run.transfer import evaluation_or_file

LATEST = 100_000


def drift(store: Store, before: str, after: str, agent: str | None, alpha: float) -> Drift:
    sides = [_evaluations(store, name, agent) for name in (before, after)]
    if len(modes := {evaluation.mode for side in sides for evaluation in side}) > 1:
        raise BadInput(
            f"modes are never compared, and these hold {' and '.join(sorted(modes))}; narrow them with --agent"
        )
    if not 0 < alpha < 1:
        raise BadInput("alpha lies between 0 and 1")
    return measures.drift(_runs(sides[0], before), _runs(sides[1], after), alpha)


def _evaluations(store: Store, name: str, agent: str | None) -> list[Evaluation]:
    if (period := _period(name)) is None:
        return [evaluation_or_file(store, name)]
    overlapping = (
        s for s in store.evaluations(LATEST) if s.created < period[1] and (s.finished or time.time()) >= period[0]
    )
    found = [each for stored in overlapping if agent in (None, (each := Evaluation(store, stored.id)).plan.agent.name)]
    if not found:
        raise BadInput(f"there is no evaluation in {name}")
    return found


def _runs(evaluations: list[Evaluation], name: str) -> Iterator[RunResult]:
    """Yields the evaluations' runs, ordered by scenario.

    Live traces each have a time of their own, and are each a unit. Other runs are grouped by scenario.
    """
    period = _period(name)

    def within(evaluation: Evaluation) -> Iterator[RunResult]:
        timed = period and evaluation.mode is Mode.PRODUCTION
        runs = evaluation.store.results(evaluation.id, by_scenario=True)
        return (run for run in runs if not (timed and period) or period[0] <= (run.began or 0) < period[1])

    return heapq.merge(*map(within, evaluations), key=lambda run: run.scenario)


def _period(name: str) -> tuple[float, float] | None:
    """Parses FROM..TO, both days included, into timestamps. Returns None if the name is not of that form."""
    if ".." not in name or Path(name).exists():
        return None
    first, _, last = name.partition("..")
    try:
        start, end = (
            TypeAdapter(DateTime).validate_python(text)
            for text in (f"{first}T00:00" if len(first) <= 10 else first, last)
        )
    except ValidationError:
        raise BadInput(f"{name!r} is no period; write it like 2027-03-01..2027-03-07") from None
    return start.timestamp(), end.timestamp()


def burn(store: Store, name: str, objective: float, window: float, limit: float) -> Burn:
    """Returns the error-budget burn of a rollout's latest outcomes on both arms, or of an evaluation.

    An evaluation's short window is its last runs.
    """
    if not 0 < objective < 1:
        raise BadInput("the objective lies between 0 and 1, such as 0.99")
    try:
        versions = StoredRollout.get(store, name).plan.versions
    except NotFound:
        failed = [run.verdict is not Verdict.PASS for run in evaluation_or_file(store, name).runs()]
        last = failed[-max(round(len(failed) * SHORT_WINDOW), 1) :]
        return measures.burn(objective, (sum(failed), len(failed)), (sum(last), len(last)), limit)
    long, short = (
        outcomes.tally(store, name, versions, time.time() - span) for span in (window, window * SHORT_WINDOW)
    )
    return measures.burn(objective, long, short, limit)
