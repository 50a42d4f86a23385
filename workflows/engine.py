"""What the steps of an evaluation need from whatever runs them: Temporal, or a plain event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from temporalio import workflow

from ..activities.run.activities import EvaluationActivities
from . import history
from .policies import BOOKKEEPING, ActivityOptions

T = TypeVar("T")
LONGEST_WAIT = 60.0


class Engine(Protocol):
    """Runs a workflow's steps. `--in-process` has an engine of its own, so both ways take the same steps."""

    async def call(self, activity: Callable[..., Awaitable[T]], *args: Any, options: ActivityOptions) -> T:
        """Executes an activity, given as a method of its class."""

    async def wait(self, argument: object) -> None:
        """Waits for a resume or an approval. The workflow may begin again meanwhile, with this argument."""


class DurableEngine:
    """The engine on Temporal, and the base of the workflows that use one."""

    def __init__(self) -> None:
        self._woken, self._timeout = False, 1.0

    @workflow.signal(name="wake")
    async def wake(self) -> None:
        """Says that something which the workflow may be waiting for has happened."""
        self._woken = True

    async def call(self, activity: Callable[..., Awaitable[T]], *args: Any, options: ActivityOptions) -> T:
        return await workflow.execute_activity_method(activity, args=args, **options)

    async def wait(self, argument: object) -> None:
        # The timeout stands in for a signal that never came, as when Temporal was down.
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=self._timeout)
        self._woken, self._timeout = False, min(2 * self._timeout, LONGEST_WAIT)
        if history.is_long() and workflow.cancellation_reason() is None:
            history.continue_as_new(argument)


async def cancelling_evaluation(evaluation: str, steps: Coroutine[Any, Any, None]) -> None:
    """Awaits an evaluation's steps. Cancelling the workflow cancels the evaluation, as `seatrial cancel` does."""
    try:
        await asyncio.shield(steps)
    except asyncio.CancelledError:
        await workflow.execute_activity_method(EvaluationActivities.cancel, evaluation, **BOOKKEEPING)
        raise
