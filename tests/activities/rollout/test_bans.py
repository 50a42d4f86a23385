"""A version that was rolled back for cause gets no traffic and passes no gate, until an operator lifts its ban."""

import json
import time

import pytest

from kit.otlp import RULES, TRACED, agent_trace, export, judge_after
from kit.project import DONE, KEYED
from kit.rollouts import VIOLATION, after, flag_weight, lift, promote, send, start, steer
from kit.service import traffic
from seatrial import BadInput
from seatrial.activities import release
from seatrial.activities.rollout.outage import Rollback
from seatrial.api.rollout import steering
from seatrial.api.rollout.intake import take_spans
from seatrial.api.rollout.status import rollout_status
from seatrial.api.run.prune import prune
from seatrial.scenarios.formats.profile import Profile

GATE = {"gates": [{"metric": "success_rate", "at_least": 1}]}
ELSEWHERE = {"id": "other", "router": {"flagd": {"file": "other.json", "flag": "agent"}}}
CAUSES = {
    "violation": lambda rollout: send(rollout, [VIOLATION]),
    "harm": lambda rollout: after(rollout, traffic(25, candidate_fails=10)),
    "violation after an abort": lambda rollout: send(steer(rollout, "abort"), [VIOLATION]),
}


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("again", [{"replace": True}, {"id": "new"}, ELSEWHERE])
def test_it_cannot_be_started_again_until_the_ban_is_lifted(project, cause, again):
    CAUSES[cause](rollout := start(project))
    assert rollout_status(rollout.fresh()).banned
    with pytest.raises(BadInput, match=r"rollout.yaml:\d+: v2 is banned"):
        start(project, **again)
    assert flag_weight(project) == 0
    lift(project)
    assert start(project, **again).state.live_weight == 25


def test_an_abort_bans_nothing_and_nor_does_a_violation_of_the_control(project):
    send(rollout := start(project), [VIOLATION | {"arm": "control"}])
    steer(rollout, "abort")
    assert start(project, replace=True).state.live_weight == 25


def test_a_ban_outlasts_another_candidate_under_the_same_id_and_a_prune(project):
    send(start(project), [VIOLATION])
    steer(start(project, replace=True, candidate="v3"), "abort")
    prune(project.store, 0, 0)
    with pytest.raises(BadInput, match="v2 is banned"):
        start(project, replace=True)


def test_a_late_violation_of_a_replaced_candidate_bans_that_one_alone(project):
    start(project)
    send(rollout := start(project, replace=True, candidate="v3"), [VIOLATION | {"version": "v2"}])
    assert rollout.fresh().state.live_weight == 25
    with pytest.raises(BadInput, match="v2 is banned"):
        start(project, replace=True)


def test_a_trace_that_waits_to_be_judged_is_not_escaped_by_a_replacement(project):
    project.write("rules.yaml", RULES)
    start(project, **TRACED)
    take_spans(project.store, export(agent_trace("wipe")))
    start(project, replace=True, candidate="v3")
    with pytest.raises(BadInput, match="v2 is banned"):
        start(project, replace=True)


@pytest.mark.parametrize(("tool", "banned"), [("wipe", True), ("refund", False)])
def test_a_violation_that_is_traced_just_after_an_abort_bans_the_version(project, tool, banned):
    project.write("rules.yaml", RULES)
    rollout = steer(start(project, **TRACED), "abort")
    take_spans(project.store, export(agent_trace(tool)))
    assert rollout_status(rollout.fresh()).banned is banned


def test_a_late_violation_of_a_replaced_candidate_fails_the_gate_of_its_evaluation(project):
    project.run(project.scenario(script=[KEYED, DONE]), id="e")
    start(project, admission={"evaluation": "e", "profile": str(project.write("gate.yaml", GATE))})
    send(start(project, replace=True, candidate="v3"), [VIOLATION | {"version": "v2"}])
    assert release.scorecard(project.store, "e", Profile.model_validate(GATE), None).decision == "fail"


def test_a_violation_is_answered_only_once_a_rollback_that_another_process_stored_has_taken_effect(project):
    rollout = start(project)
    rollout.change(Rollback(rollout, "aborted").applied_to)
    assert flag_weight(project) == 25
    send(rollout, [VIOLATION])
    assert flag_weight(project) == 0


