"""The pages of evaluations, runs and comparisons."""

from dataclasses import dataclass

from ...api.reports import comparisons, steps
from ...api.reports.timeline import Timeline
from ...api.results.standings import RunStanding, Standings
from ...api.run.evaluation import Evaluation
from ...api.run.status import EvaluationStatus, answered_approvals, status_of, waiting_approvals
from ...evaluators.release.figures import figure
from ...evidence.events import CallStatus
from ...evidence.verdicts import RunResult, Verdict
from ...scenarios.formats.profile import About
from .pages import LISTED_A_PAGE, Page, Pages, gate_comparison_url, url
from .plots import load_charts

RUNS_A_PAGE = 100
FIGURES_WHILE_RUNNING = 2000
"""Above this many runs, the metrics wait until the end, since each refresh would read them all."""
WRITTEN = (CallStatus.COMMITTED, CallStatus.PARTLY_COMMITTED, CallStatus.ACCEPTED, CallStatus.COMMIT_UNKNOWN)


@dataclass(frozen=True)
class ListedRun:
    """A row of an evaluation's runs."""

    result: RunResult
    standing: RunStanding

    @property
    def remark(self) -> str:
        """Its findings, or what it had written when it was cut short."""
        if self.standing is RunStanding.CUT_SHORT:
            writes = [f"{call.tool} ({call.status})" for call in self.result.calls if call.status in WRITTEN]
            return f"after {', '.join(dict.fromkeys(writes))}" if writes else ""
        if not self.standing.is_a_verdict:
            return ""
        return ", ".join(dict.fromkeys(finding.code for finding in self.result.failures))


@dataclass(frozen=True)
class UsedUp:
    """One thing that an evaluation uses up, in figures that are ready to show."""

    label: str
    spent: str
    reserved: str | None
    cap: str | None


def evaluation_page(pages: Pages, evaluation: Evaluation, verdict: str | None = None, after: int = 0) -> Page:
    store, status = pages.store, status_of(pages.store, evaluation.id)
    runs, next_page = _listed_runs(pages, evaluation, verdict, after)
    report = evaluation.load_report
    summed = status.finished or status.total <= FIGURES_WHILE_RUNNING
    can_be_compared = status.finished and not report and pages.embedded is None
    content = pages.section(
        "evaluation",
        evaluation=evaluation,
        status=status,
        judged=sum(count for standing, count in status.standings.items() if standing.is_a_verdict),
        usage=_usage(evaluation, status),
        reservations=status.reserved.explained(finished=status.finished),
        metrics=evaluation.notable if summed and status.done and not report else {},
        notes=evaluation.notes if summed else [],
        warnings=evaluation.tally.warnings if summed else [],
        grids=evaluation.grids if summed else [],
        baselines=_comparison_links(evaluation) if can_be_compared else {},
        report=report,
        charts=load_charts(report) if report and report.stages else [],
        approvals=waiting_approvals(store, evaluation.id),
        answered=answered_approvals(store, evaluation.id, LISTED_A_PAGE),
        workflow=evaluation.has_workflow and pages.workflow_url(evaluation.stored.workflow_id),
        runs=runs,
        filters=_filters(status),
        shown=verdict,
        next_page=next_page,
    )
    address = url("evaluations", evaluation.id, verdict=verdict, after=after)
    return Page(evaluation.id, content, address, 10 if status.finished else 2)


def _comparison_links(evaluation: Evaluation) -> dict[str, str]:
    """Returns an address for each likely baseline. One that it was gated against is compared by the gate's rules."""
    about = "suite" if evaluation.plan.until_decided else None
    gated = {card.baseline: gate_comparison_url(card) for card in reversed(evaluation.scorecards)}
    return {
        baseline: gated.get(baseline) or url("compare", baseline=baseline, candidate=evaluation.id, about=about)
        for baseline in comparisons.likely_baselines(evaluation)
    }


