"""The console's pages. The service and `--html` render the same ones."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from typing import Any, TypeVar, get_args
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...api.feedback import failures as repairing
from ...api.home import Store
from ...api.project.failures import LocalFailures
from ...api.project.routes import LocalRoutes
from ...api.release import comparisons
from ...api.reports import steps
from ...api.reports.production import arm_figures
from ...api.reports.timeline import Timeline
from ...api.rollout.status import StoredRollout, blocking_failures, by_outcome, find_rollouts, rollout_status
from ...api.route.status import StoredRoute, route_status
from ...api.run.evaluation import Evaluation
from ...api.run.status import answered_approvals, find_evaluations, status_of, waiting_approvals
from ...api.tokens import Identity, Permission
from ...common.formatting import clock_time, plural
from ...evaluators.release import figures
from ...evidence.findings import Layer
from ...scenarios.formats.profile import About
from .plots import load_charts, rollout_charts

T = TypeVar("T")
RUNS_A_PAGE, LISTED_A_PAGE = 100, 25
FIGURES_WHILE_RUNNING = 2000
"""Above this many runs, the metrics wait until the end, since each refresh would read them all."""
LONGEST_IN_A_FILE = 20_000
UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Characters that a reader cannot see, or that would change the order in which they read the rest."""


def url(*path: object, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return "/" + "/".join(quote(str(part), safe="") for part in path) + (f"?{given}" if given else "")


def _as_seen(value: object) -> object:
    return UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", value) if type(value) is str else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("seatrial.web.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_seen,
    )
    helpers = (figures.figure, figures.interval, clock_time, plural, url, by_outcome, repairing.next_step)
    templates.globals |= {each.__name__: each for each in helpers} | {"Permission": Permission}
    return templates


@lru_cache(maxsize=32)
def _sealed(store: Store, name: str, seal: str) -> Evaluation:
    return Evaluation(store, name)


@dataclass(frozen=True)
class RefusedForm:
    """A form that was sent and refused, with the reason and what had been typed into it."""

    form: str = ""
    message: str = ""
    typed: Mapping[str, list[str]] = field(default_factory=dict)
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Page:
    """A page's content, its own address, and every how many seconds it is read again."""

    title: str
    content: Markup
    address: str | None = None
    refresh: int | None = None