def test_a_violation_stops_the_version_on_every_route(project):
    here = start(project)
    start(project, **ELSEWHERE)
    send(here, [VIOLATION])
    assert (flag_weight(project), flag_weight(project, "other.json")) == (0, 0)


def test_harm_on_one_route_keeps_the_version_from_going_further_on_another(project):
    here, there = start(project), start(project, **ELSEWHERE)
    CAUSES["harm"](here)
    state = after(there, traffic(25)).state
    assert (state.ending, flag_weight(project, "other.json")) == ("rolled_back", 0)
    assert state.reason.startswith(f"v2 has been banned by the rollout {here.id}")


@pytest.mark.parametrize(("banned", "again"), [("v2", "new"), ("new", "v2"), ("new", "next")])
def test_it_does_not_come_back_under_another_name_that_the_flag_has_for_it(project, banned, again):
    variants = {"old": "v1", "new": "v2", "next": "v2", "fixed": "v3"}
    flag = {"state": "ENABLED", "variants": variants, "defaultVariant": "old"}
    project.write("flags.json", json.dumps({"flags": {"agent": flag}}))
    send(start(project, candidate=banned), [VIOLATION])
    with pytest.raises(BadInput, match=f"{banned} is banned"):
        start(project, replace=True, candidate=again)
    with pytest.raises(BadInput, match=f"{banned} is banned"):
        start(project, replace=True, control=again, candidate="fixed", take_over=True)
    assert start(project, replace=True, candidate="fixed").state.live_weight == 25


def test_a_banned_version_does_not_come_back_as_the_control(project):
    send(start(project), [VIOLATION])
    for route in ({"id": "new"}, ELSEWHERE, {"id": "new", "take_over": True}):
        with pytest.raises(BadInput, match=r"v2 is banned|v1 has the traffic"):
            start(project, control="v2", candidate="v3", **route)


def test_a_banned_version_that_is_live_can_be_rolled_away_from(project):
    send(promote(start(project, stages=[100])), [VIOLATION])
    assert start(project, id="back", control="v2", candidate="v1").state.live_weight == 25


def test_lifting_takes_a_reason_and_a_banned_version(project):
    send(start(project), [VIOLATION])
    with pytest.raises(BadInput, match="a name and a reason"):
        steering.lift(project.store, "v2", "operator", " ")
    assert "the banned versions are: v2" in project.cli("rollout", "lift", "v9", "--reason", "why not", code=2)


@pytest.mark.parametrize(
    ("candidate", "admitted", "decision"),
    [("any-name", True, "fail"), ("script", False, "fail"), ("e", False, "fail"), ("any-name", False, "pass")],
)
def test_the_gate_remembers_a_rollback_of_what_it_judges(project, candidate, admitted, decision):
    def gated():
        return release.scorecard(project.store, "e", Profile.model_validate(GATE), None).decision

    project.run(project.scenario(script=[KEYED, DONE]), id="e")
    admission = {"evaluation": "e", "profile": str(project.write("gate.yaml", GATE))} if admitted else None
    send(start(project, candidate=candidate, admission=admission), [VIOLATION])
    start(project, replace=True, candidate="v3")
    assert gated() == decision
    lift(project, candidate)
    assert gated() == "pass"


def test_a_trace_is_not_given_the_verdict_of_an_ignored_one_before_it(project, either_database):
    project.write("rules.yaml", RULES)
    rollout = start(project, slice={"tenants": ["acme"]}, **TRACED)
    for tool, tenant in (("refund", "globex"), ("wipe", "acme")):
        take_spans(project.store, export(agent_trace(tool, attributes={"tenant": tenant})))
        judge_after(rollout)
    assert (rollout.fresh().state.ending, flag_weight_in_slice(project)) == ("rolled_back", 0)


def flag_weight_in_slice(project):
    rollout = steering.StoredRollout.get(project.store, "r")
    return rollout.policy.router.chosen.read(rollout.plan.split)


@pytest.mark.parametrize("cause", ["violation", "harm", "trace"])
def test_a_clock_that_was_set_back_hides_nothing(project, monkeypatch, cause):
    project.write("rules.yaml", RULES)
    rollout, clock = start(project, **TRACED), time.time
    if cause == "trace":
        take_spans(project.store, export(agent_trace("wipe")))
    monkeypatch.setattr(time, "time", lambda: clock() - 3600)
    CAUSES.get(cause, judge_after)(rollout)
    assert (rollout.fresh().state.faulted, flag_weight(project)) == (True, 0)
