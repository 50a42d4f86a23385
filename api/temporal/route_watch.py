"""The watchdog's duties towards a route. They cost no action of Temporal's while nothing happens on it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Protocol

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from ...activities.route import traces, watching
from ...activities.route.stored import StoredRoute
from ...activities.threads import in_thread
from ...workflows.display import as_line
from ...workflows.policies import LIVENESS_TIMEOUT
from . import connection, search
from .rollout_workflow import ensure_workflow

PATIENCE = timedelta(seconds=3)
SHORTEST_REST, CHECK_EVERY = 0.5, 5.0
IDLE_CHECK = 120.0
"""With no new evidence, only an alert that has run out can change."""
REST_FOR_EACH_SECOND = 20
"""Reading a busy route's last day takes a while, and must not take the time that its traces need."""


async def ensure_workflows(client: Client, route: StoredRoute) -> None:
    """Starts the route's workflow, and that of each release which has work left, unless they are running."""
    wanted = [("Route", route.workflow_id, [route.name], route.name, "")]
    for release in (each for each in route.state.releases if not each.finished):
        summary = f"{release.id}: {release.candidate} on {route.name}"
        wanted.append(
            ("Release", route.workflow_id_of(release.id), [route.name, release.id], summary, release.candidate)
        )
    for kind, workflow_id, arguments, summary, agent in wanted:
        if not await connection.is_running(client, workflow_id):
            await client.start_workflow(
                kind,
                args=arguments,
                id=workflow_id,
                task_queue=route.store.rollout_queue,
                task_timeout=LIVENESS_TIMEOUT,
                static_summary=as_line(summary),
                search_attributes=search.attributes(route.store, agent=agent, route=route.name),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )


async def take_over(client: Client, route: StoredRoute) -> None:
    """Starts the route's workflows for a local command, and anew if their last worker has gone."""
    rollout, workflows = route.under_way, list(_shapes(route))
    if rollout:
        workflows.append(rollout.workflow_id)
    await connection.end_if_abandoned(client, route.store.rollout_queue, workflows)
    if rollout and rollout.state.since:
        await ensure_workflow(client, rollout)
    await ensure_workflows(client, route)


class WatchdogView(Protocol):
    """What a route's watch reads from the watchdog."""

    client: Client
    last_span: float | None

    @property
    def can_use_temporal(self) -> bool: ...


class RouteWatch:
    """Judges one route's traces, checks its live version on new evidence, and wakes its workflows for news."""

    def __init__(self, watchdog: WatchdogView, route: StoredRoute) -> None:
        self.route, self._watchdog = route, watchdog
        self._ensured = self._checked = 0.0
        self._checked_evidence: object = None
        self._shapes: dict[str, object] = {}

    @property
    def duties(self) -> tuple[Callable[[], Awaitable[None]], ...]:
        return self.judge_route_traces, self.check_live_version, self.tend_route_workflows

    @property
    def is_busy(self) -> bool:
        """Whether it has evidence to check, or a workflow to wake."""
        has_news = _shapes(self.route) != self._shapes and self._watchdog.can_use_temporal
        return has_news or _evidence(self.route) != self._checked_evidence

    async def judge_route_traces(self) -> None:
        if self._watchdog.last_span is not None:
            await in_thread(traces.judge_traces, self.route)

    async def check_live_version(self) -> None:
        route, began = self.route, time.monotonic()
        if _evidence(route) != self._checked_evidence or began - self._checked > IDLE_CHECK:
            await in_thread(lambda: watching.check(route.fresh()))
            self._checked_evidence, self._checked = _evidence(route), began
            await asyncio.sleep(max(SHORTEST_REST, REST_FOR_EACH_SECOND * (time.monotonic() - began)))

    async def tend_route_workflows(self) -> None:
        route, client = self.route, self._watchdog.client
        if not self._watchdog.can_use_temporal:
            await in_thread(route.announce)
            await asyncio.sleep(CHECK_EVERY)
            return
        shapes = _shapes(route)
        with suppress(RPCError):
            if shapes.keys() - self._shapes.keys() or time.monotonic() - self._ensured >= CHECK_EVERY:
                if not all([await connection.is_running(client, workflow_id) for workflow_id in shapes]):
                    await ensure_workflows(client, await in_thread(route.fresh))
                self._ensured = time.monotonic()
        self._shapes = {name: shape for name, shape in self._shapes.items() if name in shapes}
        for workflow_id, shape in shapes.items():
            if self._shapes.get(workflow_id) != shape:
                with suppress(RPCError):
                    await client.get_workflow_handle(workflow_id).signal("wake", rpc_timeout=PATIENCE)
                    self._shapes[workflow_id] = shape


def _evidence(route: StoredRoute) -> object:
    return [route.live, route.row.batches, *(rollout.batches for rollout in route.rollouts)]


def _shapes(route: StoredRoute) -> dict[str, object]:
    """Returns, for each of the route's workflows, the parts of the state that it must act on or show at once."""
    steps = [(each.id, each.step, each.ending, each.is_evaluated) for each in route.state.releases[-10:]]
    rollouts = [
        (each.id, each.state.phase(each.policy), each.state.live_weight, each.settled, each.finalized)
        for each in route.rollouts
    ]
    shapes: dict[str, object] = {route.workflow_id: (steps, route.live, list(route.state.alerts))}
    for release in (each for each in route.state.releases if not each.finished):
        shapes[route.workflow_id_of(release.id)] = (steps, rollouts)
    return shapes
