"""A worker on one task queue, with its workflows and activities."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta
from functools import partial

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from ...activities.connections import Connections
from ...activities.registry import bound_activities
from ...evidence.store.evaluations import Store
from ...workflows.evaluation import EvaluationWorkflow
from ...workflows.load import LoadWorkflow
from ...workflows.ping import PingWorkflow
from ...workflows.policies import STICKY_QUEUE_TIMEOUT
from ...workflows.release import ReleaseWorkflow
from ...workflows.rollout import RolloutWorkflow
from ...workflows.route import RouteWorkflow
from ...workflows.run import RunWorkflow
from ...workflows.scheduled import ScheduledWorkflow
from . import deployments, search
from .around_activities import AroundActivities, Wrapper, heartbeating, logging_trouble
from .environments import Environments
from .watchdog import Watchdog

ROLLOUT_SLOTS = 500


SANDBOX = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("seatrial"))
"""Our modules are passed through, since importing them again for every run would take longer than the run."""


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
