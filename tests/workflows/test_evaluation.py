import asyncio

import pytest

from kit.project import DONE, REFUND, codes
from seatrial.activities.plan import EvaluationTemplate
from seatrial.activities.run import monitor, runner
from seatrial.activities.run.execution import RunExecution
from seatrial.api.run import running
from seatrial.api.run.evaluation import Evaluation
from seatrial.api.run.planning import plan_evaluation
from seatrial.api.run.selection import selected
from seatrial.api.temporal import connection
from seatrial.evidence.store import approvals
from seatrial.evidence.store.evaluations import RunId
from seatrial.scenarios.formats.config import Config, Options
from seatrial.workflows import history, policies


def planned(project, path, **options):
    cases = selected([path], Options(), Config())
    template = EvaluationTemplate.of(project.store, plan_evaluation(cases, Options(**options), Config()), cases)
    return template.create(project.store, "e", running.own_queue())


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):
            await asyncio.sleep(0.05)
    return value


async def has_continued(handle):
    started = (await handle.fetch_history()).events[0].workflow_execution_started_event_attributes
    return bool(started.continued_execution_run_id)


@pytest.mark.slow
def test_history_stays_bounded_and_a_pause_survives_continue_as_new(project, monkeypatch):
    stored = planned(project, project.scenario(script=[REFUND, DONE]), trials=30, concurrency=2)
    store = project.store
    monkeypatch.setattr(runner, "BATCH", 5)
    monkeypatch.setattr(history, "LONG_HISTORY", 10)
    close = RunExecution.close

    async def pausing(run):
        result = await close(run)
        if store.counts("e")["pass"] == 5:
            await running.pause(store, "e")
        return result

    monkeypatch.setattr(RunExecution, "close", pausing)

    async def scenario():
        async with connection.connected(store) as client:
            work = asyncio.create_task(running.run_evaluation(store, "e"))
            await eventually(lambda: store.evaluation("e").state == "paused")
            async with asyncio.timeout(60):
                while not await has_continued(client.get_workflow_handle(stored.workflow_id)):
                    await asyncio.sleep(0.1)
            await asyncio.sleep(0.5)
            passed_while_paused = store.counts("e")["pass"]
            await running.unpause(store, "e")
            await work
            assert passed_while_paused == 5
            return [w.history_length async for w in client.list_workflows("WorkflowType = 'Evaluation'")]

    lengths = asyncio.run(scenario())
    assert store.counts("e")["pass"] == 30
    assert len(lengths) >= 6
    assert max(lengths) < 120


def test_a_long_wait_for_a_person_holds_no_worker_and_a_rejection_reaches_the_agent(project, monkeypatch):
    monkeypatch.setattr(monitor, "HOLD", 0)
    cancel = {"call": "cancel_order", "args": {"order_id": "o1"}}
    planned(project, project.scenario(script=[REFUND, cancel, DONE], wait_for_approval="1h"), trials=2)

    async def scenario():
        work = asyncio.create_task(running.run_evaluation(project.store, "e"))
        await eventually(lambda: len(approvals.waiting(project.store)) == 2)
        await asyncio.sleep(1.2)
        await running.decide(project.store, "e/1", approved=True, by="lead", reason=None)
        await running.decide(project.store, "e/2", approved=False, by="lead", reason="too late")
        await work

    asyncio.run(scenario())
    runs = Evaluation(project.store, "e").runs()
    assert [[call.status for call in run.calls] for run in runs] == [
        ["committed", "committed"],
        ["committed", "approval_denied"],
    ]
    assert project.store.run(RunId("e", 1)).epoch > 1


@pytest.mark.slow
def test_a_run_that_the_harness_cannot_make_becomes_an_error_after_bounded_retries(project, monkeypatch):
    planned(project, project.scenario(script=[REFUND, DONE]))
    tries = []

    async def broken(run):
        tries.append(run)
        raise OSError("the disk is full")

    monkeypatch.setattr(RunExecution, "play", broken)
    monkeypatch.setattr(policies, "RUN_ATTEMPTS", 2)
    asyncio.run(running.run_evaluation(project.store, "e"))
    [run] = Evaluation(project.store, "e").runs()
    assert (len(tries), run.verdict, codes(run)) == (2, "error", {"harness_error"})
    assert "the disk is full" in run.findings[0].message
