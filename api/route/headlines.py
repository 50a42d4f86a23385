"""How a route and its releases look at a glance. Only where all is well is the tone good."""

import time
from typing import Literal

from ...activities.route.status import ReleaseStatus, is_stalled
from ...activities.route.stored import StoredRoute
from ...evaluators.route.state import AlertKind
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import bans
from ..results.tones import Tone
from ..rollout.standing import Standing
from ..rollout.status import RolloutStatus

UNWATCHED_AFTER = 600.0
UNWATCHED = "no worker is watching it: run `seatrial serve`"
GRAVEST_FIRST: tuple[Tone, ...] = ("bad", "doubt", "active", "good", "plain")
HARMS: dict[AlertKind, str] = {"violation": "safety violation", "budget": "burning its budget"}
DOUBTS: dict[AlertKind, str] = {"drift": "drifting", "ignored": "outcomes ignored"}
TONES_BEFORE_A_ROLLOUT: dict[str, Tone] = {"blocked": "bad", "refused": "bad", "aborted": "bad", "superseded": "plain"}


def alerts_of(route: StoredRoute) -> list[str]:
    """Returns the alerts about the live version, after the one that no process may be left to store."""
    unwatched = [UNWATCHED] if _is_unwatched(route) else []
    return [*unwatched, *route.state.alerts.values()]


def not_taken_back(route: StoredRoute) -> Literal["undo", "abort"] | None:
    """Returns what was to take the candidate's traffic away, if the router has not followed it."""
    rollout = route.under_way
    if rollout is None or rollout.state.ending in (None, "promoted"):
        return None
    return "undo" if rollout.state.undone else "abort"


def route_headline(route: StoredRoute, under_way: RolloutStatus | None) -> Standing:
    """The gravest of all that goes on in a route gives the words, and each part adds what it needs."""
    parts = [_of_the_candidate(route, under_way)] if under_way else []
    parts.append(_of_the_live_version(route) or _with_no_trouble(route))
    if evaluating := route.state.evaluating:
        stalled = is_stalled(route, evaluating)
        parts.append(_stalled(evaluating.candidate) if stalled else Standing("evaluating", "active"))
    parts.sort(key=lambda part: GRAVEST_FIRST.index(part.tone))
    needs = [part.needs_a_person for part in parts if part.needs_a_person]
    return parts[0]._replace(needs_a_person=" ".join(needs) or None)


def release_headline(route: StoredRoute, release: ReleaseStatus, rollout: RolloutStatus | None) -> Standing:
    if rollout is None:
        return _before_its_rollout(route, release)
    if route.under_way and route.under_way.id == rollout.id:
        return _of_the_candidate(route, rollout)
    if release.state == "undone":
        return Standing("undone", "bad", rollout.needs_a_person)
    is_live = route.promotion is not None and route.promotion.id == rollout.id
    if is_live and (trouble := _of_the_live_version(route)):
        return trouble
    if rollout.tone != "good":
        return Standing(rollout.headline, rollout.tone, rollout.needs_a_person)
    return Standing(release.state, "good" if is_live else "plain")


def in_view_of_their_routes(store: Store, rollouts: list[RolloutStatus]) -> list[RolloutStatus]:
    """A promoted rollout knows nothing of what its version has done since, such as burning its budget."""
    if not any(rollout.state == "promoted" for rollout in rollouts):
        return rollouts
    routes = {route.promotion.id: route for route in StoredRoute.all(store) if route.promotion}
    return [in_view_of(routes[each.id], each) if each.id in routes else each for each in rollouts]


def in_view_of(route: StoredRoute, rollout: RolloutStatus) -> RolloutStatus:
    """Gives the rollout that made the live version live that version's trouble, if that is graver than its own."""
    if route.promotion is None or route.promotion.id != rollout.id:
        return rollout
    trouble = _of_the_live_version(route)
    if trouble is None or GRAVEST_FIRST.index(trouble.tone) >= GRAVEST_FIRST.index(rollout.tone):
        return rollout
    return rollout.model_copy(update={**trouble._asdict(), "alerts": (*alerts_of(route), *rollout.alerts)})


def _before_its_rollout(route: StoredRoute, release: ReleaseStatus) -> Standing:
    if release.state == "evaluating" and is_stalled(route, route.state.release(release.id)):
        return _stalled(release.candidate)
    if release.state == "blocked" and release.decision == "inconclusive":
        return Standing("blocked", "doubt")
    return Standing(release.state.replace("_", " "), TONES_BEFORE_A_ROLLOUT.get(release.state, "active"))


def _with_no_trouble(route: StoredRoute) -> Standing:
    """A route that has heard nothing from production is not known to be well."""
    has_evidence = route.row.batches or any(rollout.batches for rollout in route.rollouts)
    return Standing("no alerts", "good") if has_evidence else Standing("no outcomes", "plain")


def _stalled(candidate: str) -> Standing:
    return Standing("stalled", "doubt", f"The evaluation of {candidate} has stopped. Repeat its `seatrial release`.")


def _of_the_candidate(route: StoredRoute, rollout: RolloutStatus) -> Standing:
    match not_taken_back(route):
        case "undo":
            return Standing("undo failing" if rollout.router_failing else "undoing", "bad", rollout.needs_a_person)
        case "abort":
            return Standing(rollout.headline, "bad", rollout.needs_a_person)
    return Standing(rollout.headline, rollout.tone, rollout.needs_a_person)


def _of_the_live_version(route: StoredRoute) -> Standing | None:
    """Returns what is wrong with the live version, if anything is."""
    alerts, promotion = set(route.state.alerts), route.promotion
    is_banned = promotion is not None and bool(bans.in_force(route.store, route.live))
    if promotion and promotion.state.late_violation and is_banned:
        alerts.add("violation")
    for kind, words in HARMS.items():
        if kind in alerts:
            remedy = "Undo its release, or release a fix." if promotion else "Release a fix."
            return Standing(words, "bad", f"{route.live} does harm, and keeps its traffic. {remedy}")
    if is_banned:
        return Standing("banned", "bad", f"{route.live} is banned, and keeps its traffic. Undo its release.")
    if _is_unwatched(route):
        return Standing("not watched", "doubt", "Run `seatrial serve`, so that the route is watched again.")
    for kind, words in DOUBTS.items():
        if kind in alerts:
            return Standing(words, "doubt")
    return None


def _is_unwatched(route: StoredRoute) -> bool:
    return time.time() - route.row.watched > UNWATCHED_AFTER
