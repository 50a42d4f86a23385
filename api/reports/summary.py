"""What a reader is first told of an evaluation."""

from collections import Counter
from collections.abc import Iterable

from ...common.models import Frozen
from ...evaluators.release.load import LoadReport
from ...evaluators.release.metrics import Metric, Warned
from ...evaluators.release.scorecard import Scorecard
from ...evidence.findings import Code
from ...evidence.verdicts import Decision, RunResult, Verdict
from ..results.standings import RunStanding, standing_once_closed
from ..results.sweep import Grid
from ..run.evaluation import Evaluation, Reserved, Spent
from .timeline import Timeline

LISTED, GRIDS = 10, 3


class Trouble(Frozen):
    """One way in which runs did not pass: how many did so, and the first of them."""

    runs: int
    example: RunResult

    @property
    def standing(self) -> RunStanding:
        return standing_once_closed(self.example)


class EvaluationSummary(Frozen):
    """An evaluation's verdict and main figures, with an example of each way in which it went wrong."""

    id: str
    verdict: Decision
    counts: dict[str, int]
    standings: dict[RunStanding, int] = {}
    facts: list[str]
    """Its agent and its mode, and its state if it has not finished."""
    metrics: dict[str, Metric]
    notes: list[str]
    spent: Spent
    reservations: str | None = None
    """What is or was set aside for model calls that had no whole answer."""
    priced: bool
    troubles: list[Trouble]
    """Failures first, and the gravest of them first."""
    more_troubles: int
    warnings: list[Warned] = []
    worst: Timeline | None
    grids: list[Grid]
    swept: bool
    load: LoadReport | None
    scorecard: Scorecard | None = None
    """The gravest of the release decisions that stand."""
    outdated_gates: list[str] = []

    @classmethod
    def of(cls, evaluation: Evaluation) -> "EvaluationSummary":
        stored, grids = evaluation.stored, evaluation.grids
        not_passed = (run for run in evaluation.runs() if run.verdict is not Verdict.PASS and run.is_closed)
        troubles = _distinct(not_passed, by_scenario=not grids)
        return cls(
            id=evaluation.id,
            verdict=evaluation.verdict,
            counts=evaluation.counts,
            standings=evaluation.standings,
            facts=[evaluation.plan.agent.name, evaluation.mode, *([] if stored.finished else [stored.state])],
            metrics=evaluation.notable,
            notes=evaluation.notes,
            spent=Spent.by(stored),
            reservations=Reserved.by(stored).explained(finished=bool(stored.finished)),
            priced=not evaluation.tally.unpriced,
            troubles=troubles[:LISTED],
            more_troubles=len(troubles[LISTED:]),
            warnings=evaluation.tally.warnings,
            worst=Timeline.of(evaluation.store, troubles[0].example.id) if troubles else None,
            grids=grids if len(grids) <= GRIDS else [grid for grid in grids if grid.has_failures][:GRIDS],
            swept=bool(grids),
            load=evaluation.load_report,
            scorecard=evaluation.gravest_scorecard,
            outdated_gates=[
                *(f"an earlier release decision no longer stands: {why}" for _, why in evaluation.outdated_scorecards),
                *(f"its gate would fail now, since {blocker.reason}" for blocker in evaluation.blocked_since),
            ],
        )


def codes_of(run: RunResult) -> str:
    return ", ".join(dict.fromkeys(finding.code for finding in run.failures)) or "nothing to judge by"


def _distinct(runs: Iterable[RunResult], *, by_scenario: bool) -> list[Trouble]:
    first: dict[object, RunResult] = {}
    counts: Counter[object] = Counter()
    for run in runs:
        apart = by_scenario and len(first) < LISTED and not run.has(Code.NOT_RUN)
        kind = (standing_once_closed(run), codes_of(run), run.scenario if apart else "")
        first.setdefault(kind, run)
        counts[kind] += 1
    troubles = [Trouble(runs=counts[kind], example=run) for kind, run in first.items()]
    return sorted(
        troubles, key=lambda t: (t.example.verdict is not Verdict.FAIL, not t.example.has(Code.FALSE_SUCCESS))
    )
