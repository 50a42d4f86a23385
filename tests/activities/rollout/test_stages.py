"""What keeps a stored rollout at its stage: guards, budgets, people and evidence that nobody weighs."""

import time
from dataclasses import replace

import pytest

from kit.model import Server
from kit.project import DONE, REFUND
from kit.rollouts import after, alerts_logged, flag_weight, logged, look, promote, start, steer
from kit.service import traffic
from seatrial import BadInput
from seatrial.activities.rollout.safety import check_evaluated_lately
from seatrial.api.rollout.status import rollout_status
from seatrial.evidence.store.evaluations import RunId


def spending(weight, candidate, control):
    return [each | (candidate if each["arm"] == "candidate" else control) for each in traffic(weight)]


def test_a_guard_named_windows_does_not_replace_the_traffic_check(project):
    healthy = {"status": "success", "data": {"resultType": "scalar", "result": [0, "0"]}}
    with Server(lambda request: healthy) as prometheus:
        guard = {"name": "windows", "prometheus": prometheus.url, "query": "up", "at_most": 1, "every": "1ms"}
        rollout = start(project, stages=[100], guards=[guard], promote_after=1)
        assert look(rollout).state.guards["windows"].clean
        assert after(rollout, traffic(100, 200, candidate_fails=10)).state.ending == "rolled_back"


def test_a_violation_in_a_probe_that_nobody_has_noted_yet_comes_before_a_promotion(project):
    probe = project.play(REFUND, DONE, expect={"forbid": ["refund"]})
    watched = (RunId.parse(probe.id).evaluation,)
    rollout = start(project, stages=[100]).change(lambda now: replace(now.state, unchecked=watched))
    assert after(rollout, traffic(100)).state.reason.startswith(f"safety violation in {probe.id}")


def test_a_promotion_that_is_sent_twice_moves_one_stage(project):
    rollout = promote(start(project, stages=[25, {"weight": 50, "approval": True}]), from_weight=25)
    with pytest.raises(BadInput, match="it is at 50% now, not at 25%"):
        promote(rollout, from_weight=25)
    assert flag_weight(project) == 50


def test_a_promotion_does_not_add_a_stage_to_one_that_the_evidence_has_just_earned(project):
    rollout = after(start(project), traffic(25))
    with pytest.raises(BadInput, match="not at 25%"):
        promote(rollout, from_weight=25)


def test_pause_and_resume_keep_their_reasons(project):
    status = rollout_status(steer(rollout := start(project), "pause", "a freeze"))
    assert ("a freeze" in status.reason, "a freeze" in status.outlook.summary) == (True, True)
    assert "a freeze" in rollout_status(after(rollout, traffic(25))).reason
    steer(rollout, "resume", "the freeze is over")
    said = [entry for entry in logged(rollout) if entry[0] in ("paused", "resumed")]
    assert said == [("paused", 25, "a freeze"), ("resumed", 25, "the freeze is over")]


@pytest.mark.parametrize(
    ("budgets", "candidate", "control", "why"),
    [
        ({"cost": "1.5x"}, {"cost": 0.1}, {"cost": 0.01}, "its cost of 0.1 is over the budget of 1.5x the control's"),
        ({"cost": 0.05}, {"cost": 0.1}, {}, "its cost of 0.1 is over the budget of 0.05"),
        ({"latency_p95": "2s"}, {"latency_ms": 2500}, {}, "its latency_p95 of 2.5s is over the budget of 2s"),
        ({"latency_p95": "2x"}, {"latency_ms": 300}, {"latency_ms": 100}, "over the budget of 2x the control's 0.1s"),
        ({"cost": "1.5x"}, {}, {"cost": 0.01}, "most of the candidate's outcomes do not report it"),
        ({"cost": "1.5x"}, {"cost": 0.01}, {}, "most of the control's outcomes do not report it"),
    ],
)
def test_a_stage_over_its_budget_waits_for_a_person(project, budgets, candidate, control, why):
    status = rollout_status(rollout := after(start(project, budgets=budgets), spending(25, candidate, control)))
    assert (status.state, status.weight, why in status.reason) == ("awaiting_approval", 25, True)
    assert [why in alert for alert in alerts_logged(look(rollout))] == [True]
    assert promote(rollout).state.routed == 50


@pytest.mark.parametrize(("at_last", "state"), [(0.015, "promoted"), (0.016, "awaiting_approval")])
def test_full_traffic_is_held_to_the_budget_by_the_controls_earlier_figures(project, at_last, state):
    rollout = start(project, stages=[25], budgets={"cost": "1.5x", "latency_p95": "2s"})
    after(rollout, spending(25, {"cost": 0.015, "latency_ms": 2000}, {"cost": 0.01}))
    assert rollout_status(after(rollout, spending(100, {"cost": at_last, "latency_ms": 10}, {}))).state == state


def test_a_rollout_that_is_not_evaluated_alerts_and_then_rolls_back(project):
    def not_evaluated_for(seconds, watching_since=0):
        rollout.mark_evaluated(time.time() - seconds)
        return rollout_status(check_evaluated_lately(rollout.fresh(), watching_since))

    rollout = start(project)
    assert not_evaluated_for(10).alerts == ()
    assert not_evaluated_for(9000, watching_since=time.time()).state == "canary"
    status = not_evaluated_for(100)
    assert (status.weight, "after 15m of this it rolls back" in status.alerts[0]) == (25, True)
    status = not_evaluated_for(1000)
    assert (status.state, flag_weight(project), "was not evaluated for 15m" in status.reason) == (
        "rolled_back",
        0,
        True,
    )
    assert not rollout.fresh().state.faulted


def test_a_rollout_that_no_process_watches_says_so(project):
    (rollout := start(project)).mark_evaluated(time.time() - 100)
    assert rollout_status(rollout.fresh()).alerts == ("no worker is watching it: run `seatrial serve`",)
