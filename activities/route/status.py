"""Where a release stands, in the same words for the terminal, the console and Temporal."""

import time
from typing import Literal

from pydantic import ConfigDict

from ...common.formatting import clock_time, plural, timestamp
from ...common.models import Frozen
from ...evaluators.route.state import Progress, Release
from ..rollout.stored import StoredRollout
from .plans import progress_of
from .stored import StoredRoute

SILENT_AFTER = 300.0
"""After so long with no word from the command that makes its runs, a release gives way to one that waits."""


class ReleaseStatus(Frozen):
    """A release as the command line, the console, the HTTP API and its workflow report it."""

    model_config = ConfigDict(defer_build=False)

    id: str
    route: str
    candidate: str
    control: str
    state: str
    reason: str
    weight: int = 0
    decision: Literal["pass", "fail", "inconclusive", "pending"] = "pending"
    evaluation: str | None = None
    baseline: str | None = None
    rollout: str | None = None
    needs_runs: bool = False
    """Whether its evaluation has yet to finish."""
    stopped: bool = False
    """Whether that has paused itself for some trouble, and waits for the command to be repeated."""
    created: str
    by: str
    agent_version: str
    fingerprint: str


def release_status(route: StoredRoute, release: Release) -> ReleaseStatus:
    sides, rollout = release.sides, route.rollout_of(release)
    known = ReleaseStatus(
        id=release.id,
        route=route.name,
        candidate=release.candidate,
        control=sides.control if sides and release.ending else route.live,
        state=release.ending or release.step,
        reason=release.reason,
        evaluation=sides.evaluation if sides else None,
        baseline=sides.baseline if sides else None,
        created=timestamp(release.created),
        by=release.by,
        agent_version=release.agent,
        fingerprint=release.fingerprint,
    )
    if rollout:
        return known.model_copy(update=_in_its_rollout(route, rollout))
    if release.ending:
        return known.model_copy(update={"decision": str(release.decision)})
    stopped = _progress(route, release).stopped is not None
    reason = _what_it_waits_for(route, release)
    return known.model_copy(update={"reason": reason, "needs_runs": not release.is_evaluated, "stopped": stopped})


def _in_its_rollout(route: StoredRoute, rollout: StoredRollout) -> dict[str, object]:
    policy, state = rollout.policy, rollout.state
    phase, reason = state.phase(policy), state.current_reason
    if state.undone and rollout.settled:
        phase = "undone"
    elif route.promotion and route.promotion.id == rollout.id and route.watched_until:
        phase, reason = "watching", f"it is live, and is watched until {clock_time(route.watched_until)}"
    elif phase == "promoted" and rollout.version_left_live != route.live:
        reason = f"it was promoted, and {route.live} has replaced it since"
    return {
        "control": policy.control,
        "state": phase,
        "reason": "; ".join([reason, *state.alerts]),
        "weight": state.live_weight,
        "decision": state.verdict(policy) if rollout.settled else "pending",
        "rollout": rollout.id,
    }


def _what_it_waits_for(route: StoredRoute, release: Release) -> str:
    ahead = route.under_way or route.state.evaluating
    if ahead and ahead.id != release.id and (release.step == "waiting" or release.is_evaluated):
        return f"it waits for {ahead.id} to end"
    if release.is_evaluated:
        return "its runs are in, and the gate is next"
    progress = _progress(route, release)
    if progress.stopped:
        return f"its evaluation has stopped: {progress.stopped}. Mend that, and repeat the command"
    if _is_unattended(route, release):
        return f"the command that makes its runs was last heard from at {clock_time(release.attended)}. Repeat it"
    return f"it is held against {route.live}, with {plural(progress.runs_done, 'run')} made so far"


def is_stalled(route: StoredRoute, release: Release) -> bool:
    """Whether its evaluation will not go on unless somebody repeats its command."""
    return not release.is_evaluated and (_is_unattended(route, release) or bool(_progress(route, release).stopped))


def _is_unattended(route: StoredRoute, release: Release) -> bool:
    needs_its_command = route.plan_of(release).queue != route.store.shared_queue
    return needs_its_command and time.time() - release.attended > SILENT_AFTER


def _progress(route: StoredRoute, release: Release) -> Progress:
    return (release.sides and progress_of(route.store, release.sides)) or release.progress
