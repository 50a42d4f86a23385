"""A route and its releases, as their readers see them."""

from typing import Literal

from ...activities.route.status import ReleaseStatus, release_status
from ...activities.route.stored import RouteEvent, StoredRoute
from ...common.formatting import timestamp
from ...common.models import Frozen
from ...evaluators.release.scorecard import Scorecard
from ...evaluators.route.state import Release
from ...evidence.store.register import entries
from ..results.tones import Tone
from ..rollout.status import RolloutStatus, rollout_status
from .headlines import alerts_of, in_view_of, not_taken_back, release_headline, route_headline
from .log import route_log

__all__ = [
    "ListedRelease",
    "ReleaseReport",
    "ReleaseStatus",
    "RouteStatus",
    "StoredRoute",
    "release_report",
    "route_status",
]

EVENTS_SHOWN = 50


class ListedRelease(ReleaseStatus):
    """A release's status, with how it looks at a glance."""

    headline: str = ""
    """Where it stands, in a word or two."""
    tone: Tone = "plain"
    needs_a_person: str | None = None
    """What a person must do now."""


class RouteStatus(Frozen):
    """A route as the command line, the console and the HTTP API report it."""

    name: str
    live: str
    candidate: str | None
    """The candidate of the rollout that is under way, if one is."""
    weight: int
    previous: str | None
    """The version to which `undo` would give the traffic."""
    evaluation: str | None
    """The evaluation that admitted the live version."""
    baseline: str | None
    """The evaluation that the next candidate is held against."""
    traffic: str
    watched_until: str | None
    alerts: tuple[str, ...]
    releases: tuple[ListedRelease, ...]
    """The newest first."""
    rollouts: tuple[RolloutStatus, ...] = ()
    """Those that have driven its traffic, with or without a release. The newest first."""
    events: tuple[RouteEvent, ...] = ()
    headline: str = ""
    """Where it stands, in a word or two."""
    tone: Tone = "plain"
    needs_a_person: str | None = None
    """What a person must do now."""
    not_taken_back: Literal["undo", "abort"] | None = None
    """What was to take the candidate's traffic away, if the router has not followed it."""

    @property
    def summary(self) -> str:
        """Says who has the traffic."""
        share = f"{self.weight}% of the traffic"
        if self.not_taken_back and self.weight:
            return f"{self.candidate} still has {share}, which was to go back to {self.live}"
        if self.candidate:
            return f"{self.live} is live, and {self.candidate} has {share}"
        return f"{self.live} is live"

    @property
    def pending(self) -> list[ListedRelease]:
        """The releases that are on their way, the one that is furthest first."""
        return [release for release in reversed(self.releases) if release.decision == "pending"]


class ReleaseReport(ListedRelease):
    """A release with the gate's decision and the state of its rollout, as far as it has got."""

    scorecard: Scorecard | None = None
    rollout_status: RolloutStatus | None = None
    was_promoted: bool = False
    """Whether its rollout went all the way, even if that has been undone since."""


def route_status(route: StoredRoute, *, whole: bool = True) -> RouteStatus:
    route = route.with_all_rollouts() if whole else route
    under_way, promotion = route.under_way, route.promotion
    shown = route.rollouts if whole else filter(None, [under_way])
    rollouts = {rollout.id: in_view_of(route, rollout_status(rollout, whole=False)) for rollout in shown}
    releases = route.state.releases if whole else _current_releases(route)
    in_progress = rollouts[under_way.id] if under_way else None
    return RouteStatus(
        name=route.name,
        live=route.live,
        candidate=under_way.policy.candidate if under_way else None,
        weight=under_way.state.live_weight if under_way else 0,
        previous=promotion.policy.control if promotion else None,
        evaluation=route.admitting_evaluation,
        baseline=route.baseline,
        traffic=route.row.traffic,
        watched_until=timestamp(route.watched_until) if route.watched_until else None,
        alerts=(*alerts_of(route), *(in_progress.alerts if in_progress else ())),
        releases=tuple(_listed(route, release, rollouts.get(release.id)) for release in reversed(releases)),
        rollouts=tuple(rollouts.values()) if whole else (),
        events=tuple(route_log(route, EVENTS_SHOWN)) if whole else (),
        not_taken_back=not_taken_back(route),
        **route_headline(route, in_progress)._asdict(),
    )


def _current_releases(route: StoredRoute) -> tuple[Release, ...]:
    """Returns the newest release, and any other that is on its way."""
    *earlier, newest = route.state.releases
    rolling_out = route.under_way.id if route.under_way else None
    return *(each for each in earlier if each.is_before_its_rollout or each.id == rolling_out), newest


def _listed(route: StoredRoute, release: Release, rollout: RolloutStatus | None) -> ListedRelease:
    """`rollout` is the status of its rollout, if the caller has that already."""
    if rollout is None and (stored := route.rollout_of(release)):
        rollout = rollout_status(stored, whole=False)
    status = release_status(route, release)
    return ListedRelease(**dict(status), **release_headline(route, status, rollout)._asdict())


def releases_of(route: StoredRoute) -> tuple[ReleaseStatus, ...]:
    return tuple(release_status(route, release) for release in reversed(route.state.releases))


def release_report(route: StoredRoute, name: str) -> ReleaseReport:
    release = route.state.release(name)
    stored = route.rollout_of(release)
    rollout = in_view_of(route, rollout_status(stored)) if stored else None
    status = _listed(route, release, rollout)
    is_gated = rollout or release.ending in ("blocked", "refused")
    cards = entries(route.store, Scorecard, status.evaluation) if is_gated and status.evaluation else ()
    profile = route.plan_of(release).profile.name
    return ReleaseReport(
        **dict(status),
        scorecard=next((card for card in cards if (card.baseline, card.profile) == (status.baseline, profile)), None),
        rollout_status=rollout,
        was_promoted=stored is not None and (stored.state.ending == "promoted" or bool(stored.state.undone)),
    )