def _listed_runs(
    pages: Pages, evaluation: Evaluation, verdict: str | None, after: int
) -> tuple[list[ListedRun], str | None]:
    """Returns a page of runs, and the number after which the next page begins if there is one."""
    next_page = None
    if pages.embedded is not None:
        runs = [run for run in evaluation.runs() if run.id in pages.embedded]
    else:
        runs = evaluation.page(RUNS_A_PAGE + 1, verdict=verdict, after=after)
        if len(runs) > RUNS_A_PAGE:
            runs.pop()
            next_page = runs[-1].id.rpartition("/")[2]
    standings = Standings(pages.store, evaluation.stored)
    return [ListedRun(run, standings.of(run)) for run in runs], next_page


def _filters(status: EvaluationStatus) -> dict[str, str]:
    """Returns the words for each stored verdict by which the runs can be filtered."""
    filters = {verdict: verdict for verdict, count in status.counts.items() if count}
    if Verdict.INDETERMINATE in filters:
        stored_so = (RunStanding.INDETERMINATE, RunStanding.CUT_SHORT, RunStanding.NOT_MADE)
        filters[Verdict.INDETERMINATE] = " or ".join(each.words for each in stored_so if each in status.standings)
    return filters


def _usage(evaluation: Evaluation, status: EvaluationStatus) -> list[UsedUp]:
    caps, reserved = evaluation.caps, status.reserved
    rows = (
        ("model_calls", "Model calls", status.model_calls, 0, caps.model_calls),
        ("tokens", "Tokens spent", status.tokens, reserved.tokens, caps.tokens),
        ("cost", "Cost", status.cost, reserved.cost, caps.cost),
    )
    return [
        UsedUp(label, figure(name, spent), figure(name, held) if held else None, figure(name, cap) if cap else None)
        for name, label, spent, held, cap in rows
        if spent or held
    ]


def run_page(pages: Pages, name: str) -> Page:
    timeline, (evaluation, _, number) = Timeline.of(pages.store, name), name.rpartition("/")
    of = Evaluation(pages.store, evaluation)
    began = of.runs_have_workflows and timeline.events
    content = pages.section(
        "run",
        timeline=timeline,
        run=timeline.result,
        remark=ListedRun(timeline.result, timeline.standing).remark,
        steps=steps.full_steps(timeline),
        evaluation=evaluation,
        workflow=began and pages.workflow_url(f"{of.stored.workflow_id}/{number}"),
    )
    return Page(name, content, pages.run_url(name), None if of.stored.finished else 2)


def comparison_page(pages: Pages, baseline: str, candidate: str, level: str, margin: float, about: About) -> Page:
    title, sides = f"{candidate} against {baseline}", {"baseline": baseline, "candidate": candidate}
    address = url("compare", **sides, level=level, margin=str(margin), about=about)
    if unfinished := [each for name in sides.values() if not (each := status_of(pages.store, name)).finished]:
        return Page(title, pages.section("unfinished", title=title, unfinished=unfinished), address, 5)
    paired = comparisons.compare(pages.stored(baseline), pages.stored(candidate), level or None, margin, 0.05, about)
    return Page(title, pages.section("comparison", paired=paired, gate=None, title=title, sides=sides), address)


def gate_comparison_page(pages: Pages, baseline: str, candidate: str, profile: str) -> Page:
    title, sides = f"{candidate} against {baseline}", {"baseline": baseline, "candidate": candidate}
    gate = comparisons.as_gated(pages.stored(baseline), pages.stored(candidate), profile)
    content = pages.section("comparison", paired=gate.figures, gate=gate, title=title, sides=sides)
    return Page(title, content, gate_comparison_url(gate.card))


def side_by_side_page(pages: Pages, baseline: str, candidate: str, scenario: str) -> Page:
    sides = steps.side_by_side(pages.store, baseline, candidate, scenario)
    return Page(scenario, pages.section("side_by_side", sides=sides, scenario=scenario))
