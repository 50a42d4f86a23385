"""What a worker does around every activity: it sends heartbeats, and logs failures and retries."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.service import RPCError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from ...common.logs import log_event

Wrapper = Callable[[], AbstractAsyncContextManager[object]]

BEATS_IN_A_TIMEOUT = 3
"""Temporal Cloud bills each heartbeat. With three, a worker may stall for two thirds of the timeout."""
PATIENCE = timedelta(seconds=2)


@dataclass(frozen=True)
class AroundActivities(Interceptor):
    """A worker's interceptor that runs each activity inside these context managers."""

    wrappers: Sequence[Wrapper]

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _WrappedActivity(next, self.wrappers)


class _WrappedActivity(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, wrappers: Sequence[Wrapper]) -> None:
        super().__init__(next)
        self._wrappers = wrappers

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        async with AsyncExitStack() as stack:
            for wrapper in self._wrappers:
                await stack.enter_async_context(wrapper())
            return await self.next.execute_activity(input)


@asynccontextmanager
async def heartbeating() -> AsyncIterator[None]:
    """Tells Temporal that the activity is alive, whatever it is waiting for. A short one sends no heartbeat."""
    timeout = activity.info().heartbeat_timeout

    async def beat() -> None:
        while timeout:
            await asyncio.sleep(timeout.total_seconds() / BEATS_IN_A_TIMEOUT)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()


@asynccontextmanager
async def logging_trouble(project: str) -> AsyncIterator[None]:
    """Logs an attempt that fails or is a retry, which Temporal otherwise does in silence."""
    info = activity.info()
    attempt = {"activity": info.activity_type, "workflow": info.workflow_id, "attempt": info.attempt}
    if info.attempt > 1:
        log_event("retry", project=project, **attempt, error=await _last_failure(info))
    try:
        yield
    except Exception as error:
        log_event("activity failed", project=project, **attempt, error=str(getattr(error, "orig", None) or error))
        raise


async def _last_failure(info: activity.Info) -> str | None:
    """Asks Temporal, since the worker of the last attempt may have died. This question is not billed."""
    handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    with suppress(RPCError):
        described = await handle.describe(rpc_timeout=PATIENCE)
        for pending in described.raw_description.pending_activities:
            if pending.activity_id == info.activity_id:
                return pending.last_failure.message
    return None
