"""The activities of routes and releases. Each is short, is safe to repeat, and reads its route from the store."""

import time

from temporalio import activity

from ...evaluators.route.state import Release
from ...evidence.store.evaluations import Store, StoredEvaluation
from ...evidence.store.rollout import routes
from ..messages import EvaluationInput
from ..rollout.log import SEATRIAL
from ..run.runner import EvaluationRunner
from ..threads import in_thread
from . import releasing, traces, watching
from .messages import ReleaseStep, RouteStep
from .status import release_status
from .stored import StoredRoute
from .undone_code import refuse_undone_code

RELEASE_LOOK, WATCH_LOOK = 60.0, 3600.0
"""A release is woken for news, so these only stand in for a signal that never came."""


class RouteActivities:
    """The activities that `ReleaseWorkflow` and `RouteWorkflow` call."""

    def __init__(self, store: Store, evaluations: EvaluationRunner) -> None:
        self._store, self._evaluations = store, evaluations

    @activity.defn(name="advance_release")
    async def advance_release(self, route: str, release: str) -> ReleaseStep:
        """Takes every step that is due: its turn, its evaluation, its gate and the start of its rollout."""
        running = await in_thread(self._advance, route, release)
        for name in await in_thread(lambda: releasing.abandoned_evaluations(*self._read(route, release))):
            await self._evaluations.cancel(name, "its release has no more use for it", SEATRIAL)
        return await in_thread(lambda: _step(*self._read(route, release), running))

    @activity.defn(name="abort_release")
    async def abort_release(self, route: str, release: str, reason: str) -> None:
        await in_thread(lambda: releasing.abort(*self._read(route, release), "Temporal", reason))

    @activity.defn(name="look_at_route")
    async def look_at_route(self, name: str) -> RouteStep:
        """Posts what is new, tests for drift, and tidies up what production has left in the store."""
        route = await in_thread(StoredRoute.get, self._store, name)
        await in_thread(route.announce)
        route = await in_thread(watching.do_hourly_work, route)
        for evaluation in await in_thread(traces.past_evaluations, route):
            await self._evaluations.finish(evaluation)
        await in_thread(routes.mark_watched, self._store, name)
        return RouteStep(live=route.live, alerts=tuple(route.state.alerts.values()))

    def _advance(self, name: str, release_id: str) -> list[StoredEvaluation]:
        """Returns the evaluations that are to be running."""
        route = refuse_undone_code(releasing.take_turn(StoredRoute.get(self._store, name)))
        release, running = route.state.release(release_id), []
        if _has_the_turn(release) and not release.is_evaluated:
            running = releasing.evaluate(route, release)
            route = refuse_undone_code(route.fresh())
            release = route.state.release(release_id)
        if _has_the_turn(release) and release.is_evaluated and not (route.under_way or route.rollout_of(release)):
            releasing.gate_and_roll_out(route, release)
        releasing.note_rollout(*self._read(name, release_id))
        return running

    def _read(self, name: str, release_id: str) -> tuple[StoredRoute, Release]:
        route = StoredRoute.get(self._store, name)
        return route, route.state.release(release_id)


def _has_the_turn(release: Release) -> bool:
    return release.step == "evaluating" and release.ending is None


def _step(route: StoredRoute, release: Release, running: list[StoredEvaluation]) -> ReleaseStep:
    status, rollout = release_status(route, release), route.rollout_of(release)
    watched_until = route.watched_until if status.state == "watching" else None
    is_tidy = rollout.finalized if rollout else not releasing.abandoned_evaluations(route, release)
    finished = status.decision != "pending" and not watched_until and is_tidy
    if finished:
        route.change_release(release.id, lambda now: now.model_copy(update={"finished": True}))
    return ReleaseStep(
        status=status,
        evaluations=tuple(EvaluationInput.of(route.store, stored) for stored in running if not release.ending),
        queue=route.plan_of(release).queue,
        rollout_workflow=rollout.workflow_id if rollout and not rollout.settled else None,
        finished=finished,
        next_look=min(max(watched_until - time.time(), 0.1), WATCH_LOOK) if watched_until else RELEASE_LOOK,
    )
