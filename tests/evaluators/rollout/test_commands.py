"""What a person or a controller can and cannot make a rollout do."""

import pytest

from kit.decisions import NOW, gate_blocks, gate_passes, policy, state_at
from seatrial.evaluators.rollout.commands import abort, pause, promote, resume, told_revision, told_weight, undo
from seatrial.evaluators.rollout.state import NOT_STARTED, CommandRefused

OURS, ARGO = policy(), policy(router={"external": "argo"})
ENDINGS = ("promoted", "rolled_back", "halted")


def test_pausing_and_resuming_change_nothing_else():
    held = state_at(paused=True, pause_reason="an incident", pauses=3)
    assert (pause(state_at(pauses=2), "an incident"), resume(held)) == (held, state_at(pauses=3))


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_ended_rollout_cannot_be_paused_or_promoted(ending):
    with pytest.raises(CommandRefused, match=ending):
        pause(state_at(ending=ending), "")
    with pytest.raises(CommandRefused, match=ending):
        promote(OURS, state_at(ending=ending), "please", NOW, gate_passes)


def test_an_abort_rolls_back_with_its_reason_and_without_blame():
    new = abort(OURS, state_at(), "wrong build", NOW)
    assert (new.ending, new.ended, new.faulted, "wrong build" in new.reason) == ("rolled_back", NOW, False, True)


@pytest.mark.parametrize("ending", ["rolled_back", "halted"])
def test_an_abort_does_not_rewrite_an_earlier_stop(ending):
    stopped = state_at(ending=ending, faulted=True)
    assert abort(OURS, stopped, "again", NOW) == stopped


def test_a_promoted_rollout_cannot_be_aborted():
    with pytest.raises(CommandRefused, match="promoted"):
        abort(OURS, state_at(3, ending="promoted"), "too late", NOW)


@pytest.mark.parametrize(("stage", "expected"), [(0, (1, None, None)), (2, (3, None, None)), (3, (3, "promoted", NOW))])
def test_a_person_promotes_by_exactly_one_stage(stage, expected):
    new = promote(OURS, state_at(stage), "thin traffic", NOW, gate_passes)
    assert (new.stage, new.ending, new.ended) == expected
    assert "thin traffic" in new.reason


@pytest.mark.parametrize("cleared", [True, False])
def test_only_a_promotion_over_missing_evidence_records_what_was_missing(cleared):
    new = promote(OURS, state_at(cleared=cleared, reason="too few pairs"), "go", NOW, gate_passes)
    assert ("too few pairs" in new.reason, "approved" in new.reason) == (not cleared, cleared)


@pytest.mark.parametrize(
    ("state", "gate", "why"),
    [
        (state_at(NOT_STARTED), gate_passes, "not begun"),
        (state_at(since=None), gate_passes, "the router has not yet confirmed 5%"),
        (state_at(router_error="down"), gate_passes, "the router is failing: down"),
        (state_at(cleared=True), gate_blocks, gate_blocks()),
    ],
)
def test_nobody_promotes_past_a_block_or_a_stage_that_has_not_begun(state, gate, why):
    with pytest.raises(CommandRefused, match=why):
        promote(OURS, state, "please", NOW, gate)


@pytest.mark.parametrize(
    ("state", "weight", "stage"),
    [
        pytest.param(state_at(NOT_STARTED, cleared=True), 5, 0, id="first"),
        pytest.param(state_at(0, granted=0), 25, 1, id="next"),
        pytest.param(state_at(0, granted=0), 100, 3, id="skipping"),
        pytest.param(state_at(1, granted=0), 25, 1, id="catching up with a person's promotion"),
    ],
)
def test_a_controllers_weight_begins_that_stage(state, weight, stage):
    new = told_weight(ARGO, state, weight, NOW)
    assert (new.stage, new.granted, new.since, new.cleared, "argo" in new.reason) == (stage, stage, None, False, True)


@pytest.mark.parametrize(
    ("state", "weight"),
    [
        pytest.param(state_at(1, granted=1), 25, id="the same again"),
        pytest.param(state_at(1, granted=0), 5, id="lagging"),
        pytest.param(state_at(1, granted=0), 1, id="lagging at the least weight"),
        pytest.param(state_at(NOT_STARTED), 0, id="no traffic yet"),
        pytest.param(state_at(1, ending="rolled_back"), 50, id="ended"),
    ],
)
def test_a_weight_that_is_no_news_changes_nothing(state, weight):
    assert told_weight(ARGO, state, weight, NOW) == state


