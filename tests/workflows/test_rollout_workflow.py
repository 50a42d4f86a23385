"""A rollout as Temporal's own tools see and steer it, and what happens when its workflow or Temporal is lost."""

import asyncio
import time

import pytest
from temporalio.client import WorkflowUpdateFailedError

from kit.model import Server
from kit.otlp import RULES, TRACED, agent_trace, export
from kit.project import DONE, until
from kit.rollouts import VIOLATION, alerts_logged, flag_weight, logged, promote, send, start
from kit.service import QUICK, Served, traffic
from kit.temporal import Workflow, stop_temporal
from seatrial.activities.rollout import stages
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.rollout.intake import take_spans
from seatrial.api.rollout.status import rollout_status
from seatrial.api.temporal import connection, embedded, watchdog, workers

pytestmark = pytest.mark.slow


def begun(served, **policy):
    served.start(**policy)
    rollout = StoredRollout.get(served.project.store, policy.get("id", "r"))
    return rollout, Workflow(rollout.store, rollout.workflow_id)


def with_a_worker(project, steps):
    """Takes the steps while this process runs the rollouts' worker, so that a test can make its code fail."""

    async def run():
        async with connection.connected(project.store) as client, workers.rollout_worker(client, project.store):
            await asyncio.to_thread(steps)

    asyncio.run(run())


def test_temporal_shows_the_stage_weight_reason_and_decisions(served):
    _, workflow = begun(served)

    def timers():
        return [e for e in workflow.fetch_history().events if e.HasField("timer_started_event_attributes")]

    # A workflow with news sets no timer, so the traffic comes only afterwards.
    until(lambda: any(b"canary at 25%" in event.user_metadata.summary.data for event in timers()))
    served.send(traffic(25))
    status = until(lambda: (step := workflow.query("status"))["weight"] == 50 and step)
    assert (status["state"], status["stage"]) == ("canary", "50%")
    assert "advanced at 50% by seatrial: 25% showed no worse" in status["decisions"][-1]
    assert workflow.memo().items() >= {"state": "canary", "stage": "50%", "weight": 50}.items()
    details = workflow.details()
    assert ("canary at 50%" in details, status["decisions"][-1] in details) == (True, True)
    assert asyncio.run(workflow.describe().static_summary()) == "`r: v2 against v1`"


def test_updates_steer_it_and_say_why_they_are_refused(project, served):
    rollout, workflow = begun(served)

    def refusal(*update):
        with pytest.raises(WorkflowUpdateFailedError) as refused:
            workflow.execute_update(*update)
        return str(refused.value.cause)

    paused = workflow.execute_update("pause", {"by": "lead", "reason": "a freeze"})
    assert (paused["state"], "a freeze" in paused["reason"]) == ("paused", True)
    assert workflow.execute_update("resume")["state"] == "canary"
    assert "takes a name and a reason" in refusal("promote")
    promotion = {"by": "lead", "reason": "thin traffic", "from_weight": 25}
    assert workflow.execute_update("promote", promotion)["weight"] == flag_weight(project) == 50
    assert "it is at 50% now, not at 25%" in refusal("promote", promotion)
    refusal("abort", {"reasn": "a slip"})
    assert workflow.execute_update("abort", {"reason": "a doubt"})["state"] == "rolled_back"
    workflow.result()
    assert (flag_weight(project), logged(rollout)[-1]) == (0, ("rolled_back", 0, "aborted: a doubt"))
    assert (workflow.memo()["state"], rollout.fresh().finalized) == ("rolled_back", True)


def test_cancelling_aborts_it_and_the_workflow_waits_for_the_router(served):
    router = {"weight": 0, "up": True}
    with Server(lambda request: (router.update(request.body or {}) or router) if router["up"] else None) as hook:
        rollout, workflow = begun(served, router={"webhook": hook.url})
        router["up"] = False
        workflow.cancel()
        served.reaches(state="rolled_back", weight=25, reason="aborted: its workflow was cancelled")
        assert workflow.state() == "RUNNING"
        router["up"] = True
        until(lambda: workflow.state() == "CANCELED")
    assert (router["weight"], rollout.fresh().finalized) == (0, True)


@pytest.mark.parametrize("loss", ["cancel", "terminate"])
def test_a_violation_takes_the_traffic_before_its_reply_when_the_workflow_is_lost(project, served, loss):
    rollout, workflow = begun(served)
    getattr(workflow, loss)()
    served.send([VIOLATION])
    assert flag_weight(project) == 0
    until(lambda: rollout.fresh().finalized)


def test_a_terminated_workflow_is_started_again_with_an_alert_and_goes_on(served):
    rollout, workflow = begun(served)
    workflow.terminate()
    served.send(traffic(25))
    served.reaches(weight=50)
    assert until(lambda: alerts_logged(rollout)) == ["its workflow was lost, and has been started again"]


def test_without_temporal_health_says_so_violations_count_and_the_rest_alert_and_then_roll_back(project, served):
    project.write("rules.yaml", RULES)
    notices, ofrep = [], {"router": {"ofrep": {"flag": "idle"}}}
    with Server(lambda request: notices.append(request.body) or {}) as hook:
        served.start()
        served.start(id="traced", candidate="v3", router={"flagd": {"file": "traced.json", "flag": "agent"}}, **TRACED)
        served.start(id="idle", candidate="v4", unweighed_timeout="20s", notify=hook.url, **ofrep)
        until(lambda: served.get("/healthz").json() == {"status": "ok"})
        stop_temporal(project)
        until(lambda: served.get("/healthz").json()["status"] == "degraded")
        until(lambda: any("Temporal does not answer" in alert for alert in served.status()["alerts"]))
        served.send([VIOLATION])
        assert flag_weight(project) == 0
        served.post("/v1/traces", json=export(agent_trace("wipe"), "v3"))
        until(lambda: flag_weight(project, "traced.json") == 0)
        assert "was not evaluated for 20s" in served.reaches("idle", state="rolled_back", weight=0)["reason"]
        until(lambda: notices[-1]["what"] == "rolled_back")
    assert any(notice["what"] == "alert" and "not being evaluated" in notice["reason"] for notice in notices)


