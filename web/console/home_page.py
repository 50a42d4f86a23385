"""The first page: the routes, what needs a person, and then every rollout and evaluation."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple, TypeVar

from ...api.feedback.failures import CountedFailure, list_failures
from ...api.home import Store
from ...api.rollout.standing import if_unreachable
from ...api.rollout.status import RolloutStatus, StoredRollout, find_rollouts
from ...api.route.headlines import GRAVEST_FIRST, in_view_of_their_routes
from ...api.route.status import RouteStatus, StoredRoute, route_status
from ...api.run.status import EvaluationStatus, find_evaluations, waiting_approvals
from .pages import LISTED_A_PAGE, Page, Pages, url
from .route_pages import advice_for_an_outage

T = TypeVar("T")

FILTERS = {"": "everything", "running": "under way", "fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
LEVELS = ("run", "workflow", "response", "step", "action")


class Need(NamedTuple):
    """Something that waits for a person, with the page on which to deal with it."""

    kind: str
    name: str
    address: str
    status: RolloutStatus | EvaluationStatus | CountedFailure


def home_page(pages: Pages, words: str = "", only: str | None = None, number: int = 1) -> Page:
    store = pages.store
    stored_routes = StoredRoute.all(store)
    routes = [route_status(route, whole=False) for route in stored_routes]
    routes.sort(key=lambda route: GRAVEST_FIRST.index(route.tone))
    approvals = waiting_approvals(store)
    evaluations, more_evaluations = _page_of(find_evaluations(store, words, only), number)
    rollouts, more_rollouts = _page_of(find_rollouts(store, words, only), number)
    content = pages.section(
        "home",
        routes=routes,
        needs=_needs(
            pages, _rollouts_off_routes(pages, routes), asking={question.evaluation for question in approvals}
        ),
        approvals=approvals,
        if_unreachable=_advice_for_an_outage(store, stored_routes),
        evaluations=evaluations,
        rollouts=in_view_of_their_routes(store, rollouts),
        runs_in_words=_runs_in_words,
        words=words,
        only=only,
        filters=FILTERS,
        levels=LEVELS,
        number=number,
        has_more=more_evaluations or more_rollouts,
    )
    return Page("Seatrial", content, url(q=words, only=only, page=number > 1 and number), 2)


def _rollouts_off_routes(pages: Pages, routes: list[RouteStatus]) -> list[RolloutStatus]:
    """Returns the open rollouts and the latest ended ones, apart from those that a route's row speaks for."""
    shown = {release.id for route in routes for release in route.pending}
    numbered = enumerate(find_rollouts(pages.store, "", None))
    current = takewhile(lambda pair: pair[0] < LISTED_A_PAGE or not pair[1].settled, numbered)
    return [rollout for _, rollout in current if rollout.id not in shown]


def _needs(pages: Pages, rollouts: list[RolloutStatus], asking: set[str]) -> list[Need]:
    """Returns what waits for a person, whatever is being searched for. An approval has a card of its own."""
    needs = [Need("Rollout", each.id, url("rollouts", each.id), each) for each in rollouts]
    for evaluation in find_evaluations(pages.store, "", "running"):
        if evaluation.id not in asking:
            needs.append(Need("Evaluation", evaluation.id, url("evaluations", evaluation.id), evaluation))
    for failure in list_failures(pages.store):
        needs.append(Need("Failure", failure.title, url("failures", failure.id), failure))
    waiting = [need for need in needs if need.status.needs_a_person]
    return sorted(waiting, key=lambda need: GRAVEST_FIRST.index(need.status.tone))


def _advice_for_an_outage(store: Store, routes: list[StoredRoute]) -> str | None:
    """Speaks first of the open rollout that has the most traffic."""
    rollouts = sorted(StoredRollout.all(store, unfinalized=True), key=lambda each: -each.state.live_weight)
    watched = [route for route in routes if not route.under_way]
    advice = [each for each in (*map(if_unreachable, rollouts), *map(advice_for_an_outage, watched)) if each]
    if len(advice) > 1:
        return f"{advice[0]} The other candidates below keep their traffic too."
    return advice[0] if advice else None


def _runs_in_words(evaluation: EvaluationStatus) -> str:
    if evaluation.capacity:
        return evaluation.capacity
    if evaluation.done and not evaluation.finished:
        return f"{evaluation.summary}, of {evaluation.total:,}"
    return evaluation.summary


def _page_of(found: Iterator[T], number: int) -> tuple[list[T], bool]:
    listed = list(islice(found, (number - 1) * LISTED_A_PAGE, number * LISTED_A_PAGE + 1))
    return listed[:LISTED_A_PAGE], len(listed) > LISTED_A_PAGE
