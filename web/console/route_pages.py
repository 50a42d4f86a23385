"""The page of a route, with what it shares with the first page and a release's page."""

from typing import Literal, NamedTuple

from ...api.reports.production import arm_figures
from ...api.rollout.standing import if_unreachable
from ...api.route.health import route_health
from ...api.route.status import RouteStatus, StoredRoute, route_status
from .pages import Page, Pages, url
from .route_charts import health_charts


class Offer(NamedTuple):
    """A button on a route's or a release's page."""

    command: Literal["undo", "abort"]
    question: str
    seen: str
    """The version that it undoes, or the release that it aborts."""
    release: str
    """The release on whose page it is offered too."""


def route_page(pages: Pages, name: str) -> Page:
    route = StoredRoute.get(pages.store, name)
    status = route_status(route)
    released = {release.id for release in status.releases}
    content = pages.section(
        "route",
        route=status,
        offers=offers_on(route, status),
        if_unreachable=advice_for_an_outage(route),
        arms=list(arm_figures(route)),
        charts=health_charts(route_health(route)),
        other_rollouts=[rollout for rollout in status.rollouts if rollout.id not in released],
        workflow=pages.workflow_url(route.workflow_id),
    )
    return Page(name, content, url("routes", name), 2)


def offers_on(route: StoredRoute, status: RouteStatus, release: str | None = None) -> list[Offer]:
    """Abort is for this release, or else for the one that is furthest on its way."""
    if route.under_way and status.not_taken_back == "undo":
        # An undo of the live version would go back by a second step.
        candidate = route.under_way.policy.candidate
        question = f"Ask the router again to give all the traffic of {candidate} back to {status.live}?"
        return [Offer("undo", question, candidate, route.under_way.id)]

    offers = []
    if pending := next((each for each in status.pending if release in (None, each.id)), None):
        question = f"Stop the release of {pending.candidate}, and take away any traffic that it has?"
        offers.append(Offer("abort", question, pending.id, pending.id))
    if route.promotion:
        question = f"Give all the traffic of {status.live} back to {status.previous}? That must still be deployed."
        if status.candidate:
            question += f" The rollout of {status.candidate} is aborted too."
        offers.append(Offer("undo", question, status.live, route.promotion.id))
    return offers


def advice_for_an_outage(route: StoredRoute) -> str | None:
    """Says what becomes of a route's traffic while the service is away, if the service was to guard any."""
    if route.under_way:
        return if_unreachable(route.under_way)
    if route.watched_until:
        return (
            f"If it has stopped, {route.live} keeps its traffic on {route.name}, and no violation can be reported. "
            f"Start `seatrial serve` again. To go back now, run `seatrial route undo {route.name}` on its machine."
        )
    return None
