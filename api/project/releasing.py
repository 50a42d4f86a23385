"""What `seatrial release` does: it asks for a release, makes or works on its runs, and follows it to its end."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from temporalio.client import Client
from temporalio.service import RPCError

from ...activities.plan import owner_of_workflow, played_together
from ...activities.route.plans import GateAttempt, current_attempt, progress_of
from ...activities.route.status import ReleaseStatus
from ...activities.threads import in_thread
from ...common.errors import BadInput, NotFound
from ...evaluators.route.state import Progress
from ..home import open_store
from ..lease import finishes_before
from ..rollout import requests, steering
from ..route.baselines import check_is_of_live, plan_attempts
from ..route.candidates import Candidate
from ..route.status import ReleaseReport, RouteStatus, StoredRoute
from ..route.submitting import NewRelease, ReleaseRequest, RunsReport, Submission, note_runs, same_release
from ..run import launch, running
from ..run.evaluation import Evaluation
from ..run.transfer import evaluation_or_file
from ..temporal import connection, durable, route_watch, workers
from .releases import RemoteReleases
from .routes import LocalRoutes, RemoteRoutes, Routes, open_routes

Watcher = Callable[[ReleaseStatus], None]
"""Is told the status again and again."""
LOCAL_POLL, REMOTE_POLL = 0.3, 1.0
ATTENDED_EVERY = 15.0
GATE_PATIENCE = 60.0


@dataclass(frozen=True)
class ReleaseCommand:
    """The arguments of `release`."""

    file: Path
    candidate: str
    control: str | None = None
    baseline: str | None = None
    """An evaluation of the live version, in place of the one that the route has."""
    again: bool = False
    detach: bool = False
    by: str | None = None


def release(command: ReleaseCommand, watcher: Watcher) -> ReleaseReport:
    """Returns once the candidate is promoted or stopped or, with `detach`, once it needs this command no more."""
    routes, candidate = open_routes(command.by), Candidate.of(open_store(), command.file, command.candidate)
    asked = candidate.submission(command.control, again=command.again)
    if isinstance(routes, LocalRoutes):
        return LocalRelease(command, candidate, asked, watcher, routes).carry_out()
    assert isinstance(routes, RemoteRoutes)
    return RemoteRelease(command, candidate, asked, watcher, routes).carry_out()


@dataclass(frozen=True)
class ReleaseUnderWay:
    """What the two ways of releasing share."""

    command: ReleaseCommand
    candidate: Candidate
    asked: Submission
    watcher: Watcher
    routes: Routes

    @property
    def route(self) -> str:
        return self.candidate.written.file.route

    def _earlier(self) -> ReleaseStatus | None:
        route = self._route_status()
        return same_release(route.releases, route.live, self.asked) if route else None

    def _attempts(self, control: str | None, *, here: bool, is_as_asked: bool = True) -> tuple[GateAttempt, ...]:
        """`--baseline` is of the version that was live when the command began, and of no later one."""
        route = self._route_status()
        live = control or (route.live if route else None)
        if live is None:
            raise BadInput(f"{self.route} is a new route, so name the version that is live on it with --control")
        if live == self.candidate.name:
            raise BadInput(f"{live} is the live version already")
        if route and not self.command.again:
            self.candidate.refuse_if_undone(route.releases)
        baseline = route.baseline if route and route.live == live else None
        if self.command.baseline and is_as_asked:
            given = self._stored(self.command.baseline)
            check_is_of_live(self.candidate, live, given, route.releases if route else ())
            baseline = given.id
        return plan_attempts(self.candidate, live, baseline, here=here)

    def _stored(self, name: str) -> Evaluation:
        """Returns an evaluation or an exported file, under the id that both this store and the service have for it."""
        if isinstance(self.routes, RemoteRoutes) and Path(name).is_file():
            name = RemoteReleases(self.routes.server, self.routes.by).stored_id(name)
        return evaluation_or_file(self.candidate.store, name)

    def _route_status(self) -> RouteStatus | None:
        with suppress(NotFound):
            return self.routes.status(self.route)
        return None

    def _report(self, name: str) -> ReleaseReport:
        report = self.routes.report(self.route, name)
        self.watcher(report)
        return report


@dataclass(frozen=True)
class LocalRelease(ReleaseUnderWay):
    """A release in this folder's store. Its workflow makes the runs, on this command's worker or on the shared ones."""

    routes: LocalRoutes

    def carry_out(self) -> ReleaseReport:
        store, written, detach = self.routes.store, self.candidate.written, self.command.detach
        earlier = self._earlier()
        if earlier and earlier.decision != "pending":
            return self._report(earlier.id)
        settings = written.with_definitions(store.project).rollout
        attempts = () if earlier else self._attempts(self.command.control, here=not detach)
        if detach:
            asyncio.run(connection.require_worker(store))
        new = NewRelease(store, self.route, self.asked, settings, written.directory, written.in_rollout, self.routes.by)
        name = earlier.id if earlier else new.submit(attempts, store.shared_queue if detach else running.own_queue())
        return asyncio.run(self._see_through(name))

    async def _see_through(self, name: str) -> ReleaseReport:
        store = self.routes.store
        route, report = StoredRoute.get(store, self.route), self.routes.report(self.route, name)
        queue = route.plan_of(route.state.release(name)).queue
        if report.needs_runs and queue is None:
            raise BadInput(f"a pipeline makes the runs of {name}; repeat the command there, or abort the release")
        if report.needs_runs and self.command.detach and queue != store.shared_queue:
            raise BadInput(f"{name} was started in a terminal, and its runs keep to one: leave out --detach")
        if report.stopped:
            await self._unpause(report)
        async with connection.connected(store) as client:
            if self.command.detach:
                await route_watch.ensure_workflows(client, route)
                return self._report(name)
            await route_watch.take_over(client, route)
            async with workers.rollout_worker(client, store):
                await self._work_until_decided(client, name)
                await self._leave_tidy(client, name)
        return self._report(name)

    async def _unpause(self, status: ReleaseStatus) -> None:
        store = self.routes.store
        for side in filter(None, [status.baseline, status.evaluation]):
            if store.evaluation(side).stopped:
                await running.unpause(store, played_together(store, side)[-1], self.routes.by)

    async def _work_until_decided(self, client: Client, name: str) -> None:
        store, attended = self.routes.store, 0.0

        def runs_to_make() -> str | None:
            """Returns the evaluation that needs a worker now. It also tells the watcher, and shows a sign of life."""
            nonlocal attended
            report = self._report(name)
            if report.needs_runs and time.monotonic() - attended > ATTENDED_EVERY:
                attended = time.monotonic()
                note_runs(StoredRoute.get(self.routes.store, self.route), name, None)
            return report.evaluation if report.needs_runs and not report.stopped else None

        async def work_on(evaluation: str) -> None:
            work = durable.work_on(client, store, await in_thread(store.evaluation, evaluation))
            waking = asyncio.create_task(self._wake_while_runs_wait(client, name, evaluation))
            try:
                await finishes_before(work, lambda: runs_to_make() != evaluation)
            finally:
                waking.cancel()

        while not _is_over(await in_thread(self.routes.report, self.route, name)):
            if evaluation := await in_thread(runs_to_make):
                await work_on(evaluation)
            else:
                await asyncio.sleep(LOCAL_POLL)

    async def _wake_while_runs_wait(self, client: Client, name: str, evaluation: str) -> None:
        """A takeover ends the evaluation's workflow, and the release would only notice that at its next look."""
        store = self.routes.store
        runs = await in_thread(owner_of_workflow, store, evaluation)
        route = await in_thread(StoredRoute.get, store, self.route)
        while True:
            await asyncio.sleep(1)
            with suppress(RPCError):
                if not await connection.is_running(client, runs.workflow_id):
                    await client.get_workflow_handle(route.workflow_id_of(name)).signal("wake")

    async def _leave_tidy(self, client: Client, name: str) -> None:
        """This command may be the only worker, so it posts the last notices before it goes."""
        route = await in_thread(StoredRoute.get, self.routes.store, self.route)
        if rollout := route.rollout_of(route.state.release(name)):
            await steering.wait_until_finalized(client, rollout)
        await in_thread(route.announce)


