"""The pages of evaluations, runs and comparisons."""

from ...api.release import comparisons
from ...api.reports import steps
from ...api.reports.timeline import Timeline
from ...api.run.evaluation import Evaluation
from ...api.run.status import answered_approvals, status_of, waiting_approvals
from ...scenarios.formats.profile import About
from .pages import LISTED_A_PAGE, Page, Pages, url
from .plots import load_charts

RUNS_A_PAGE = 100
FIGURES_WHILE_RUNNING = 2000
"""Above this many runs, the metrics wait until the end, since each refresh would read them all."""


def evaluation_page(pages: Pages, evaluation: Evaluation, verdict: str | None = None, after: int = 0) -> Page:
    store, status = pages.store, status_of(pages.store, evaluation.id)
    if pages.embedded is None:
        runs = evaluation.page(RUNS_A_PAGE + 1, verdict=verdict, after=after)
    else:
        runs = [run for run in evaluation.runs() if run.id in pages.embedded]
    more = runs.pop() if pages.embedded is None and len(runs) > RUNS_A_PAGE else None
    report = evaluation.load_report
    summed = status.finished or status.total <= FIGURES_WHILE_RUNNING
    content = pages.section(
        "evaluation",
        evaluation=evaluation,
        status=status,
        not_made=evaluation.tally.unrun if status.finished else status.total - status.done,
        metrics=evaluation.notable if summed and status.done and not report else {},
        notes=evaluation.notes if summed else [],
        grids=evaluation.grids if summed else [],
        report=report,
        charts=load_charts(report) if report and report.stages else [],
        approvals=waiting_approvals(store, evaluation.id),
        answered=answered_approvals(store, evaluation.id, LISTED_A_PAGE),
        workflow=evaluation.has_workflow and pages.workflow_url(evaluation.stored.workflow_id),
        runs=runs,
        shown=verdict,
        next_page=more and runs[-1].id.rpartition("/")[2],
    )
    address = url("evaluations", evaluation.id, verdict=verdict, after=after)
    return Page(evaluation.id, content, address, 10 if status.finished else 2)


def run_page(pages: Pages, name: str) -> Page:
    timeline, (evaluation, _, number) = Timeline.of(pages.store, name), name.rpartition("/")
    of = Evaluation(pages.store, evaluation)
    began = of.runs_have_workflows and timeline.events
    content = pages.section(
        "run",
        timeline=timeline,
        run=timeline.result,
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
    return Page(title, pages.section("comparison", paired=paired, title=title, sides=sides), address)


def side_by_side_page(pages: Pages, baseline: str, candidate: str, scenario: str) -> Page:
    sides = steps.side_by_side(pages.store, baseline, candidate, scenario)
    return Page(scenario, pages.section("side_by_side", sides=sides, scenario=scenario))
