"""Keeps code that was undone from coming back under the name of a later commit.

An undoing may ban nothing, and a commit that leaves the agent as it was would bring that code back.
"""

from collections.abc import Iterable

from ...evaluators.route.state import RouteState, code_in
from ...evidence.verdicts import Decision
from .status import ReleaseStatus, release_status
from .stored import StoredRoute

HAS_BEEN_LIVE = ("watching", "promoted", "undone")


def undone_release_of(code: str, releases: Iterable[ReleaseStatus]) -> ReleaseStatus | None:
    """Returns the last release that made this code live, if that was undone. The newest of `releases` comes first."""
    for release in releases:
        if code_in(release.fingerprint) == code and release.state in HAS_BEEN_LIVE:
            return release if release.state == "undone" else None
    return None


def why_refused(candidate: str, undone: ReleaseStatus) -> str:
    return (
        f"{candidate} has the very code of {undone.candidate}, which was {undone.reason}. "
        "Mend or revert that. To release it all the same, give --again"
    )


def refuse_undone_code(route: StoredRoute) -> StoredRoute:
    """Ends the release whose turn it is if its code has been undone, which may have happened while it waited."""

    def with_refusal(now: StoredRoute) -> RouteState:
        release = now.state.evaluating
        if release is None or not release.covers_code or now.rollout_of(release):
            return now.state
        code = code_in(release.fingerprint)
        of_this_code = [each for each in reversed(now.state.releases) if code_in(each.fingerprint) == code]
        undone = undone_release_of(code, (release_status(now, each) for each in of_this_code))
        if undone is None or undone.id == release.despite_undoing:
            return now.state
        reason = why_refused(release.candidate, undone)
        return now.state.with_release(release.ended("refused", Decision.INCONCLUSIVE, reason))

    return route.change(with_refusal)
