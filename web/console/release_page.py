"""The page of a release, which follows it from its evaluation to its watch."""

from typing import NamedTuple

from ...api.results.tones import Tone
from ...api.route.status import ReleaseReport, RouteStatus, StoredRoute, release_report, route_status
from ...api.run.status import VERDICT_TONES, status_of
from ...common.formatting import clock_time, format_duration
from .pages import Page, Pages, as_sentence, gate_comparison_url, url
from .route_pages import advice_for_an_outage, offers_on


class Link(NamedTuple):
    """A link to the page that has a step's evidence."""

    text: str
    address: str


class ShownStep(NamedTuple):
    """How far a release has got with one of its four steps."""

    headline: str
    tone: Tone = "plain"
    sentences: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()


def release_page(pages: Pages, route_name: str, name: str) -> Page:
    route = StoredRoute.get(pages.store, route_name)
    release, status = release_report(route, name), route_status(route, whole=False)
    steps = {
        "Evaluation": _evaluation(pages, release),
        "Gate": _gate(release),
        "Rollout": _rollout(release),
        "Watch": _watch(route, status, release),
    }
    not_reached = ShownStep("to come" if release.decision == "pending" else "not reached")
    content = pages.section(
        "release",
        release=release,
        route=status,
        steps={title: step or not_reached for title, step in steps.items()},
        offers=[offer for offer in offers_on(route, status, name) if offer.release == name],
        if_unreachable=advice_for_an_outage(route),
        workflow=pages.workflow_url(route.workflow_id_of(name)),
    )
    return Page(name, content, url("routes", route_name, "releases", name), 2)


def _evaluation(pages: Pages, release: ReleaseReport) -> ShownStep | None:
    if release.evaluation is None or not pages.store.has(release.evaluation):
        if release.state != "evaluating":
            return None
        return ShownStep(release.headline, release.tone, ("Its runs show here once they have reached this service.",))

    status = status_of(pages.store, release.evaluation)
    runs = f"{status.done:,} of {status.total:,} runs were made"
    sentence = f"{runs}: {status.summary}." if status.done else f"{runs}."
    links = [Link("Its runs", url("evaluations", status.id))]
    if release.baseline and pages.store.has(release.baseline):
        links.append(Link(f"The runs of {release.control}", url("evaluations", release.baseline)))
        # Until its gate has decided, a comparison by other rules could promise what the gate then refuses.
        if release.scorecard:
            links.append(Link("Compare the two", gate_comparison_url(release.scorecard)))
    if release.rollout_status and status.verdict:
        # What has come up since its gate belongs to the later steps.
        return ShownStep(status.verdict.value, VERDICT_TONES[status.verdict], (sentence,), tuple(links))
    return ShownStep(status.headline, status.tone, (sentence,), tuple(links))


def _gate(release: ReleaseReport) -> ShownStep | None:
    card = release.scorecard
    if card is None:
        return None
    links = [Link("The scorecard", url("evaluations", release.evaluation))]
    for each in card.broken:
        both_runs = url("compare", baseline=card.baseline, candidate=release.evaluation, scenario=each.scenario)
        links.append(Link(f"Broken: {each.scenario}", both_runs))
    sentences = (f"It was decided at {clock_time(card.decided)}.", *card.reasons)
    return ShownStep(card.decision.value, VERDICT_TONES[card.decision], sentences, tuple(links))


def _rollout(release: ReleaseReport) -> ShownStep | None:
    rollout = release.rollout_status
    if rollout is None:
        return None
    links = (Link("The rollout", url("rollouts", rollout.id)),)
    stages = f"Its stages: {', '.join(rollout.stages)}."
    if release.was_promoted:
        # What has happened since belongs to the watch.
        return ShownStep("promoted", "good" if release.tone == "good" else "plain", (stages,), links)
    share = f"{rollout.candidate} has {rollout.weight}% of the traffic."
    return ShownStep(rollout.headline, rollout.tone, (share, stages), links)


def _watch(route: StoredRoute, status: RouteStatus, release: ReleaseReport) -> ShownStep | None:
    if not release.was_promoted:
        return None
    links = (Link(f"The health of {route.name}", url("routes", route.name) + "#health"),)
    if route.promotion is None or route.promotion.id != release.id:
        return ShownStep(release.headline if release.tone == "bad" else "over", release.tone, (), links)

    if status.watched_until:
        until = clock_time(status.watched_until)
        sentence = f"Until {until}, a violation or a burning budget gives the traffic back to {release.control}."
    else:
        watch = route.plan_of(route.state.release(release.id)).rollout.watch
        ended = f"its watch of {format_duration(watch)} is over" if watch else "it has no watch"
        sentence = f"{as_sentence(ended)} A violation or a burning budget raises an alert, and moves no traffic."
    return ShownStep("live" if release.headline == "promoted" else release.headline, release.tone, (sentence,), links)