@dataclass(frozen=True)
class RemoteRelease(ReleaseUnderWay):
    """A release on the service. The runs are made here, where the code is, and the service does the rest."""

    routes: RemoteRoutes

    def carry_out(self) -> ReleaseReport:
        written, earlier = self.candidate.written, self._earlier()
        rollout = requests.as_sent(written.file.rollout, written.parts, written.in_rollout)
        attempts = self._attempts(self.command.control, here=True) if earlier is None else ()
        request = ReleaseRequest(**dict(self.asked), rollout=rollout, by=self.routes.by)
        name = self.routes.submit(self.route, request).id

        report = self._report(name)
        while report.state == "waiting" and not self.command.detach:
            report = self._next_report(name)
        if report.needs_runs:
            if not attempts or attempts[0].control != report.control:
                attempts = self._attempts(report.control, here=True, is_as_asked=not attempts)
            self._make_runs(name, attempts)
        report, deadline = self._report(name), time.monotonic() + GATE_PATIENCE
        while not _is_over(report):
            is_past_the_gate = report.state not in ("evaluating", "admitting") or time.monotonic() > deadline
            if self.command.detach and is_past_the_gate:
                break
            report = self._next_report(name)
        return report

    def _next_report(self, name: str) -> ReleaseReport:
        time.sleep(REMOTE_POLL)
        return self._report(name)

    def _make_runs(self, name: str, attempts: tuple[GateAttempt, ...]) -> None:
        store, profile = self.candidate.store, self.candidate.written.profile
        attempt = attempts[0]
        while asyncio.run(self._play(name, attempt)):
            sides = attempt.sides(name)
            for side in filter(None, [sides.baseline, sides.evaluation]):
                RemoteReleases(self.routes.server, self.routes.by).publish(Evaluation(store, side))
            following = current_attempt(store, name, attempts, profile)
            if following == attempt:
                self.routes.note_runs(self.route, name, RunsReport(sides=sides, uploaded=True))
                return
            attempt = following

    async def _play(self, name: str, attempt: GateAttempt) -> bool:
        """Returns whether its runs are all made. They are not if they stop themselves, or the release ends."""
        store, sides, attended = self.candidate.store, attempt.sides(name), 0.0

        def tell() -> ReleaseStatus:
            report = RunsReport(sides=sides, progress=progress_of(store, sides) or Progress())
            status = self.routes.note_runs(self.route, name, report)
            self.watcher(status)
            return status

        def is_no_longer_needed() -> bool:
            nonlocal attended
            if time.monotonic() - attended < ATTENDED_EVERY:
                return False
            attended = time.monotonic()
            # The runs go on while the service is away.
            with suppress(BadInput):
                return not tell().needs_runs
            return False

        names = await launch.start(store, attempt.templates, sides.evaluation, "local")
        if not await finishes_before(running.run_together(store, names), is_no_longer_needed):
            for side in (side for side in names if not store.evaluation(side).finished):
                await running.cancel(store, side, self.routes.by, "its release has no more use for it")
        status = await in_thread(tell)
        return status.needs_runs and attempt.is_finished(store, name)


def _is_over(status: ReleaseStatus) -> bool:
    return status.decision != "pending" or status.stopped
