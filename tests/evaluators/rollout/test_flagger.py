"""The answer to each of Flagger's hooks, wherever the rollout stands."""

from dataclasses import replace

import pytest

from kit.decisions import NOW, policy, state_at
from seatrial.evaluators.rollout.flagger import answer
from seatrial.evaluators.rollout.state import NOT_STARTED

FLAGGER = {"router": {"external": "flagger"}}
INCREASE = "confirm-traffic-increase"
STATES = {
    "admitting": state_at(NOT_STARTED),
    "admitted": state_at(NOT_STARTED, cleared=True),
    "gathering": state_at(0, granted=0, revision="a"),
    "cleared": state_at(0, granted=0, revision="a", cleared=True),
    "paused": state_at(0, granted=0, revision="a", cleared=True, paused=True),
    "ahead of Flagger": state_at(1, granted=0, revision="a"),
    "at full traffic": state_at(3, granted=3, revision="a"),
    "promoted": state_at(3, granted=3, revision="a", ending="promoted"),
    "rolled back": state_at(1, granted=0, revision="a", ending="rolled_back", faulted=True),
}
YES = {
    "confirm-rollout": set(STATES) - {"admitting", "rolled back"},
    INCREASE: {"admitted", "cleared", "ahead of Flagger", "promoted"},
    "confirm-promotion": {"promoted"},
    "rollback": {"rolled back"},
    "post-rollout": set(STATES),
}


def ask(state, hook, revision="a", phase="Progressing", **rules):
    return answer(policy(**FLAGGER, **rules), state, hook, revision, phase, NOW)


@pytest.mark.parametrize("hook", YES)
def test_each_hook_gets_a_yes_only_where_it_should(hook):
    assert {name for name, state in STATES.items() if ask(state, hook)[1]} == YES[hook]


@pytest.mark.parametrize("hook", YES)
def test_only_a_yes_to_more_traffic_moves_the_rollout(hook):
    moved = {name for name, state in STATES.items() if ask(state, hook)[0] != state}
    assert moved == (YES[hook] - {"promoted"} if hook == INCREASE else set())


@pytest.mark.parametrize(("name", "stage"), [("admitted", 0), ("cleared", 1), ("ahead of Flagger", 1)])
def test_a_yes_begins_the_stage_that_flagger_goes_to(name, stage):
    new, _ = ask(STATES[name], INCREASE)
    assert (new.stage, new.granted, new.revision, new.since, "Flagger" in new.reason) == (stage, stage, "a", None, True)


@pytest.mark.parametrize(("first", "yes"), [("shadow", False), (1, True)])
def test_flagger_is_behind_only_a_stage_that_takes_traffic(first, yes):
    assert ask(state_at(0), INCREASE, stages=[first, 5])[1] == yes


@pytest.mark.parametrize("hook", YES)
def test_another_revision_ends_the_rollout_and_is_told_only_to_roll_back(hook):
    new, yes = ask(STATES["cleared"], hook, revision="b")
    assert (new.ending, new.ended, new.faulted, yes) == ("rolled_back", NOW, False, hook == "rollback")
    assert "revision" in new.reason
    assert ask(STATES["promoted"], hook, revision="b") == (STATES["promoted"], hook == "rollback")


def test_flaggers_own_failure_ends_an_open_rollout_only():
    new, _ = ask(STATES["gathering"], "post-rollout", phase="Failed")
    assert (new.ending, new.ended, new.faulted, "Flagger" in new.reason) == ("rolled_back", NOW, False, True)
    assert ask(STATES["rolled back"], "post-rollout", phase="Failed")[0] == STATES["rolled back"]


@pytest.mark.parametrize(("stage", "may_go_on"), [(2, True), (3, False)])
def test_a_cleared_stage_leads_to_the_next_unless_it_is_the_last(stage, may_go_on):
    new, yes = ask(state_at(stage, granted=stage, revision="a", cleared=True), INCREASE)
    assert (new.stage, yes) == (3, may_go_on)


@pytest.mark.parametrize("name", STATES)
def test_a_new_analysis_may_begin_only_in_an_admitted_and_open_rollout(name):
    new, yes = ask(STATES[name], "confirm-rollout", revision="the one before", phase="Succeeded")
    assert yes == (name not in ("admitting", "promoted", "rolled back"))
    assert new == replace(STATES[name], confirmed=yes)