@dataclass(frozen=True)
class Pages:
    """Renders the console's pages from the store as HTML."""

    store: Store
    workflow_url: Callable[[str], str | None] = lambda workflow: None
    embedded: frozenset[str] | None = None
    """In a single file, the runs that it holds. It has no buttons, and links only within itself."""
    reader: Identity | None = None
    signed_in: bool = False
    can_sign_out: bool = True
    projects: tuple[str, ...] = ()
    """Those between which the reader can choose."""
    refused: RefusedForm = field(default_factory=RefusedForm)

    def whole(self, page: Page, *more: str) -> str:
        return self.section("page", page=page, more=more)

    def section(self, template: str, **context: Any) -> Markup:
        shared = {
            "live": self.embedded is None,
            "run_url": self._run_url,
            "reader": self.reader,
            "may": lambda permission: self.reader is not None and self.reader.may(permission),
            "signed_in": self.signed_in,
            "can_sign_out": self.can_sign_out,
            "projects": self.projects,
            "in_project": self.in_project,
            "refused": self.refused,
            "longest": None if self.embedded is None else LONGEST_IN_A_FILE,
        }
        return Markup(_templates().get_template(f"{template}.html").render(**shared, **context))

    def in_project(self, address: str | None) -> str | None:
        """Ties an address to this project, since a person may choose another in a second tab."""
        if not address or not self.projects:
            return address
        return f"{address}{'&' if '?' in address else '?'}project={self.store.project}"

    def stored(self, name: str) -> Evaluation:
        """Returns a finished evaluation from a cache, since its figures never change."""
        seal = (current := Evaluation(self.store, name)).stored.seal
        return _sealed(self.store, name, seal) if seal else current

    def home(self, words: str = "", only: str | None = None, number: int = 1) -> Page:
        evaluations, more_evaluations = _page_of(find_evaluations(self.store, words, only), number)
        rollouts, more_rollouts = _page_of(find_rollouts(self.store, words, only), number)
        content = self.section(
            "home",
            evaluations=evaluations,
            routes=LocalRoutes(self.store, "").listed(),
            rollouts=rollouts,
            approvals=waiting_approvals(self.store),
            words=words,
            only=only,
            number=number,
            has_more=more_evaluations or more_rollouts,
        )
        return Page("Seatrial", content, url(q=words, only=only, page=number > 1 and number), 2)

    def evaluation(self, evaluation: Evaluation, verdict: str | None = None, after: int = 0) -> Page:
        store, status = self.store, status_of(self.store, evaluation.id)
        if self.embedded is None:
            runs = evaluation.page(RUNS_A_PAGE + 1, verdict=verdict, after=after)
        else:
            runs = [run for run in evaluation.runs() if run.id in self.embedded]
        more = runs.pop() if self.embedded is None and len(runs) > RUNS_A_PAGE else None
        report = evaluation.load_report
        summed = status.finished or status.total <= FIGURES_WHILE_RUNNING
        content = self.section(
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
            workflow=evaluation.has_workflow and self.workflow_url(evaluation.stored.workflow_id),
            runs=runs,
            shown=verdict,
            next_page=more and runs[-1].id.rpartition("/")[2],
        )
        address = url("evaluations", evaluation.id, verdict=verdict, after=after)
        return Page(evaluation.id, content, address, 10 if status.finished else 2)

    def run(self, name: str) -> Page:
        timeline, (evaluation, _, number) = Timeline.of(self.store, name), name.rpartition("/")
        of = Evaluation(self.store, evaluation)
        began = of.runs_have_workflows and timeline.events
        content = self.section(
            "run",
            timeline=timeline,
            run=timeline.result,
            steps=steps.full_steps(timeline),
            evaluation=evaluation,
            workflow=began and self.workflow_url(f"{of.stored.workflow_id}/{number}"),
        )
        return Page(name, content, self._run_url(name), None if of.stored.finished else 2)

    def comparison(self, baseline: str, candidate: str, level: str, margin: float, about: About) -> Page:
        title, sides = f"{candidate} against {baseline}", {"baseline": baseline, "candidate": candidate}
        address = url("compare", **sides, level=level, margin=str(margin), about=about)
        if unfinished := [each for name in sides.values() if not (each := status_of(self.store, name)).finished]:
            return Page(title, self.section("unfinished", title=title, unfinished=unfinished), address, 5)
        paired = comparisons.compare(self.stored(baseline), self.stored(candidate), level or None, margin, 0.05, about)
        return Page(title, self.section("comparison", paired=paired, title=title, sides=sides), address)

    def side_by_side(self, baseline: str, candidate: str, scenario: str) -> Page:
        sides = steps.side_by_side(self.store, baseline, candidate, scenario)
        return Page(scenario, self.section("side_by_side", sides=sides, scenario=scenario))

    def rollout(self, rollout: StoredRollout) -> Page:
        content = self.section(
            "rollout",
            rollout=rollout,
            status=rollout_status(rollout),
            blocking=blocking_failures(rollout),
            charts=rollout_charts(rollout),
            workflow=self.workflow_url(rollout.workflow_id),
        )
        return Page(rollout.id, content, url("rollouts", rollout.id), 2)

    def route(self, name: str) -> Page:
        route = StoredRoute.get(self.store, name)
        content = self.section(
            "route",
            route=route_status(route),
            arms=list(arm_figures(route)),
            workflow=self.workflow_url(route.workflow_id),
            workflow_of=lambda release: self.workflow_url(route.workflow_id_of(release)),
        )
        return Page(name, content, url("routes", name), 2)

    def failures(self) -> Page:
        content = self.section("failures", listed=repairing.list_failures(self.store))
        return Page("Failures", content, url("failures"), 5)

    def failure(self, name: str) -> Page:
        failure = LocalFailures(self.store, "").get(name)
        return Page(name, self.section("failure", failure=failure, layers=get_args(Layer)), url("failures", name), 5)

    def _run_url(self, run: str) -> str | None:
        if " " in run:
            # An outcome or a report has no page of its own.
            return None
        if self.embedded is None:
            return url("evaluations", *run.split("/")) if "/" in run else url("rollouts", run)
        return f"#{run}" if run in self.embedded else None


def _page_of(found: Iterator[T], number: int) -> tuple[list[T], bool]:
    listed = list(islice(found, (number - 1) * LISTED_A_PAGE, number * LISTED_A_PAGE + 1))
    return listed[:LISTED_A_PAGE], len(listed) > LISTED_A_PAGE
