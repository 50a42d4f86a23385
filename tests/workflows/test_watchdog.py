"""What an idle worker costs the store, how soon it acts all the same, and how a rollout gets over a killed worker."""

import asyncio
import time
from datetime import timedelta

import pytest
from sqlalchemy import event

from kit.model import Server
from kit.otlp import RULES, TRACED, agent_trace, export
from kit.project import until
from kit.rollouts import alerts_logged, flag_weight, send, start, steer
from kit.routes import Route
from kit.service import QUICK, traffic
from kit.temporal import Workflow, stop_temporal
from seatrial.activities.rollout.messages import Chore
from seatrial.activities.rollout.safety import EVALUATING
from seatrial.activities.rollout.steps import step_of
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.rollout.intake import take_spans
from seatrial.api.temporal import connection, watchdog, workers
from seatrial.evidence.store.rollout import news
from seatrial.workflows.history import LONG_HISTORY
from seatrial.workflows.policies import LIVENESS_TIMEOUT


def beside_a_watchdog(store, steps):
    async def run():
        async with connection.connected(store) as client, watchdog.Watchdog(client, store).running():
            await asyncio.to_thread(steps)

    asyncio.run(run())


def test_the_workflow_is_not_given_the_duties_of_the_watchdog(project):
    router = {"weight": 0, "up": True}
    project.write("rules.yaml", RULES)
    with Server(lambda request: (router.update(request.body or {}) or router) if router["up"] else None) as hook:
        rollout = start(project, router={"webhook": hook.url}, notify=hook.url, **TRACED)
        take_spans(project.store, export(agent_trace("refund")))
        time.sleep(1.1)
        assert step_of(rollout.fresh()).due == (Chore.NOTICES,)
        assert step_of(rollout.fresh().troubled(EVALUATING, "it is not being evaluated")).due == ()
        router["up"] = False
        aborted = step_of(steer(rollout, "abort").fresh())
    assert (aborted.ended, Chore.WEIGHT in aborted.due) == (False, False)


@pytest.mark.slow
def test_an_idle_watchdog_reads_the_store_every_few_seconds_and_acts_on_a_trace_at_once(project, versions, monkeypatch):
    Route(project, versions).release("v2", "v1")
    project.write("rules.yaml", RULES)
    start(project, candidate="v3", router={"flagd": {"file": "traced.json", "flag": "agent"}}, **TRACED)
    store, statements = project.store, []

    def statements_in_three_rests():
        statements.clear()
        time.sleep(3 * watchdog.IDLE_REST)
        return len(statements)

    def steps():
        time.sleep(5)
        event.listen(store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
        # On a busy machine it may still be starting its workflows.
        assert any(statements_in_three_rests() <= 4 for _ in range(3)), statements

        # From its next read on it rests for longer than the test waits, so only the trace can wake it.
        monkeypatch.setattr(watchdog, "IDLE_REST", 600)
        seen = len(statements)
        news.tell(store)
        until(lambda: len(statements) > seen)
        stop_temporal(project)
        take_spans(store, export(agent_trace("wipe"), "v3"))
        until(lambda: flag_weight(project, "traced.json") == 0, 20)

    beside_a_watchdog(store, steps)


@pytest.mark.slow
def test_a_long_history_goes_on_in_a_new_run_with_the_ordinary_task_timeout(project):
    rollout = start(project)
    store = rollout.store

    async def run():
        async with connection.connected(store) as client:
            handle = await client.start_workflow(
                "Rollout",
                "r",
                id=rollout.workflow_id,
                task_queue=store.rollout_queue,
                task_timeout=timedelta(seconds=3),
            )
            for _ in range(LONG_HISTORY // 20):
                await asyncio.gather(*(handle.signal("wake") for _ in range(20)))
            async with workers.rollout_worker(client, store):
                send(rollout, traffic(25))
                await asyncio.to_thread(until, lambda: flag_weight(project) == 50)
                while (await handle.describe()).run_id == handle.first_execution_run_id:
                    await asyncio.sleep(0.1)
                return (await handle.fetch_history()).events

    events = asyncio.run(asyncio.wait_for(run(), 120))
    started = events[0].workflow_execution_started_event_attributes
    assert (started.workflow_task_timeout.ToTimedelta(), len(events) < 100) == (LIVENESS_TIMEOUT, True)
    assert alerts_logged(rollout) == []


@pytest.mark.slow
def test_a_start_that_is_repeated_after_a_kill_waits_for_no_timeout(project):
    command = ("rollout", "start", project.write("rollout.yaml", QUICK))
    first = project.start(*command)
    [rollout] = until(lambda: [each for each in StoredRollout.all(project.store) if each.state.since])
    workflow = Workflow(project.store, rollout.workflow_id)
    first_run = workflow.describe().run_id
    first.kill()
    first.wait()

    second = project.start(*command)
    send(rollout, traffic(25))
    until(lambda: flag_weight(project) == 50)
    assert workflow.describe().run_id != first_run
    assert (workflow.events()["workflow_task_timed_out"], alerts_logged(rollout)) == (0, [])
    steer(rollout, "abort")
    project.finish(second, 1)


@pytest.mark.slow
def test_a_watchdog_stops_even_if_news_comes_at_that_very_moment(project):
    async def stop_after_news(client, turns):
        async with watchdog.Watchdog(client, project.store).running():
            await asyncio.sleep(2 * watchdog.BUSY_REST)
            news.tell(project.store)
            for _ in range(turns):
                await asyncio.sleep(0)

    async def run():
        async with connection.connected(project.store) as client:
            for turns in range(5):
                _, stuck = await asyncio.wait([asyncio.create_task(stop_after_news(client, turns))], timeout=10)
                assert not stuck

    asyncio.run(run())
