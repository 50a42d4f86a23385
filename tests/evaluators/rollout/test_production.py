"""Regressions that the overall failure rate hides, each beside its healthy twin."""

import pytest
import yaml

from kit.decisions import NOW, evidence_of, policy
from kit.production import Version, roll_out
from seatrial.evaluators.rollout.groups import MOST_GROUPS
from seatrial.evaluators.rollout.proposal import proposal
from seatrial.evaluators.rollout.simulation import simulate, traffic_needed
from seatrial.evidence.outcomes import Conversation

SHORT = {"stages": [50], "inconclusive_timeout": "4h"}
SCARCE = Version(labelled=0.1)


def conversations(*kinds, each=100):
    """So many conversations of each kind in turn, where a kind is an arm, whether it failed, and other fields."""
    every = [kind for _ in range(each) for kind in kinds]
    return [Conversation(arm, i, i, i, failed, False, **fields) for i, (arm, failed, fields) in enumerate(every)]


def test_an_equal_candidate_among_fifty_tenants_is_promoted():
    assert roll_out(policy(), Version()).ending == "promoted"


def test_a_small_tenant_that_always_fails_stops_it_and_is_named():
    end = roll_out(policy(), Version(broken_for="t7"))
    assert (end.ending, end.faulted) == ("rolled_back", True)
    assert end.reason.startswith("it is worse for the tenant 't7', where it failed")


def test_a_tenant_that_fails_on_both_arms_is_not_the_candidates_fault():
    assert roll_out(policy(), Version(broken_for="t7"), Version(broken_for="t7")).ending == "promoted"


@pytest.mark.parametrize("kind", ["tenant", "task"])
def test_groups_are_compared_only_within_themselves(kind):
    apart = conversations(("candidate", True, {kind: "hard"}), ("control", False, {kind: "easy"}))
    together = conversations(("candidate", True, {kind: "hard"}), ("control", False, {kind: "hard"}))
    assert not evidence_of(policy(), apart, NOW, 50).worse_groups
    assert [(each.kind, each.name) for each in evidence_of(policy(), together, NOW, 50).worse_groups] == [
        (kind, "hard")
    ]


def test_more_groups_than_are_compared_are_reported():
    many = [Conversation("control", 0, 0, 0, False, False, task=str(i)) for i in range(MOST_GROUPS + 1)]
    assert evidence_of(policy(), many, NOW).too_many_groups == ("task",)


@pytest.mark.parametrize("labels", ["all", "sampled"])
def test_harm_is_shown_on_the_labelled_conversations_alone(labels):
    end = roll_out(policy(labels=labels, **SHORT), Version(more_failures=0.5, labelled=0.1), SCARCE)
    assert (end.faulted, end.evidence.candidate.rate > 0.4) == (True, True)


def test_a_pass_rests_on_scarce_labels_only_where_they_are_a_sample():
    assert roll_out(policy(labels="sampled", **SHORT), SCARCE, SCARCE).ending == "promoted"
    held = roll_out(policy(**SHORT), SCARCE, SCARCE)
    assert (held.ending, held.faulted) == ("rolled_back", False)


def test_arms_that_are_not_labelled_equally_often_do_not_pass():
    end = roll_out(policy(labels="sampled", **SHORT), Version(labelled=0.2), Version(labelled=0.3))
    assert "not labelled equally often" in end.reason


@pytest.mark.parametrize(("candidate", "signal"), [(Version(gives_up=0.55), "wrote"), (Version(tokens=2), "tokens")])
def test_a_built_in_signal_that_is_clearly_worse_waits_for_a_person(candidate, signal):
    end = roll_out(policy(**SHORT), candidate)
    assert (end.phase(policy(**SHORT)), f"{signal} is" in end.reason) == ("awaiting_approval", True)


@pytest.mark.parametrize("candidate", [Version(tokens=1.2), Version(tokens=0.3), Version(gives_up=-0.02)])
def test_a_small_change_or_a_gain_on_a_built_in_signal_holds_nothing(candidate):
    assert roll_out(policy(**SHORT), candidate).ending == "promoted"


