import random
from dataclasses import replace

import pytest
from pytest import approx

from kit.decisions import evidence_of
from kit.project import ROOT
from kit.service import QUICK
from seatrial.api.rollout.files import load_unresolved
from seatrial.common.formatting import clock_time
from seatrial.evaluators.rollout import commands, flagger, sequential
from seatrial.evaluators.rollout.decision import decide
from seatrial.evaluators.rollout.evidence import FailureCount, StageEvidence, Streak
from seatrial.evaluators.rollout.simulation import simulate, traffic_needed
from seatrial.evaluators.rollout.state import CommandRefused, RolloutState
from seatrial.evaluators.rollout.tally import RunningEvidence
from seatrial.evidence.outcomes import Conversation
from seatrial.scenarios.formats.production.rollout import RolloutPolicy

EXAMPLE = load_unresolved(ROOT / "examples/rollout.yaml")[0]
HOUR, START = 3600.0, RolloutState(began=0, stage=0, since=0, routed=5)


def policy(**changes):
    return RolloutPolicy.model_validate(EXAMPLE.model_dump() | changes)


def conversations(seed, hours, weight, fails, *, per_hour=10_000):
    rng = random.Random(seed)
    for i in range(int(hours * per_hour)):
        at, arm = i * HOUR / per_hour, "candidate" if rng.random() < weight / 100 else "control"
        yield Conversation(arm, at, at, at, rng.random() < fails(arm, at), False)


def decided(seen, now, rules=EXAMPLE, state=START, gate=lambda: None):
    return decide(rules, state, evidence_of(rules, seen, now, state.weight(rules)), now, gate)


def played(seen, *, label=None, every=HOUR / 4):
    """The first stage, looked at again and again. Also gives every alert on the way."""
    seen, state, alerts = list(seen), START, set()
    running = RunningEvidence(EXAMPLE, START.weight(EXAMPLE), 0, FailureCount())
    for now in range(int(every), int(seen[-1].started + every), int(every)):
        # Any label may have changed since the last look, so then all is counted again.
        since = running.rewind(0 if label else None)
        unread = [label(c, now) if label else c for c in seen if since <= c.started <= now]
        state = decide(EXAMPLE, state, running.weigh(unread, now), now, lambda: None)
        alerts.add(state.alert)
        if state.ending or state.stage:
            break
    return state, alerts


GOOD = list(conversations(0, 3, 5, lambda arm, at: 0))


@pytest.mark.parametrize(
    ("w", "t", "b", "safe", "harm"), [(5, 190, 5, 17.2369, 0.185561), (20, 78, 2, 0.125853, 42.2232)]
)
def test_the_worked_figures(w, t, b, safe, harm):
    pairs = {-1: w, 0: t, 1: b}
    assert (sequential.safe(pairs, 0.05), sequential.harm(pairs, 0.05)) == approx((safe, harm), rel=1e-5)


def test_a_stage_advances_only_when_everything_holds():
    advanced = decided(GOOD, 3 * HOUR)
    assert (advanced.stage, advanced.evidence) == (1, StageEvidence())
    held = {
        "not yet shown": decided(GOOD[:500], HOUR),
        "clean in a row": decided(GOOD, 3 * HOUR, policy(promote_after=99)),
        "cooling down": decided(GOOD, 3 * HOUR, policy(cooldown="4h")),
        "the gate blocks": decided(GOOD, 3 * HOUR, gate=lambda: "an open P0"),
        "the split is off": decided(GOOD, 3 * HOUR, policy(stages=[8])),
    }
    assert [(state.stage, reason in state.reason) for reason, state in held.items()] == [(0, True)] * 5


def test_no_data_holds_and_then_takes_the_timeouts_action():
    assert (decided([], 23 * HOUR).ending, decided([], 25 * HOUR).ending) == (None, "rolled_back")
    holding = decided([], 25 * HOUR, policy(on_timeout="hold"))
    assert (holding.ending, holding.alert) == (None, "inconclusive after 24h")


@pytest.mark.parametrize(
    "readings", [["unknown", "breach", "unknown", "breach"], ["unknown"] * 9, ["clean", "clean", "unknown"]]
)
def test_a_guard_that_errs_or_fails_never_promotes(readings):
    guarded, streak = policy(guards=[{"name": "g", "prometheus": "p", "query": "q", "at_most": 1}]), Streak()
    evidence = evidence_of(guarded, GOOD, 3 * HOUR)
    for at, reading in enumerate(readings, 1):
        streak = streak.after(reading, at)
        state = decide(guarded, replace(START, guards={"g": streak}), evidence, 3 * HOUR, lambda: None)
        assert state.stage == 0
    assert (state.ending == "rolled_back") == ("breach" in readings)


