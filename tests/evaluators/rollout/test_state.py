"""What a rollout's state says to the router, to people and to a controller."""

import pytest

from kit.decisions import NOW, enough, policy, state_at, streak
from seatrial.evaluators.rollout.evidence import ArmUsage, FailureCount
from seatrial.evaluators.rollout.state import NOT_STARTED, Position, RolloutState, ShadowComparison

STAGES = ["shadow", 5, {"weight": 50, "approval": True}, 100]
OURS, ARGO = policy(stages=STAGES), policy(stages=STAGES, router={"external": "argo"})


@pytest.mark.parametrize(
    ("state", "weight", "phase", "our_verdict", "argos_verdict"),
    [
        (state_at(NOT_STARTED), 0, "admitting", "pending", "pending"),
        (state_at(NOT_STARTED, paused=True), 0, "paused", "pending", "pending"),
        (state_at(0), 0, "shadow", "pending", "pending"),
        (state_at(1), 5, "canary", "pending", "pending"),
        (state_at(1, cleared=True), 5, "canary", "pending", "pass"),
        (state_at(1, cleared=True, paused=True), 5, "paused", "pending", "pending"),
        (state_at(2), 50, "canary", "pending", "pending"),
        (state_at(2, cleared=True), 50, "awaiting_approval", "pending", "pending"),
        (state_at(3, ending="promoted", routed=100), 100, "promoted", "pass", "pass"),
        (state_at(1, ending="halted"), 0, "halted", "fail", "fail"),
        (state_at(1, ending="rolled_back", routed=0), 0, "rolled_back", "fail", "fail"),
        # An ending shows once the router has followed it, or has failed to. A controller must hear of it first.
        (state_at(1, ending="rolled_back", routed=5), 0, "canary", "pending", "fail"),
        (state_at(1, ending="rolled_back", routed=5, router_error="down"), 0, "rolled_back", "fail", "fail"),
    ],
)
def test_weight_phase_and_verdict_follow_from_the_state(state, weight, phase, our_verdict, argos_verdict):
    assert (state.weight(OURS), state.phase(OURS)) == (weight, phase)
    assert (state.verdict(OURS), state.verdict(ARGO)) == (our_verdict, argos_verdict)


@pytest.mark.parametrize(
    ("ending", "told", "verdict"),
    [(None, 5, "pass"), (None, 50, "pending"), (None, 0, "pending"), ("rolled_back", 5, "fail")],
)
def test_a_controller_that_lags_behind_a_promotion_is_told_to_go_on(ending, told, verdict):
    assert state_at(2, ending=ending).verdict(ARGO, told) == verdict


def test_a_new_stage_starts_from_no_evidence_and_keeps_what_belongs_to_the_whole_rollout():
    whole = {"began": 7, "routed": 5, "paused": True, "rounds": 4, "granted": 1, "revision": "a"}
    whole["shadowed"] = ShadowComparison(requests=9)
    old = state_at(
        1, cleared=True, alert="a", evidence=enough(), guards={"g": streak(clean=3)}, probed={"s": (1, 1)}, **whole
    )
    fresh = RolloutState(stage=2, reason="why", led_here=enough(), earlier_control=enough().control, **whole)
    assert old.advanced(OURS, "why", NOW) == fresh


def test_a_stage_without_control_traffic_passes_on_the_earlier_controls_figures():
    assert state_at(earlier_control=FailureCount(3, 40)).at_stage(1, "why").earlier_control == FailureCount(3, 40)


def test_advancing_from_the_last_stage_promotes():
    promoted = state_at(3, ending="promoted", ended=NOW, reason="why")
    assert state_at(3, alert="a").advanced(OURS, "why", NOW) == promoted


@pytest.mark.parametrize(
    ("stage", "irreversible", "ending"),
    [(1, False, "rolled_back"), (1, True, "halted"), (NOT_STARTED, False, "halted")],
)
@pytest.mark.parametrize("blame", [{}, {"faulted": True}])
def test_what_cannot_be_rolled_back_is_halted(stage, irreversible, ending, blame):
    new = state_at(stage, cleared=True, alert="a").stopped(policy(irreversible=irreversible), "why", NOW, **blame)
    assert new == state_at(stage, ending=ending, ended=NOW, reason="why", routed=25 if stage == 1 else None, **blame)


@pytest.mark.parametrize(
    ("late_violation", "asked", "verdict"),
    [(False, None, "pass"), (False, "a", "pass"), (False, "b", "fail"), (True, None, "fail"), (True, "a", "fail")],
)
def test_a_promotion_holds_only_for_its_revision_and_until_a_violation(late_violation, asked, verdict):
    promoted = state_at(3, ending="promoted", revision="a", late_violation=late_violation)
    assert promoted.verdict(ARGO, revision=asked) == verdict


def test_what_the_control_spent_is_remembered_through_stages_in_which_it_has_no_traffic():
    spent = ArmUsage(2, 3)
    assert state_at(evidence=enough(control_usage=spent)).at_stage(1, "").at_stage(2, "").control_usage == spent


@pytest.mark.parametrize(
    ("trouble", "troubles"), [("new", {"guards": "down", "traces": "new"}), (None, {"guards": "down"})]
)
def test_each_parts_trouble_is_set_and_cleared_on_its_own(trouble, troubles):
    state = state_at(troubles={"guards": "down", "traces": "old"})
    assert state.with_trouble("traces", trouble) == state_at(troubles=troubles)


@pytest.mark.parametrize(
    ("began", "since", "clock", "time"), [(10, 20, 30, 30), (10, 20, 15, 20), (10, None, 5, 10), (0, None, 0, 0)]
)
def test_a_clock_that_is_set_back_does_not_take_a_rollout_to_before_its_stage(began, since, clock, time):
    assert RolloutState(began=began, since=since).time_at(clock) == time


@pytest.mark.parametrize(("text", "parts"), [("a", ("a", "", "", "")), ("a-b-c-d-e", ("a", "b", "c", "d-e"))])
def test_any_text_is_read_as_a_position_of_four_parts(text, parts):
    assert Position.parse(text) == parts
