"""A stored evaluation, as its readers see it."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from ...activities.load.stages import load_report
from ...activities.plan import Plan, PlanKind, plan_of, played_together, versions_in
from ...activities.release import blockers_since, why_outdated
from ...activities.run.trials.sweep import SweptScenario, swept_scenarios
from ...activities.versions import stored_cases
from ...common.digests import digest
from ...common.formatting import format_number, plural, timestamp
from ...common.models import Frozen, RegisterEntry
from ...evaluators.release.comparison import Comparison
from ...evaluators.release.definitions import DEFINITIONS, METRICS
from ...evaluators.release.load import LoadReport
from ...evaluators.release.metrics import Metric, Tally, rate
from ...evaluators.release.scorecard import Blocker, Scorecard
from ...evidence.failures import FAILURE_TAG
from ...evidence.findings import Code
from ...evidence.store.evaluations import Store, StoredEvaluation, result_of
from ...evidence.store.register import entries
from ...evidence.store.spend import Caps, reserved_by, spent_by
from ...evidence.verdicts import Decision, Mode, RunResult, Verdict
from ..results.rows import FlatRow, flat_row
from ..results.standings import RunStanding, Standings
from ..results.sweep import Grid, SweepSummary

GRAVEST_FIRST = (Decision.FAIL, Decision.INCONCLUSIVE, Decision.PASS)
UNFINISHED_RUNS = {
    RunStanding.NOT_MADE: "were not made",
    RunStanding.CUT_SHORT: "were cut short, with what they had done left in place",
}


class Spent(Frozen):
    """The model calls that an evaluation has made, and what the answered ones used."""

    model_calls: int
    tokens: int
    cost: float

    @classmethod
    def by(cls, stored: StoredEvaluation) -> "Spent":
        return cls(**spent_by(stored)._asdict())


class Reserved(Frozen):
    """What is set aside for model calls that have had no whole answer. It counts against the caps, beside the spend."""

    model_calls: int = 0
    tokens: int = 0
    cost: float = 0.0

    @classmethod
    def by(cls, stored: StoredEvaluation) -> "Reserved":
        return cls(**reserved_by(stored)._asdict())

    def explained(self, *, finished: bool) -> str | None:
        if not self.model_calls:
            return None
        calls = plural(self.model_calls, "model call")
        amount = f"{self.tokens:,} tokens" + (f" (cost {format_number(self.cost, 4)})" if self.cost else "")
        if finished:
            return f"{calls} got no whole answer and may have been billed, for up to {amount} beyond what was spent"
        return f"beyond what is spent, {amount} are reserved for {calls} with no whole answer so far"


class EvaluationDocument(Frozen):
    """What `--json` prints of an evaluation. The last three parts appear only where there are any."""

    id: str
    mode: Mode
    verdict: Decision
    state: str
    reason: str | None
    finished: str | None
    agent: str
    counts: dict[str, int]
    """A run that has not reached its end counts as indeterminate here."""
    standings: dict[RunStanding, int] = {}
    not_run: int
    notes: list[str]
    spent: Spent
    reserved: Reserved = Reserved()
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
    def caps(self) -> Caps:
        """Its caps, as a retry may have raised them."""
        return plan_of(self.store, self.id).caps

    @cached_property
    def standings(self) -> dict[RunStanding, int]:
        """How many runs have each verdict, with those that have not reached their end counted apart."""
        return Standings(self.store, self.stored).counted(self.store.counts(self.id))

    @property
    def verdict(self) -> Decision:
        return verdict_of(Counter(self.counts), finished=bool(self.stored.finished))

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        ended = self.stored.finished or time.time()
        window = (timestamp(min(self.stored.created, ended)), timestamp(ended))
        versions = versions_in(self.store, self.id, self.plan)
        metrics = {}
        for name in self.tally.names:
            provenance = {
                "mode": self.mode,
                "window": window,
                "versions": versions | METRICS.installed_versions([name]),
            }
            metrics[name] = self.tally.metric(name).model_copy(update=provenance)
        return metrics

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
        names += [name for name in METRICS.added if metrics[name].status != "not_evaluated"]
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
        """The latest release decision that was made on it, unless a retry has outdated that."""
        latest = next(entries(self.store, Scorecard, self.id), None)
        return None if latest is None or why_outdated(self.store, latest) else latest

    @property
    def scorecards(self) -> list[Scorecard]:
        """The decision that stands for each profile and baseline, the newest first."""
        return [card for card in self.latest_scorecards() if not why_outdated(self.store, card)]

    @property
    def gravest_scorecard(self) -> Scorecard | None:
        return min(self.scorecards, key=lambda card: GRAVEST_FIRST.index(card.decision), default=None)

    @property
    def outdated_scorecards(self) -> list[tuple[Scorecard, str]]:
        """Each decision that no longer stands and has not been made again, with the reason."""
        reasons = [(card, why_outdated(self.store, card)) for card in self.latest_scorecards()]
        return [(card, reason) for card, reason in reasons if reason]

    @property
    def blocked_since(self) -> list[Blocker]:
        """What would now fail the gates that it has passed."""
        passed = [card for card in self.scorecards if card.decision is Decision.PASS]
        found = [blocker for card in passed for blocker in blockers_since(self.store, card, self.plan.agent)]
        return list(dict.fromkeys(found))

    def latest_scorecards(self) -> list[Scorecard]:
        """The last decision for each profile and baseline, whether it still stands or not."""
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
        tally = self.tally
        notes = [*self._notes_on_unfinished_runs(), *self._notes_on_how_it_was_made()]
        may_have_drifted = self.plan.trials > 1 and self.mode is not Mode.SCRIPTED and not notes
        if unrecorded := tally.findings[Code.UNRECORDED_CALL]:
            share = f"{unrecorded:,} of {tally.runs:,} runs"
            notes.append(f"{share} made a call that the recording cannot answer, and so could not pass")
        notes += [*tally.notes, *tally.readers.notes()]
        if tally.never_applied:
            notes.append(f"these never applied in any run, so they checked nothing: {'; '.join(tally.never_applied)}")
        if may_have_drifted and tally.halves_differ:
            notes.append("early and late runs differ in success")
        return notes

    def _notes_on_unfinished_runs(self) -> Iterator[str]:
        standings, stored = self.standings, self.stored
        total, why = sum(standings.values()), f": {stored.reason}" if stored.reason else ""
        if still_open := sum(count for standing, count in standings.items() if standing.is_open):
            yield f"{still_open:,} of {total:,} runs have not finished yet{why}"
        for standing, what_happened in UNFINISHED_RUNS.items():
            if standing in standings:
                yield f"{standings[standing]:,} of {total:,} runs {what_happened}{why}"
        if stored.stopped:
            yield f"it has stopped; mend the cause, then go on with: seatrial resume {self.id}"
        elif RunStanding.ERROR in standings and self.plan.kind is PlanKind.SCENARIOS:
            yield f"to make the runs that ended in errors again: seatrial retry {self.id}"

    def _notes_on_how_it_was_made(self) -> Iterator[str]:
        if self.plan.rejudged:
            yield f"these are the runs of {self.plan.rejudged}, judged again"
        if self.plan.until_decided and self.mode is not Mode.SCRIPTED:
            yield "a scenario that failed may have had more trials than the others, so go by the gate"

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
            standings=self.standings,
            not_run=tally.unrun,
            notes=self.notes,
            spent=Spent.by(stored),
            reserved=Reserved.by(stored),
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
