"""Signals that are reported unevenly, labels that differ by chance, and the control's stragglers at 100%."""

from dataclasses import replace

import pytest

from kit.decisions import DAY, NOW, enough, evidence_of, gate_passes, policy, state_at
from seatrial.evaluators.rollout.decision import UNEQUAL_LABELS, decide
from seatrial.evaluators.rollout.evidence import ArmUsage, FailureCount
from seatrial.evaluators.rollout.tally import RunningEvidence
from seatrial.evidence.outcomes import Conversation


def pairs(candidate, control, count=400):
    """Successful conversations of both arms in turn. Each function gives the signals of its arm's nth."""
    arms = (("control", control), ("candidate", candidate))
    every = [(arm, signals(number)) for number in range(count) for arm, signals in arms]
    return [Conversation(arm, i, i, i, False, False, signals=signals) for i, (arm, signals) in enumerate(every)]


def at_half(sent, **keys):
    rules = policy(stages=[50], **keys)
    return decide(rules, state_at(), evidence_of(rules, sent, NOW, 50), NOW, gate_passes)


def test_a_candidate_that_never_sets_a_built_in_flag_has_never_done_it():
    state = at_half(pairs(lambda n: {}, lambda n: {"wrote": True} if n % 2 else {}))
    assert (state.stage, state.over_budget) == (0, True)
    assert state.reason.endswith("but wrote is 0.0% against the control's 50.0%")


def test_a_flags_share_counts_the_conversations_from_before_it_was_first_set():
    def late(number):
        return {"gave_up": True} if number >= 396 else {}

    state = at_half(pairs(late, late), signals={"gave_up": {"margin": 0.05}})
    assert (state.stage, state.led_here.signals[0].candidate) == (1, 0.01)


def test_a_flag_with_a_margin_in_points_passes_nothing():
    state = at_half(
        pairs(lambda n: {"gave_up": n % 2 == 0}, lambda n: {"gave_up": False}), signals={"gave_up": {"margin": 5}}
    )
    assert (state.stage, state.reason) == (0, "the signal gave_up is a flag, so its margin is a share, such as 0.05")


@pytest.mark.parametrize(("one_in", "stage"), [(2, 0), (20, 1)])
def test_a_declared_number_passes_only_if_the_arms_report_it_about_as_often(one_in, stage):
    sent = pairs(lambda n: {} if n % one_in else {"retries": 1}, lambda n: {} if n % 20 else {"retries": 1}, 3000)
    state = at_half(sent, signals={"retries": {"margin": 1}})
    assert (state.stage, "far more often" in state.reason) == (stage, stage == 0)


def test_a_candidate_that_loops_in_one_conversation_of_ten_waits_for_a_person():
    def usual(number):
        return {"tokens": 1000 + number * 37 % 101}

    state = at_half(pairs(lambda n: usual(n * n) if n % 10 else {"tokens": 50_000}, usual, 200))
    assert (state.over_budget, "but tokens is" in state.reason) == (True, True)


@pytest.mark.parametrize(("cost", "stage"), [(1.2, 1), (2, 0)])
def test_a_budget_is_checked_against_the_cost_that_traces_give(cost, stage):
    state = at_half(pairs(lambda n: {"cost": cost}, lambda n: {"cost": 1}), budgets={"cost": "1.5x"})
    assert (state.stage, "cannot be checked" in state.reason) == (stage, False)


def sampled(candidates_labelled):
    """A 5% stage in which the control has one label in ten."""
    unlabelled = {"candidate_without_label": 1500 - candidates_labelled, "control_without_label": 25_650}
    return enough(candidate=FailureCount(0, candidates_labelled), **unlabelled)


@pytest.mark.parametrize(("labelled", "alert"), [(185, None), (300, UNEQUAL_LABELS)])
def test_labels_that_may_differ_by_chance_hold_a_stage_without_an_alert(labelled, alert):
    state = decide(policy(labels="sampled"), state_at(), sampled(labelled), NOW, gate_passes)
    assert (state.stage, state.reason, state.alert) == (0, UNEQUAL_LABELS, alert)


@pytest.mark.parametrize(("labelled", "ending"), [(185, None), (300, "rolled_back")])
def test_labels_that_may_differ_by_chance_do_not_end_a_long_wait_for_approval(labelled, ending):
    rules = policy(labels="sampled", stages=[{"weight": 5, "approval": True}])
    assert decide(rules, state_at(age=2 * DAY, cleared=True), sampled(labelled), NOW, gate_passes).ending == ending


def test_a_labelled_straggler_of_the_control_does_not_hold_the_last_stage():
    evidence = enough(control=FailureCount(0, 1), candidate_without_label=1350)
    assert decide(policy(labels="sampled"), state_at(3), evidence, NOW, gate_passes).ending == "promoted"


def test_a_cheap_straggler_of_the_control_does_not_set_the_last_stages_budget():
    evidence = enough(control=FailureCount(0, 1), candidate_usage=ArmUsage(1.0), control_usage=ArmUsage(0.1))
    state = replace(state_at(3), earlier_usage=ArmUsage(1.0))
    assert decide(policy(budgets={"cost": "1.5x"}), state, evidence, NOW, gate_passes).ending == "promoted"


def test_a_failed_straggler_of_the_control_does_not_excuse_a_collapse_at_the_last_stage():
    sent = [Conversation(arm, i, i, i, True, False) for i, arm in enumerate(["control", *["candidate"] * 100])]
    evidence = RunningEvidence(policy(), 100, 0, FailureCount(50, 500)).weigh(sent, NOW)
    assert decide(policy(), state_at(3), evidence, NOW, gate_passes).reason == "windows: 2 breaches in a row"