@pytest.mark.parametrize("waiting", [{}, {"paused": True}, {"cleared": True}])
def test_a_failing_candidate_is_rolled_back_in_every_state(waiting):
    seen = [
        Conversation(arm, i, i, i, arm == "candidate" and i % 2 == 0, False)
        for i in range(100)
        for arm in ("control", "candidate")
    ]
    for rules in (
        policy(stages=[{"weight": 50, "approval": True}]),
        policy(stages=[{"weight": 50, "guard_only": True}]),
    ):
        state = decided(seen, 100, rules, replace(START, **waiting))
        assert (state.ending, state.weight(rules)) == ("rolled_back", 0)
    assert decided(seen, 100, policy(irreversible=True)).ending == "halted"


def test_one_bad_window_flips_nothing_but_restarts_the_cooldown():
    one_window = [c for c in GOOD if c.arm == "candidate"][1200:1220]
    seen = [c._replace(failed=c in one_window) for c in GOOD]
    state = decided(seen, 3 * HOUR, policy(cooldown="1h"))
    assert (state.ending, state.evidence.windows.most_breaches, state.reason) == (
        None,
        1,
        f"cooling down until {clock_time(state.evidence.windows.last_breach + HOUR)}",
    )


def test_a_person_promotes_exactly_one_stage_and_never_past_a_block():
    assert commands.promote(EXAMPLE, decided([], 1), "low traffic", 1, lambda: None).stage == 1
    for state, blocked in [(START, "an open P0"), (START.stopped(EXAMPLE, "safety violation", 1), None)]:
        with pytest.raises(CommandRefused):
            commands.promote(EXAMPLE, state, "please", 1, lambda blocked=blocked: blocked)


@pytest.mark.parametrize("delay", [HOUR / 2, 99 * HOUR])
def test_failures_that_are_labelled_late_or_never_do_not_promote(delay):
    def late(c, now):
        return c._replace(failed=False, unlabelled=True) if c.failed and now < c.started + delay else c

    for seed in range(3):
        state, _ = played(conversations(seed, 2, 5, lambda arm, at: 0.3 if arm == "candidate" else 0.1), label=late)
        assert state.stage == 0
        assert delay < HOUR or state.ending is None


def test_trouble_that_hits_both_arms_does_not_roll_back():
    ends = [played(conversations(seed, 2, 5, lambda arm, at: 0.2 if at > 900 else 0.1))[0].ending for seed in range(15)]
    assert ends == [None] * 15


@pytest.mark.slow
def test_a_breach_that_the_control_shares_holds_and_alerts():
    results = [played(conversations(seed, 2, 5, lambda arm, at: 0.25)) for seed in range(15)]
    assert sum(state.ending is not None for state, _ in results) <= 1  # a plain threshold rolls back most
    assert any("windows: the control shares the breach" in alerts for _, alerts in results)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("candidate", "promoted", "rolled_back"),
    [(0.15, (0, 0.05), (0.95, 1)), (0.1, (0.9, 1), (0, 0.05)), (0.3, (0, 0), (1, 1))],
)
def test_the_example_policy_keeps_its_error_rates(candidate, promoted, rolled_back):
    result = simulate(EXAMPLE, 10_000 / HOUR, 0.1, candidate, rollouts=150)
    assert promoted[0] <= result.promoted <= promoted[1]
    assert rolled_back[0] <= result.rolled_back + result.timed_out <= rolled_back[1]


def test_a_policy_that_cannot_finish_is_told_what_would():
    [warning, *_] = [line for line in traffic_needed(policy(expected_traffic="3000/d")) if line.startswith("warning")]
    assert warning.startswith("warning: the 5% stage cannot be expected to finish within 24h; it would with")
    assert not [line for line in traffic_needed(policy(expected_traffic="10,000/h")) if line.startswith("warning")]


def test_flagger_follows_a_promotion_and_gets_no_yes_for_another_revision():
    rules = policy(router={"external": "flagger"})

    def ask(state, hook="confirm-traffic-increase", revision="a", phase="Progressing"):
        return flagger.answer(rules, state, hook, revision, phase, 1)

    first, _ = ask(RolloutState(began=0, cleared=True))
    followed, yes = ask(commands.promote(rules, replace(first, since=0), "by hand", 1, lambda: None))
    assert (followed.stage, yes, ask(followed)[1]) == (1, True, False)
    replaced, yes = ask(followed, "rollback", revision="b")
    assert (replaced.ending, yes) == ("rolled_back", True)
    assert not ask(replace(followed, ending="promoted"), "confirm-promotion", revision="b")[1]
    assert ask(followed, "post-rollout", phase="Failed")[0].ending == "rolled_back"


def test_a_simulated_rollout_takes_no_traffic_after_its_timeout():
    policy = RolloutPolicy.model_validate(QUICK | {"stages": [10], "window": 50})
    result = simulate(policy, 5 / 3600, 0.1, 1.0, 20)
    assert (result.timed_out, round(result.median_seconds), result.median_conversations) == (1, 86_400, 120)