def test_a_budget_for_cost_takes_the_place_of_the_signals_for_it():
    twice = conversations(("candidate", False, {"cost": 2}), ("control", False, {"cost": 1}))
    standings = [
        evidence_of(rules, twice, NOW, 50).signals[0].standing for rules in (policy(), policy(budgets={"cost": "3x"}))
    ]
    assert standings == ["clearly_worse", "open"]


@pytest.mark.parametrize(
    ("signals", "candidate", "ending", "faulted"),
    [
        ({"gave_up": {"margin": 0.05}}, Version(), "promoted", False),
        ({"gave_up": {"margin": 0.05}}, Version(gives_up=0.2), "rolled_back", True),
        ({"turns": {"margin": 1}}, Version(more_turns=0.2), "promoted", False),
        ({"turns": {"margin": 1}}, Version(more_turns=2), "rolled_back", True),
        ({"turns": {"margin": 1, "higher_is_better": True}}, Version(more_turns=2), "promoted", False),
        ({"misspelt": {"margin": 0.05}}, Version(), "rolled_back", False),
    ],
)
def test_a_declared_signal_is_tested_by_its_margin(signals, candidate, ending, faulted):
    end = roll_out(policy(signals=signals, **SHORT), candidate)
    assert (end.ending, end.faulted) == (ending, faulted)


def test_a_flag_that_is_sent_only_when_it_is_set_is_still_a_share():
    gave_up, quiet = {"signals": {"gave_up": True}}, {}
    sent = conversations(
        *[("candidate", False, gave_up), ("control", False, quiet)] * 3,
        ("control", False, gave_up),
        ("candidate", False, quiet),
    )
    [signal] = evidence_of(policy(signals={"gave_up": {"margin": 0.05}}), sent, NOW, 50).signals
    assert (signal.candidate, signal.standing) == (0.75, "past_the_margin")


def test_a_few_huge_values_do_not_pass_a_margin():
    usual, looping = {"signals": {"turns": 5}}, {"signals": {"turns": 500}}
    sent = conversations(
        *[("candidate", False, usual), ("control", False, usual)] * 99, ("candidate", False, looping), each=5
    )
    assert evidence_of(policy(signals={"turns": {"margin": 1}}), sent, NOW, 50).signals[0].standing == "open"


@pytest.mark.slow
def test_what_is_proposed_for_thin_traffic_does_finish_in_time():
    lines = list(proposal(policy(expected_traffic="500/d", finish_within="3d")))
    assert lines[0].startswith("warning: it may take")
    assert "would promote" in lines[2]
    proposed = policy(**yaml.safe_load(f"{{{lines[1].removeprefix('this fits: ')}}}"))
    equal = simulate(proposed, 500 / 86400, 0.1, 0.1, 50)
    assert (equal.promoted > 0.9, equal.median_seconds < 3 * 86400) == (True, True)


@pytest.mark.slow
def test_nothing_is_proposed_where_all_fits_or_nothing_does():
    assert "finishes within" in next(proposal(policy(expected_traffic="2000/h", finish_within="1d")))
    assert "no margin" in list(proposal(policy(expected_traffic="10/d", finish_within="1d")))[-1]


def test_stages_that_would_time_out_are_not_said_to_finish():
    [line] = proposal(policy(stages=[50], expected_traffic="500/d", finish_within="60d"))
    assert "but only with inconclusive_timeout: " in line


def test_the_wait_for_sampled_labels_counts_towards_the_time():
    slow = policy(stages=[50], expected_traffic="2000/h", finish_within="1d", labels="sampled", label_deadline="2d")
    assert next(proposal(slow)).startswith("warning: it may take 4d")
    *_, note, warning = traffic_needed(slow)
    assert ("labelled conversations alone" in note, warning.startswith("warning: label_deadline")) == (True, True)


@pytest.mark.slow
def test_heavy_traffic_gets_its_proposal_too():
    assert "would promote" in list(proposal(policy(expected_traffic="100000/h", finish_within="25m")))[2]
