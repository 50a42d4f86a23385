"""The workers that take detached and scheduled evaluations, and rollouts."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from ...activities.connections import Connections
from ...activities.registry import bound_activities
from ...activities.threads import in_thread
from ...common.logs import log_event
from ...evidence.store import tokens
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import Store
from ...evidence.store.keyring import check_unchanged
from ...evidence.store.migrations import check_compatible
from ...workflows.evaluation import EvaluationWorkflow
from ...workflows.load import LoadWorkflow
from ...workflows.ping import PingWorkflow
from ...workflows.policies import STICKY_QUEUE_TIMEOUT
from ...workflows.release import ReleaseWorkflow
from ...workflows.rollout import RolloutWorkflow
from ...workflows.route import RouteWorkflow
from ...workflows.run import RunWorkflow
from ...workflows.scheduled import ScheduledWorkflow
from . import connection, deployments, search
from .around_activities import AroundActivities, Wrapper, heartbeating, logging_trouble
from .environments import Environments
from .watchdog import Watchdog

log = logging.getLogger("seatrial")

GRACE = 20.0
"""How long runs get to finish when a worker is told to stop. Kubernetes allows 30 s by default."""
ROLLOUT_SLOTS = 500
KEY_CHECKED_EVERY, PROJECTS_CHECKED_EVERY = 10.0, 5.0


SANDBOX = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("seatrial"))
"""Our modules are passed through, since importing them again for every run would take longer than the run."""


@asynccontextmanager
async def shared(store: Store, slots: int, *, ui: bool = False) -> AsyncIterator[Watchdog]:
    """Runs the shared workers of every project while the block lasts, and yields the default project's watchdog.

    If the store's key is rotated, the block ends with `BadInput`, since these workers could only fail what they take.
    """
    async with connection.connected(store, ui=ui) as client, asyncio.TaskGroup() as tasks:
        started: asyncio.Future[Watchdog] = asyncio.Future()
        chores = [
            tasks.create_task(_work_for(client, store, slots, started.set_result)),
            tasks.create_task(_work_for_other_projects(client, store, slots)),
            tasks.create_task(_keep_checking_key(store)),
        ]
        try:
            yield await started
        finally:
            for chore in chores:
                chore.cancel()


async def _work_for(client: Client, store: Store, slots: int, on_start: Callable[[Watchdog], object]) -> None:
    """Rollouts have a queue of their own, so that no evaluation can keep a rollback waiting for a slot."""
    from .recovery import keep_restoring

    async with (
        rollout_worker(client, store) as watchdog,
        run_worker(client, store, store.shared_queue, slots, GRACE, watchdog),
    ):
        log_event("working", project=store.project)
        on_start(watchdog)
        await keep_restoring(client, store)


async def _work_for_other_projects(client: Client, default: Store, slots: int) -> None:
    """Takes up each project within seconds of its first token. One that fails stops no other, and is tried again."""
    working = {default.project}

    async def work(project: str) -> None:
        try:
            await _work_for(client, await in_thread(default.of_project, project), slots, lambda _: None)
        except Exception as error:
            log.warning("cannot work for the project %s: %s", project, getattr(error, "orig", error))
            working.discard(project)

    async with asyncio.TaskGroup() as tasks:
        while True:
            with suppress(DatabaseError):
                for project in set(await in_thread(tokens.projects, default)) - working:
                    working.add(project)
                    tasks.create_task(work(project))
            await asyncio.sleep(PROJECTS_CHECKED_EVERY)


async def _keep_checking_key(store: Store) -> None:
    while True:
        await asyncio.sleep(KEY_CHECKED_EVERY)
        with suppress(DatabaseError):
            await in_thread(check_unchanged, store.engine, store.keys)
            await in_thread(check_compatible, store.engine)


WORKFLOWS = (
    EvaluationWorkflow,
    RunWorkflow,
    LoadWorkflow,
    RolloutWorkflow,
    ReleaseWorkflow,
    RouteWorkflow,
    ScheduledWorkflow,
    PingWorkflow,
)


@asynccontextmanager
async def run_worker(
    client: Client, store: Store, queue: str, slots: int, grace: float = 0, watchdog: Watchdog | None = None
) -> AsyncIterator[None]:
    """Runs a worker on a queue. On a shared queue, it also polls the run queue of each environment that it has.

    On leaving, runs get `grace` seconds to finish. The rest go on from their journals elsewhere.
    """
    is_shared = queue.startswith(store.shared_queue)
    free_slots = asyncio.Semaphore(slots)

    def worker_on(task_queue: str, *wrappers: Wrapper, workflows: Sequence[type] = ()) -> Worker:
        return Worker(
            client,
            task_queue=task_queue,
            workflows=workflows,
            deployment_config=deployments.deployment_of(store),
            workflow_failure_exception_types=deployments.ENDS_A_WORKFLOW,
            activities=activities,
            workflow_runner=SANDBOX if is_shared else UnsandboxedWorkflowRunner(),
            interceptors=[AroundActivities([heartbeating, partial(logging_trouble, store.project), *wrappers])],
            max_concurrent_activities=slots,
            sticky_queue_schedule_to_start_timeout=STICKY_QUEUE_TIMEOUT,
            # `heartbeating` sets the pace, and the SDK is to hold back none of its heartbeats.
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(seconds=grace),
        )

    async with Connections() as connections:
        activities = bound_activities(store, connections)
        environments = Environments(store, queue, lambda run_queue: worker_on(run_queue, lambda: free_slots))
        if watchdog:
            watchdog.listeners.append(environments.look_now)
        async with (
            worker_on(queue, environments.noticing_new_work, workflows=WORKFLOWS),
            environments.served() if is_shared else nullcontext(),
            search.registering(client) if queue == store.shared_queue else nullcontext(),
        ):
            yield


@asynccontextmanager
async def rollout_worker(client: Client, store: Store) -> AsyncIterator[Watchdog]:
    watchdog = Watchdog(client, store)
    async with run_worker(client, store, store.rollout_queue, ROLLOUT_SLOTS, watchdog=watchdog), watchdog.running():
        yield watchdog
