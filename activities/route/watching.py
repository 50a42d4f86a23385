"""Watches the live version for a violation, a burning error budget and drift."""

import time
from collections.abc import Iterator
from contextlib import suppress

from ...common.errors import BadInput, NotFound
from ...common.formatting import format_number
from ...evaluators.feedback.drift import drift
from ...evaluators.route.budget import burning_budget
from ...evidence.store.evaluations import RunId, result_of
from ...evidence.store.rollout import production
from ...evidence.verdicts import RunResult
from ..rollout.log import SEATRIAL
from .stored import StoredRoute
from .undo import undo

HOUR, DAY = 3600.0, 86400.0
DRIFT_ALPHA, DRIFT_RUNS, DRIFT_DAYS = 0.001, 500, 7
KEPT_WHOLE = 2 * DAY
"""So long every outcome is kept, for the budget's windows, for late labels and to know a repeat."""


def check(route: StoredRoute) -> StoredRoute:
    """Undoes a release that is being watched if its version does harm. Otherwise that raises an alert."""
    violation, burning = _violation(route), _burning(route)
    cause, why_not_undone = violation or burning, ""
    if cause and route.watched_until:
        try:
            # An outage of a model or a tool burns any version's budget, so only a violation bans this one.
            undo(route, SEATRIAL, cause, route.live, faulted=violation is not None)
        except BadInput as refusal:
            why_not_undone = f", and {refusal}"
        else:
            return check(route.fresh())
    keeps_it = f"; {route.live} keeps its traffic{why_not_undone}"
    route = route.alert("violation", violation and violation + keeps_it)
    route = route.alert("budget", burning and burning + keeps_it)
    return route.alert("ignored", None) if time.time() - route.state.ignored_at > HOUR else route


def _violation(route: StoredRoute) -> str | None:
    first = route.outcomes_of(route.live).first_violation(max(route.live_since, time.time() - DAY))
    return f"safety violation in {first.run or first.id}" if first else None


def _burning(route: StoredRoute) -> str | None:
    settings, outcomes, now = route.settings, route.outcomes_of(route.live), time.time()
    how = burning_budget(
        settings.rollout.policy, settings.monitor, lambda seconds: outcomes.counts(max(now - seconds, route.live_since))
    )
    return how and f"the error budget is burning: {how}"


def do_hourly_work(route: StoredRoute) -> StoredRoute:
    """Tests for drift and thins out the old outcomes, unless that was done within the hour."""
    now = time.time()
    if 0 <= now - route.state.drift_tested_at < HOUR:
        return route
    production.thin_out(route.store, route.owner, route.settings.monitor.sample, now - KEPT_WHOLE)
    route = route.alert("drift", _drift(route, now))
    return route.change(lambda latest: latest.state.model_copy(update={"drift_tested_at": now}))


def _drift(route: StoredRoute, now: float) -> str | None:
    """Holds whole days against each other, so that the time of day is not taken for drift."""
    before = _sampled_runs(route, now - (DRIFT_DAYS + 1) * DAY, now - DAY)
    shifts = [each for each in drift(before, _sampled_runs(route, now - DAY, now), DRIFT_ALPHA).shifts if each.drifted]
    if not shifts:
        return None
    told = "; ".join(
        f"{shift.feature} went from {format_number(shift.before, 3)} to {format_number(shift.after, 3)}"
        for shift in shifts[:3]
    )
    return f"{route.live} has drifted in the last day: {told}"


def _sampled_runs(route: StoredRoute, since: float, until: float) -> Iterator[RunResult]:
    for run in route.outcomes_of(route.live).sampled_runs(route.settings.monitor.sample, since, until, DRIFT_RUNS):
        # `prune` may have removed it.
        with suppress(NotFound):
            yield result_of(route.store.run(RunId.parse(run)))
