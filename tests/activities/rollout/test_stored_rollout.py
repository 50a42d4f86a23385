"""Two writers of one stored rollout, the slower of which holds a state that is out of date."""

import time
from dataclasses import replace

import pytest

from kit.decisions import HOUR, policy
from kit.service import traffic
from seatrial.activities.rollout.stages import EvidenceReader, evaluate_stage
from seatrial.activities.rollout.stored import RolloutPlan, StoredRollout
from seatrial.evaluators.rollout import commands
from seatrial.evaluators.rollout.evidence import StageEvidence
from seatrial.evidence.outcomes import Outcome
from seatrial.evidence.store.rollout import outcomes, rollouts

RULES = policy(stages=[25, 50], window=20, cooldown="0s")


@pytest.fixture
def rollout(project, either_database):
    """At its first stage since an hour ago."""
    StoredRollout.begin(project.store, RolloutPlan(policy=RULES, directory="."), "route", "operator", None)
    return StoredRollout.get(project.store, "r").change(begun(0, time.time() - HOUR))


def begun(stage, since):
    return lambda now: replace(now.state.at_stage(stage, "to test"), since=since)


def paused(now):
    return commands.pause(now.state, "to test")


def aborted(now):
    return commands.abort(RULES, now.state, "to test", time.time())


def replaced(rollout):
    StoredRollout.begin(rollout.store, rollout.plan, rollout.route, "operator", rollout.fresh())
    return rollout.fresh()


def send(rollout, **fails):
    outcomes.record(rollout.store, rollout.id, rollout.plan.versions, [Outcome(**o) for o in traffic(25, **fails)])


@pytest.mark.parametrize(("offset", "stored"), [(-1, False), (0, True), (1, False)])
def test_a_row_and_its_log_are_written_only_from_the_latest_revision(rollout, offset, stored):
    store, revision = rollout.store, rollout.revision + offset
    entries = [rollouts.LogEntry("why", announce=False)]
    assert bool(rollouts.compare_and_set(store, "r", revision, "new", entries, release_route=True)) == stored
    [row] = rollouts.find(store, name="r")
    assert (row.state == "new", "why" in rollouts.log(store, "r").values()) == (stored, stored)
    rollouts.mark_finalized(store, "r")
    assert bool(rollouts.find(store, unfinalized=True)) != stored


def test_a_change_that_lost_the_race_is_made_again_on_the_winners_state(rollout):
    rollout.change(paused)
    late = rollout.change(aborted).change(lambda now: replace(now.state, routed=0))
    assert (late.state.paused, late.state.ending, late.revision) == (True, "rolled_back", rollout.revision + 3)
    assert late.fresh().state == late.state
    assert [entry.what for entry in late.log(after=rollout.revision).values()] == ["paused", "rolled_back"]


def test_a_late_look_at_good_evidence_does_not_undo_an_abort(rollout):
    send(rollout)
    stopped = rollout.change(aborted)
    evaluate_stage(rollout, EvidenceReader())
    assert rollout.fresh().state == stopped.state


@pytest.mark.parametrize(("fails", "expected"), [(0, (1, None)), (10, (0, "rolled_back"))])
def test_evidence_decides_the_stage_that_it_belongs_to(rollout, fails, expected):
    send(rollout, candidate_fails=fails)
    state = evaluate_stage(rollout, EvidenceReader()).state
    assert (state.stage, state.ending) == expected


@pytest.mark.parametrize("fails", [0, 10])
@pytest.mark.parametrize(
    "meanwhile",
    [
        pytest.param(lambda old: old.change(begun(1, time.time())), id="promoted"),
        pytest.param(lambda old: old.change(begun(0, time.time())), id="stage begun again"),
        pytest.param(lambda old: replaced(old).change(begun(0, old.state.since)), id="replaced"),
    ],
)
def test_evidence_read_for_one_stage_decides_nothing_about_another(rollout, meanwhile, fails):
    send(rollout, candidate_fails=fails)
    moved_on = meanwhile(rollout)
    evaluate_stage(rollout, EvidenceReader())
    assert rollout.fresh().state == moved_on.state


def test_a_stage_does_not_count_the_conversations_of_the_one_before(rollout):
    send(rollout, candidate_fails=10)
    state = evaluate_stage(rollout.change(begun(1, time.time() + 1)), EvidenceReader()).state
    assert (state.stage, state.ending, state.evidence) == (1, None, StageEvidence())
