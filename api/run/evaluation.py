"""A stored evaluation, as its readers see it."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from ...activities.load.stages import load_report
from ...activities.plan import Plan, PlanKind, played_together, versions_in
from ...activities.run.sweep import SweptScenario, swept_scenarios
from ...activities.versions import stored_cases
from ...common.digests import digest
from ...common.formatting import timestamp
from ...common.models import Frozen, RegisterEntry
from ...evaluators.release.comparison import Comparison
from ...evaluators.release.definitions import DEFINITIONS
from ...evaluators.release.load import LoadReport
from ...evaluators.release.metrics import Metric, Tally, rate
from ...evaluators.release.scorecard import Scorecard
from ...evidence.failures import FAILURE_TAG
from ...evidence.findings import Code
from ...evidence.store.evaluations import Store, result_of
from ...evidence.store.register import entries
from ...evidence.verdicts import Decision, Mode, RunResult, Verdict
from ..reports.rows import FlatRow, flat_row
from ..reports.sweep import Grid, SweepSummary


class Spent(Frozen):
    """What an evaluation has used of its caps."""

    model_calls: int
    tokens: int
    cost: float


class EvaluationDocument(Frozen):
    """What `--json` prints of an evaluation. The last three parts appear only where the command made them."""

    id: str
    mode: Mode
    verdict: Decision
    state: str
    reason: str | None
    finished: str | None
    agent: str
    counts: dict[str, int]
    not_run: int
    notes: list[str]
    spent: Spent
    metrics: dict[str, Metric]
    slices: dict[str, Metric]
    guardrails: dict[str, dict[str, Metric]]
    controls: dict[str, dict[Verdict, int]]
    runs: list[RunResult] = []
    sweep: SweepSummary | None = None
    gate: Scorecard | None = None
    comparison: Comparison | None = None


class CarriedReports(RegisterEntry):
    """What an export carries of its scenarios and stages, since it leaves those themselves behind."""

    stored_as = "CarriedReports"

    grids: list[Grid] = []
    load: LoadReport | None = None
    repairs: dict[str, str] = {}
    """A digest of each scenario that reproduces a known failure."""


def verdict_of(counts: Counter[Any], *, finished: bool) -> Decision:
    if counts[Verdict.FAIL]:
        return Decision.FAIL
    return Decision.PASS if finished and 0 < counts[Verdict.PASS] == counts.total() else Decision.INCONCLUSIVE


class Evaluation:
    """A stored evaluation and its results.

    Its public members are `id`, `mode`, `verdict`, `counts`, `metrics`, `scorecard`, `runs()` and `rows()`.
    """

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.stored = store, store.evaluation(name)
        self.plan = store.get(Plan, self.stored.plan)
        self.id, self.mode = name, self.plan.mode

    def runs(self) -> Iterator[RunResult]:
        return self.store.results(self.id)

    def rows(self) -> list[FlatRow]:
        """Returns a flat dictionary for each run, ready for a dataframe."""
        return [flat_row(run, self.plan) for run in self.runs()]

    @property
    def counts(self) -> dict[str, int]:
        return {verdict.value: count for verdict, count in self.tally.counts.items()}

    @property
    def verdict(self) -> Decision:
        return verdict_of(Counter(self.counts), finished=bool(self.stored.finished))

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        ended = self.stored.finished or time.time()
        window = (timestamp(min(self.stored.created, ended)), timestamp(ended))
        provenance = {"mode": self.mode, "window": window, "versions": versions_in(self.store, self.id, self.plan)}
        return {name: self.tally.metric(name).model_copy(update=provenance) for name in self.tally.names}

    @property
    def notable(self) -> dict[str, Metric]:
        """The metrics worth a reader's first look. Until it has finished, they are of the runs judged so far."""
        metrics = self.metrics if self.stored.finished else self._so_far()
        passes = [name for name in metrics if name.startswith("pass^")]
        names = [
            each.name
            for each in DEFINITIONS
            if each.headline == "always" or (each.headline == "when_seen" and metrics[each.name].value)
        ]
        names += ["outcome_rate"] if metrics["outcome_rate"].value not in (None, metrics["success_rate"].value) else []
        names += (passes if len(passes) <= 5 else [*passes[:2], passes[-1]]) if len(passes) > 1 else []
        return {name: metrics[name] for name in names}

    def _so_far(self) -> dict[str, Metric]:
        tally = Tally(result_of(row) for row in self.store.runs(self.id, by_scenario=True) if row.verdict)
        return {name: tally.metric(name) for name in tally.names}

    @cached_property
    def swept(self) -> list[SweptScenario]:
        return list(swept_scenarios(self.store, self.id)) if self.plan.sweep else []

    @cached_property
    def grids(self) -> list[Grid]:
        return self._carried.grids or list(map(Grid.of, self.swept))

    @cached_property
    def repairs(self) -> dict[str, str]:
        """A digest of the request, faults and expectations of each scenario that is to reproduce a known failure.

        It keeps a weakened scenario from standing in for the original.
        """
        scenarios = (case.scenario for case, _ in stored_cases(self.store, self.id))
        return self._carried.repairs or {
            scenario.id: digest(scenario.model_dump(mode="json", include={"request", "faults", "expect"}))[:12]
            for scenario in scenarios
            if any(tag.startswith(FAILURE_TAG) for tag in scenario.tags)
        }

    @cached_property
    def _carried(self) -> CarriedReports:
        return next(entries(self.store, CarriedReports, self.id) if self.plan.imported else iter(()), CarriedReports())

    def page(self, size: int, *, verdict: str | None = None, after: int = 0) -> list[RunResult]:
        """Returns some of the runs that come after a given number."""
        rows = self.store.runs(self.id, verdicts=[verdict] if verdict else (), after=after)
        return [result_of(row) for row in islice(rows, size)]

    @property
    def scorecard(self) -> Scorecard | None:
        """The latest release decision that was made on it."""
        return next(entries(self.store, Scorecard, self.id), None)

    @property
    def scorecards(self) -> list[Scorecard]:
        """The latest decision by each profile against each baseline, the newest first."""
        latest: dict[object, Scorecard] = {}
        for card in entries(self.store, Scorecard, self.id):
            latest.setdefault((card.versions["profile"], card.baseline), card)
        return list(latest.values())

    @property
    def has_workflow(self) -> bool:
        is_its_own = played_together(self.store, self.id)[-1] == self.id
        return is_its_own and bool(self.stored.queue) and self.plan.kind is not PlanKind.AUDIT

    @property
    def runs_have_workflows(self) -> bool:
        return self.has_workflow and self.plan.kind is not PlanKind.LOAD_TEST

    @property
    def load_report(self) -> LoadReport | None:
        return load_report(self.store, self.id) if self.plan.kind is PlanKind.LOAD_TEST else self._carried.load

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.store.results(self.id, by_scenario=True))

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures must know."""
        why = f": {self.stored.reason}" if self.stored.reason else ""
        not_made = "were not made" if self.stored.finished else "have not been made yet"
        unrun = [f"{self.tally.unrun:,} of {self.tally.runs:,} runs {not_made}{why}"] if self.tally.unrun else []
        if self.stored.stopped:
            unrun.append(f"it has stopped; mend the cause, then go on with: seatrial resume {self.id}")
        elif self.tally.counts[Verdict.ERROR] and self.plan.kind is PlanKind.SCENARIOS:
            unrun.append(f"to make the runs that ended in errors again: seatrial retry {self.id}")
        if self.plan.rejudged:
            unrun.append(f"these are the runs of {self.plan.rejudged}, judged again")
        if self.plan.until_decided and self.mode is not Mode.SCRIPTED:
            unrun.append("a scenario that failed may have had more trials than the others, so go by the gate")
        drifted = self.plan.trials > 1 and self.mode is not Mode.SCRIPTED and not unrun and self.tally.halves_differ
        if self.tally.findings[Code.UNRECORDED_CALL]:
            share = f"{self.tally.findings[Code.UNRECORDED_CALL]:,} of {self.tally.runs:,} runs"
            unrun.append(f"{share} made a call that the recording cannot answer, and so could not pass")
        idle = self.tally.never_applied
        unchecked = [f"these never applied in any run, so they checked nothing: {'; '.join(idle)}"] if idle else []
        drift = ["early and late runs differ in success"] if drifted else []
        return [*unrun, *self.tally.notes, *self.tally.readers.notes(), *unchecked, *drift]

    def as_json(
        self, sweep: SweepSummary | None = None, gate: Scorecard | None = None, comparison: Comparison | None = None
    ) -> Iterator[str]:
        """Yields an `EvaluationDocument` in pieces, since it may hold a million runs."""
        stored, tally = self.stored, self.tally
        document = EvaluationDocument(
            id=self.id,
            mode=self.mode,
            verdict=self.verdict,
            state=stored.state,
            reason=stored.reason,
            finished=timestamp(stored.finished) if stored.finished else None,
            agent=self.plan.agent.name,
            counts=self.counts,
            not_run=tally.unrun,
            notes=self.notes,
            spent=Spent(model_calls=stored.model_calls, tokens=stored.tokens, cost=stored.cost),
            metrics=self.metrics,
            slices={tag: rate(clusters) for tag, clusters in tally.slices.items()},
            guardrails={
                risk: {name: rate(clusters) for name, clusters in rates.items()} for risk, rates in tally.risks.items()
            },
            controls={name: dict(verdicts) for name, verdicts in tally.controls.items()},
            sweep=sweep,
            gate=gate,
            comparison=comparison,
        )
        absent = {name for name in ("sweep", "gate", "comparison") if getattr(document, name) is None}
        yield json.dumps(document.model_dump(mode="json", exclude={"runs", *absent}))[:-1] + ', "runs": ['
        for i, run in enumerate(self.runs()):
            yield ("," if i else "") + "\n" + json.dumps(run.model_dump(mode="json"))
        yield "]}\n"