def test_a_rollback_is_retried_at_a_failing_router_while_no_workflow_can_do_it(project):
    router = {"weight": 0, "up": True}

    async def watch():
        async with connection.connected(project.store) as client, watchdog.Watchdog(client, project.store).running():
            await asyncio.to_thread(until, lambda: rollout.fresh().settled)

    with Server(lambda request: (router.update(request.body or {}) or router) if router["up"] else None) as hook:
        rollout = start(project, router={"webhook": hook.url})
        router["up"] = False
        send(rollout, [VIOLATION])
        router["up"] = True
        asyncio.run(watch())
    assert router["weight"] == 0


def test_a_look_that_keeps_failing_alerts_and_then_rolls_back(project, monkeypatch):
    def read(*_):
        raise ValueError("a row that cannot be read")

    monkeypatch.setattr(stages.EvidenceReader, "read", read)
    rollout = start(project, unweighed_timeout="15s")
    with_a_worker(project, lambda: until(lambda: rollout.fresh().finalized))
    assert any("not being evaluated" in alert for alert in alerts_logged(rollout))
    assert (flag_weight(project), "a row that cannot be read" in rollout.fresh().state.reason) == (0, True)


def test_a_webhook_and_a_guard_that_hang_up_do_not_stop_the_evaluating(served):
    healthy = {"status": "success", "data": {"resultType": "scalar", "result": [0, "0"]}}
    with Server(lambda request: healthy if "query=v1" in request.path else None) as broken:
        guard = {"name": "g", "prometheus": broken.url, "query": "$version", "at_most": 1, "every": "1s"}
        served.start(guards=[guard], notify=broken.url)
        served.reaches(alerts=["g: no data"])
        served.send(traffic(25, candidate_fails=9))
        served.reaches(state="rolled_back", weight=0)


def test_the_last_traces_are_judged_before_the_workflow_ends(project):
    project.write("rules.yaml", RULES)
    rollout = start(project, stages=[100], **TRACED)
    take_spans(project.store, export(agent_trace("wipe")))
    promote(rollout)
    with_a_worker(project, lambda: until(lambda: rollout.fresh().finalized))
    assert ["after the promotion" in alert for alert in rollout_status(rollout.fresh()).alerts] == [True]


def test_a_worker_that_cannot_drive_the_router_admits_nobody_though_the_caller_can(project):
    posted = []
    with Server(lambda request: posted.append(request.body) or {"weight": 0}) as router:
        served = Served(project)
        file = project.write("rollout.yaml", QUICK | {"router": {"webhook": "${ROUTER}"}})
        said = project.cli("rollout", "start", file, "--detach", code=2, ROUTER=router.url)
    assert "the worker cannot drive the router" in " ".join(said.split())
    assert (served.status()["state"], any(posted)) == ("halted", False)


def test_signals_are_few_however_many_outcomes_come_and_an_idle_rollout_only_sleeps(served):
    _, workflow = begun(served, cooldown="1h")
    began, before = time.monotonic(), workflow.events()["workflow_execution_signaled"]
    for _ in range(400):
        served.send(traffic(25, 4))
    until(lambda: served.status()["evidence"]["candidate"] == [0, 400])
    signals = workflow.events()["workflow_execution_signaled"] - before
    assert signals <= 3 + (time.monotonic() - began) / watchdog.SHORTEST_GAP
    until(lambda: not workflow.describe().raw_description.pending_activities)
    step = workflow.query("status")
    assert step["due"] == []
    assert 2 * 86_400 / step["next_look"] < 10_000  # a timer and an activity for each look


def test_it_goes_on_through_continue_as_new_and_can_still_be_cancelled(project, monkeypatch):
    monkeypatch.setattr(embedded, "SETTINGS", (*embedded.SETTINGS, "limit.historyCount.suggestContinueAsNew=20"))
    rollout = start(project)
    workflow = Workflow(project.store, rollout.workflow_id)

    def steps():
        for weight, then in ((25, 50), (50, 100)):
            send(rollout, traffic(weight))
            until(lambda then=then: rollout.fresh().state.routed == then)
        first = workflow.fetch_history().events[0]
        assert first.workflow_execution_started_event_attributes.continued_execution_run_id
        workflow.cancel()
        until(lambda: rollout.fresh().finalized)

    with_a_worker(project, steps)
    assert (flag_weight(project), rollout.fresh().state.reason) == (0, "aborted: its workflow was cancelled")


def test_an_evaluation_answers_the_same_query_and_is_cancelled_with_its_workflow(project, served):
    cancel = {"call": "cancel_order", "args": {"order_id": "o1"}}
    project.cli("run", project.scenario(script=[cancel, DONE], wait_for_approval="1h"), "--id", "e", "--detach")
    until(lambda: served.get("/v1/approvals").json()["approvals"])
    workflow = Workflow(project.store, project.store.evaluation("e").workflow_id)
    assert list(workflow.query("status").values()) == ["e", 0, [1]]
    assert workflow.details() == "`e: 0 runs are done and 1 are open`"
    workflow.cancel()
    until(lambda: workflow.state() == "CANCELED")
    assert served.get("/v1/evaluations/e").json()["state"] == "cancelled"
    until(lambda: Workflow(project.store, f"{workflow.name}/1").state() != "RUNNING")
    assert served.get("/v1/approvals").json()["approvals"] == []
