"""What a rollout's status tells somebody who was just paged."""

from dataclasses import replace

import pytest

from kit.decisions import DAY, MINUTE, NOW, enough, policy, state_at, streak
from seatrial.evaluators.rollout.evidence import FailureCount, StageEvidence
from seatrial.evaluators.rollout.outlook import outlook
from seatrial.evaluators.rollout.state import RolloutState

TIMES_OUT = " It times out in 23h, at 2027-01-16 07:00:00 UTC, and then rolls back."
HALF_WAY = enough(candidate=FailureCount(15, 150), control=FailureCount(285, 2850), safe=4.0)
GUARDED = {"guards": [{"name": "errors", "prometheus": "p", "query": "q", "at_most": 1}]}


def test_it_says_what_a_stage_waits_for_how_long_that_takes_and_when_it_times_out():
    found = outlook(policy(), state_at(evidence=HALF_WAY), NOW)
    assert (
        found.summary == f"It waits for about 180 more candidate conversations. That should take about 72m.{TIMES_OUT}"
    )
    assert (found.seconds_left, found.times_out_at) == (180 * 24, "2027-01-16T07:00:00+00:00")


@pytest.mark.parametrize(
    ("state", "rules", "words", "seconds"),
    [
        (RolloutState(began=NOW), {}, "a worker to admit it.", None),
        (state_at(evidence=StageEvidence()), {}, "of which none has been reported.", None),
        (state_at(evidence=enough(candidate=FailureCount(30, 150), safe=0.1)), {}, "it cannot pass.", None),
        (state_at(evidence=enough(), age=4 * MINUTE), {}, "the cooldown to end in 6m.", 6 * MINUTE),
        (state_at(evidence=enough(), guards={"errors": streak(clean=1)}), GUARDED, "2 more clean readings", 120),
        (state_at(evidence=enough(), reason="the gate blocks: a P0"), {}, "the gate blocks: a P0.", None),
        (state_at(router_error="503"), {}, "the router to take the weight.", None),
        (state_at(paused=True, pause_reason="a freeze"), {}, "since it is paused (a freeze).", None),
        (state_at(cleared=True, over_budget=True), {}, "a person to promote or abort it.", None),
        (state_at(cleared=True), {"router": {"external": "argo"}}, "argo to raise the weight.", None),
        (state_at(age=2 * DAY), {"on_timeout": "hold"}, "It timed out at 2027-01-14 08:00:00 UTC.", None),
    ],
)
def test_each_kind_of_wait_has_its_words_and_an_estimate_only_where_one_can_be_made(state, rules, words, seconds):
    found = outlook(policy(**rules), state, NOW)
    assert words in found.summary
    assert found.seconds_left == seconds
    assert (found.times_out_at is None) == (state.cleared or state.since is None)


def test_a_rollout_that_has_ended_waits_for_nothing():
    assert outlook(policy(), state_at(ending="rolled_back"), NOW) is None


@pytest.mark.parametrize(
    ("evidence", "known", "blocker"),
    [
        (replace(HALF_WAY, control=FailureCount(15, 150)), [], "the split is off: 150 candidate and 150 control"),
        (replace(HALF_WAY, windows=streak("shared")), [], "windows: the control shares the breach"),
        (HALF_WAY, ["the gate blocks: a P0"], "the gate blocks: a P0"),
    ],
)
def test_a_blocker_comes_first_and_no_time_is_promised(evidence, known, blocker):
    found = outlook(policy(), state_at(evidence=evidence), NOW, NOW, known)
    assert found.summary.startswith(f"It is held, since {blocker}")
    assert (found.seconds_left, "should take" in found.summary, blocker in found.blocker) == (None, False, True)


def test_conversations_behind_a_missing_label_are_not_asked_for_again():
    held = StageEvidence(waiting=20_000, unlabelled=1, held_until=NOW + 20 * MINUTE)
    found = outlook(policy(), state_at(evidence=held), NOW, NOW - 5)
    assert found.summary == (
        "It waits for the missing label of 1 conversation, which keeps 20,000 from counting (the oldest is waited "
        f"for 20m more). The last outcome came 5s ago.{TIMES_OUT}"
    )
    assert found.seconds_left is None


def test_conversations_that_are_merely_under_way_count_towards_the_estimate():
    under_way = replace(HALF_WAY, waiting=600, unlabelled=500, held_until=NOW + 29 * MINUTE)
    found = outlook(policy(), state_at(evidence=under_way), NOW, NOW)
    assert found.summary.startswith("It waits for about 150 more candidate conversations. That should take about 50m.")


def test_no_time_is_promised_once_the_traffic_has_stopped():
    found = outlook(policy(), state_at(evidence=HALF_WAY), NOW, NOW - 30 * MINUTE)
    assert "but its traffic has stopped. The last outcome came 30m ago." in found.summary
    assert found.seconds_left is None
