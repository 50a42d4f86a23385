"""Connects to Temporal, retries through its outages, and checks whether a queue has a worker.

We depend only on a namespace's calls. Temporal Cloud refuses its API key the others, even gRPC's health check.
"""

import asyncio
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import TypeVar

import psutil
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, DescribeWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode

from ...common.errors import BadInput
from ...evidence.store.evaluations import Store
from ...workflows.ping import PingWorkflow
from . import embedded, search

T = TypeVar("T")

TRANSIENT_CODES = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,
)
"""These mean that Temporal was not reached. Any other code is its answer."""
REFUSALS = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED)
OUTAGE_TRIES = 12
PATIENCE = timedelta(seconds=3)


@asynccontextmanager
async def connected(store: Store, *, ui: bool = False) -> AsyncIterator[Client]:
    with embedded.leased_if_needed(store.home, ui=ui) as server:
        settings: ClientConnectConfig = (
            {"target_host": server.address} if server else ClientConfig.load_client_connect_config()
        )
        client = await _connect(settings)
        try:
            yield client
        except RPCError as error:
            raise BadInput(f"Temporal at {settings.get('target_host')} answered: {error}") from None


async def _connect(settings: ClientConnectConfig) -> Client:
    """Connects, waiting for the server to be healthy.

    A server that has just started takes connections some moments before it is healthy.
    """
    deadline = time.monotonic() + embedded.STARTUP
    while True:
        try:
            return await Client.connect(
                **settings,
                runtime=_runtime(),
                data_converter=pydantic_data_converter,
                interceptors=[search.OptionalAttributes()],
            )
        except (RuntimeError, ValueError) as error:
            if any(code in str(error) for code in ("PermissionDenied", "Unauthenticated")):
                advice = "check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE"
                raise BadInput(
                    f"Temporal at {settings.get('target_host')} refuses this process; {advice}: {error}"
                ) from None
            if "not healthy yet" not in str(error) or time.monotonic() > deadline:
                raise BadInput(f"cannot reach Temporal at {settings.get('target_host')}: {error}") from None
            await asyncio.sleep(0.02)


async def with_retries(ask: Callable[[], Awaitable[T]]) -> T:
    """Calls `ask`, retrying long enough to outlast a server restart. The client itself retries for some seconds."""
    for _ in range(OUTAGE_TRIES):
        try:
            return await ask()
        except RPCError as error:
            if error.status not in TRANSIENT_CODES:
                raise
            await asyncio.sleep(1)
    return await ask()


async def probe(client: Client) -> RPCError | None:
    """Asks for a workflow that does not exist, which is not billed. Returns the error, unless it is that very one.

    It asks twice before it gives up, since a server that is up also closes its connections now and then.
    """
    execution = WorkflowExecution(workflow_id="seatrial/ping")
    request = DescribeWorkflowExecutionRequest(namespace=client.namespace, execution=execution)
    failure = None
    for _ in range(2):
        try:
            await client.workflow_service.describe_workflow_execution(request, retry=False, timeout=PATIENCE)
            return None
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return None
            failure = error
    return failure


async def end_if_abandoned(client: Client, queue: str, workflows: Iterable[str]) -> None:
    """Terminates these workflows if their queue's workers have all exited, so that the caller can start them anew.

    Temporal would wait for those workers' tasks to time out. A cancelled workflow is left to act on that.
    """
    request = DescribeTaskQueueRequest(namespace=client.namespace, task_queue=TaskQueue(name=queue))
    described = await client.workflow_service.describe_task_queue(request, retry=True)
    if not all(_has_exited(poller.identity) for poller in described.pollers):
        return
    for handle in map(client.get_workflow_handle, workflows):
        with suppress(RPCError):
            if not (await handle.describe()).raw_description.workflow_extended_info.cancel_requested:
                await handle.terminate(reason="another command has taken it over")


def _has_exited(worker: str) -> bool:
    """Temporal knows a worker as PID@HOST."""
    pid, _, host = worker.partition("@")
    return host == socket.gethostname() and pid.isdecimal() and not psutil.pid_exists(int(pid))


async def is_running(client: Client, workflow_id: str) -> bool:
    """This question is not billed."""
    try:
        found = await client.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
        return False
    return found.status is WorkflowExecutionStatus.RUNNING


async def has_worker(client: Client, queue: str) -> bool:
    """Whether a worker answers a ping workflow. Temporal's list of pollers keeps a dead one for minutes."""
    name, patience = f"seatrial/ping/{secrets.token_hex(8)}", timedelta(seconds=8)
    try:
        await with_retries(
            lambda: client.execute_workflow(
                PingWorkflow.run,
                id=name,
                task_queue=queue,
                execution_timeout=patience,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
        )
    except WorkflowFailureError:
        return False
    return True


async def require_worker(store: Store) -> None:
    if embedded.is_up(store.home):
        async with connected(store) as client:
            if await has_worker(client, store.shared_queue):
                return
    raise BadInput("no worker is running to take this: start `seatrial serve` or `seatrial worker`, or drop --detach")


@cache
def _runtime() -> Runtime:
    quiet = LoggingConfig(TelemetryFilter(core_level="ERROR", other_level="ERROR"))
    return Runtime(telemetry=TelemetryConfig(logging=quiet), worker_heartbeat_interval=None)
