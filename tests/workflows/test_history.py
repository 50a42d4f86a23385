"""A workflow that an earlier release let grow is cut short as soon as this one has it."""

import asyncio

import pytest
from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from seatrial.api.temporal import connection
from seatrial.workflows import history

pytestmark = pytest.mark.slow


@workflow.defn
class Ticking:
    @workflow.run
    async def run(self, continued: bool) -> None:
        while not continued:
            await workflow.sleep(0.01)
            if history.is_long():
                history.continue_as_new(True)


def test_a_history_that_was_already_long_continues_as_new(project, monkeypatch):
    async def upgrade():
        async with connection.connected(project.store) as client:
            runner = UnsandboxedWorkflowRunner()
            options = {"task_queue": "q", "workflows": [Ticking], "workflow_runner": runner, "max_cached_workflows": 0}
            handle = await client.start_workflow(Ticking.run, False, id="ticking", task_queue="q")
            async with Worker(client, **options):
                while (await handle.describe()).history_length < 15:
                    await asyncio.sleep(0.1)
            monkeypatch.setattr(history, "LONG_HISTORY", 5)
            async with Worker(client, **options):
                await asyncio.wait_for(handle.result(), 15)
            return handle.result_run_id, (await handle.describe()).run_id

    first, last = asyncio.run(upgrade())
    assert first != last
