"""A rollout's status says how it stands, what a person must do and what it left behind."""

import time
from dataclasses import replace

import pytest

from kit.otlp import RULES, TRACED, agent_trace, export, judge_after
from kit.rollouts import VIOLATION, after, lift, look, promote, send, set_flag_weight, start, steer
from kit.service import traffic
from kit.teams import client
from seatrial.api.rollout import steering
from seatrial.api.rollout.left_behind import ticked_outcomes
from seatrial.api.rollout.standing import if_unreachable
from seatrial.api.rollout.status import rollout_status
from seatrial.common.errors import Conflict

REFUND, MAIL = {"tool": "refund", "detail": "order 7"}, {"tool": "mail"}


def status_of(rollout, **options):
    return rollout_status(rollout.fresh(), **options)


def with_effects(name, *effects, **fields):
    return {"id": name, "arm": "candidate", "success": True, "effects": effects, **fields}


def test_an_abort_behind_a_broken_router_says_that_it_has_not_taken_effect_and_where_to_act(project):
    rollout, flags = start(project), project.path / "flags.json"
    sound = flags.read_text()
    flags.write_text("{")
    status = status_of(steer(rollout, "abort"), whole=False)
    assert (status.headline, status.tone, status.weight) == ("rollback failing", "bad", 25)
    assert f"by hand in the flag agent in {flags.resolve()}" in status.needs_a_person
    shown = project.cli("rollout", "status", "r")
    assert (shown.startswith("rollback failing:"), status.needs_a_person in shown) == (True, True)
    flags.write_text(sound)
    status = status_of(steer(rollout, "abort"))
    assert (status.headline, status.weight, status.needs_a_person) == ("rolled back", 0, None)


def test_a_violation_after_a_promotion_is_not_green_and_lists_only_its_own_effects(project):
    rollout = promote(start(project, stages=[100]))
    assert (status_of(rollout).headline, status_of(rollout).tone) == ("promoted", "good")
    earlier_turn = with_effects("earlier", MAIL, conversation="chat-9", tenant="acme")
    unsafe = VIOLATION | {"effects": [REFUND], "conversation": "chat-9", "task": "returns"}
    send(rollout, [with_effects("ordinary", REFUND), earlier_turn, unsafe])

    status = status_of(rollout)
    assert (status.headline, status.tone) == ("violation after promotion", "bad")
    assert "v2 is banned, and was left with the traffic" in status.needs_a_person
    assert [each.outcome for each in status.left_behind] == ["earlier", "unsafe"]
    assert list(status.violation.names.values()) == ["unsafe", "chat-9", "acme", "returns"]
    assert [turn.result for turn in status.violation.turns] == ["succeeded", "violation"]
    assert [steering.settle(project.store, "r", (), "operator") for _ in range(2)] == [2, 0]
    lift(project)
    assert (status_of(rollout).tone, status_of(rollout).needs_a_person) == ("doubt", None)


@pytest.mark.parametrize(("attributes", "conversation"), [({}, None), ({"session.id": "chat-9"}, "chat-9")])
def test_a_violation_in_a_trace_names_its_conversation_only_if_the_trace_does(project, attributes, conversation):
    project.write("rules.yaml", RULES)
    rollout = start(project, **TRACED)
    client(project).post("/v1/traces", json=export(agent_trace("wipe", attributes=attributes), "v2"))
    judge_after(rollout)
    assert status_of(rollout).violation.conversation == conversation


def test_an_open_rollout_says_its_alert_and_what_happens_without_the_service(project):
    rollout = start(project)
    assert (status_of(rollout).tone, status_of(rollout).needs_a_person) == ("active", None)
    send(rollout, [traffic(100, 1)[0] | {"version": "v0"}])
    status = status_of(rollout, whole=False)
    assert (status.tone, status.alerts[0] in status.needs_a_person) == ("doubt", True)
    assert "v2 keeps its 25% of the traffic" in if_unreachable(rollout)
    assert if_unreachable(steer(rollout, "abort")) is None


@pytest.mark.slow
def test_all_that_was_left_behind_is_reachable_and_can_be_settled_by_kind(project, monkeypatch):
    rollout = start(project, settle_within="1h")
    left = [with_effects(f"both-{n}", REFUND, MAIL, MAIL) for n in range(70)]
    send(rollout, [*left, *(with_effects(f"mail-{n}", MAIL) for n in range(52)), VIOLATION])
    first = status_of(rollout)
    second = client(project).get("/v1/rollouts/r", params={"page": 2}).json()
    assert (len(first.left_behind), len(second["left_behind"]), first.left_behind_in_all) == (201, 61, 262)
    assert "For the other 252" in project.cli("rollout", "status", "r")
    assert "mail-51" in project.cli("rollout", "status", "r", "--page", 2)

    everything, _, mail = first.left_behind_together
    assert (everything.outcomes, mail.kind, mail.outcomes) == (122, "committed: mail", 52)
    assert steering.settle(project.store, "r", ticked_outcomes(rollout.fresh(), [mail.key]), "operator") == 52
    with pytest.raises(Conflict, match="Nothing was done"):
        ticked_outcomes(rollout.fresh(), [everything.key])

    later = time.time() + 3601
    assert status_of(rollout).left_behind_overdue == 0
    monkeypatch.setattr(time, "time", lambda: later)
    assert status_of(rollout).left_behind_overdue == 210


def pass_the_stage(project, rollout):
    rollout.fresh().change(lambda now: replace(now.state, cleared=True))


def lower_the_weight(project, rollout):
    set_flag_weight(project, 5)
    look(rollout)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (pass_the_stage, "its stage has passed"),
        (lower_the_weight, "its weight was lowered in the router"),
        (lambda _, rollout: promote(rollout), "operator advanced it"),
        (lambda _, rollout: steer(rollout, "pause"), "operator paused it"),
        (lambda project, rollout: (steer(rollout, "abort"), start(project, replace=True)), "operator replaced it"),
    ],
)
def test_a_refusal_names_what_has_really_changed(project, change, reason):
    rollout = start(project)
    change(project, rollout)
    with pytest.raises(Conflict, match=f"so it was not resumed: {reason}"):
        steering.steer(project.store, "r", "resume", "lead", None, seen=rollout.state.position)


def test_the_groups_in_which_the_candidate_does_worst_come_first(project):
    sent = [each | {"tenant": f"tenant-{n}"} for n in range(12) for each in traffic(25, 8)]
    sent += [each | {"tenant": "acme"} for each in traffic(25, 8, candidate_fails=1)]
    evidence = after(start(project), sent).state.evidence
    assert (evidence.groups[0].name, evidence.groups[0].candidate) == ("acme", (1, 2))
    assert (len(evidence.groups), evidence.groups_in_all) == (10, 13)
