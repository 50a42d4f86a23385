"""Runs an evaluation's workflow steps on the current event loop, without Temporal."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from ...activities.connections import Connections
from ...activities.messages import EvaluationInput, RunProgress, RunRef
from ...activities.plan import PlanKind, plan_of
from ...activities.registry import bound_activities
from ...evidence.store.evaluations import Store
from ...workflows.evaluation import run_evaluation
from ...workflows.load import run_load_test
from ...workflows.policies import ActivityOptions
from ...workflows.run import run_scenario

T = TypeVar("T")
POLL = 0.5


class InProcessEngine:
    """Calls each activity directly and once. An error reaches the caller, and `resume` goes on from the journal."""

    def __init__(self, store: Store, connections: Connections) -> None:
        self._activities = {activity.__qualname__: activity for activity in bound_activities(store, connections)}

    async def call(self, activity: Callable[..., Awaitable[T]], *args: Any, options: ActivityOptions) -> T:
        result: T = await self._activities[activity.__qualname__](*args)
        return result

    async def wait(self, argument: object) -> None:
        await asyncio.sleep(POLL)

    async def execute_run(self, run: RunRef) -> RunProgress:
        return await run_scenario(self, run)

    async def run_batch(self, lanes: Iterable[Coroutine[Any, Any, None]], then: EvaluationInput) -> None:
        async with asyncio.TaskGroup() as tasks:
            for lane in lanes:
                tasks.create_task(lane)


async def run_in_process(store: Store, evaluation: str) -> None:
    plan = plan_of(store, evaluation)
    work = EvaluationInput.of(store, store.evaluation(evaluation))
    work = work.model_copy(update={"max_open_runs": plan.concurrency})
    async with Connections() as connections:
        steps = run_load_test if plan.kind is PlanKind.LOAD_TEST else run_evaluation
        await steps(InProcessEngine(store, connections), work)
