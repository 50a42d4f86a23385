"""Connects to Temporal, retries through its outages, and checks whether a queue has a worker."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache
from typing import TypeVar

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
OUTAGE_TRIES = 12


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