def test_no_traffic_during_shadow_is_no_rollback():
    assert told_weight(policy(router={"external": "argo"}, stages=["shadow", 5]), state_at(), 0, NOW) == state_at()


def test_a_controller_that_takes_the_traffic_away_ends_it_without_blame():
    new = told_weight(ARGO, state_at(granted=0), 0, NOW)
    assert (new.ending, new.ended, new.faulted, "argo" in new.reason) == ("rolled_back", NOW, False, True)


@pytest.mark.parametrize(
    ("rules", "state", "weight", "why"),
    [(OURS, state_at(), 25, "external"), (ARGO, state_at(), 30, "30%"), (ARGO, state_at(NOT_STARTED), 5, "admitted")],
)
def test_a_weight_that_does_not_fit_is_refused(rules, state, weight, why):
    with pytest.raises(CommandRefused, match=why):
        told_weight(rules, state, weight, NOW)


LOWERED = state_at(1, routed=25, lowered=5, paused=True, pause_reason="somebody lowered it")


@pytest.mark.parametrize(
    ("state", "given", "reason"),
    [
        (state_at(), "", ""),
        (state_at(paused=True, pause_reason="an incident"), "", "an incident"),
        (state_at(paused=True, pause_reason="an incident"), "a holiday", "a holiday"),
        (LOWERED, "a holiday", "somebody lowered it"),
    ],
)
def test_pausing_again_replaces_the_reason_unless_the_weight_was_lowered(state, given, reason):
    new = pause(state, given)
    assert (new.paused, new.pause_reason) == (True, reason)


def test_a_lowered_weight_bars_promotion_and_resuming_begins_its_stage_again():
    with pytest.raises(CommandRefused, match="somebody lowered it"):
        promote(OURS, LOWERED, "please", NOW, gate_passes)
    new = resume(LOWERED)
    assert (new.stage, new.since, new.routed, new.lowered, new.paused) == (1, None, 5, None, False)
    assert new.reason == "resumed after its weight was lowered"


def test_a_promotion_from_another_weight_is_refused_with_both_weights():
    with pytest.raises(CommandRefused, match="it is at 25% now, not at 5%"):
        promote(OURS, state_at(1), "please", NOW, gate_passes, from_weight=5)


def test_a_rollout_vouches_for_the_first_revision_alone():
    named = told_revision(ARGO, state_at(), "a", NOW)
    assert named == state_at(revision="a") == told_revision(ARGO, named, "a", NOW)
    moved = told_revision(ARGO, named, "b", NOW)
    assert (moved.ending, moved.ended, moved.revision) == ("rolled_back", NOW, "a")
    assert moved.reason.endswith("moved to another revision")


@pytest.mark.parametrize("known", [None, "a"])
def test_an_ended_rollout_takes_no_revision(known):
    ended = state_at(ending="promoted", revision=known)
    assert told_revision(ARGO, ended, "b", NOW) == ended


@pytest.mark.parametrize("faulted", [True, False])
def test_undoing_a_promotion_rolls_back_and_says_who_did_it(faulted):
    new = undo(OURS, state_at(3, ending="promoted"), "complaints", "ann", NOW, faulted=faulted)
    assert (new.ending, new.reason, new.faulted) == ("rolled_back", "undone: complaints", faulted)
    assert (new.ended, new.undone, new.ended_by) == (NOW, NOW, "ann")


@pytest.mark.parametrize("ending", [None, "rolled_back", "halted"])
def test_only_a_promotion_can_be_undone(ending):
    assert undo(OURS, state_at(ending=ending), "complaints", "ann", NOW, faulted=True) == state_at(ending=ending)


@pytest.mark.parametrize(("first_stage", "over_budget"), [({"weight": 5, "approval": True}, False), (5, True)])
def test_a_controller_that_goes_past_an_approval_ends_the_rollout(first_stage, over_budget):
    rules = policy(router={"external": "argo"}, stages=[first_stage, 25])
    new = told_weight(rules, state_at(over_budget=over_budget), 25, NOW)
    assert (new.ending, new.ended) == ("rolled_back", NOW)
    assert new.reason == "argo went to 25% without the approval that it needed"
