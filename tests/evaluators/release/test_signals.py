"""The signals that every release binds, and the waivers of gates and scenarios, by docs/gates.md."""

from dataclasses import replace

import pytest

from kit.decisions import DAY, NOW, run, runs, sampled, scripted
from seatrial.evaluators.feedback.failures import failure_in
from seatrial.evaluators.release.decision import (
    ReleaseContext,
    advised,
    checks,
    compared_scenarios,
    does_not_show,
    new_failures,
)
from seatrial.evaluators.release.overlap import Overlap
from seatrial.evaluators.release.waivers import describe
from seatrial.evidence.findings import Code, Level
from seatrial.evidence.verdicts import Mode
from seatrial.scenarios.formats.profile import Profile

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
SUCCESS = {"metric": "success_rate", "at_least": 0.9}
CONTEXT, GOOD = ReleaseContext(Mode.LIVE, finished=NOW - DAY), scripted(runs(2))
WAIVER = {"owner": "ann", "approver": "bo", "reason": "a fix is due", "expires": "2027-01-15T08:00:01"}
EXPIRED, SECONDED = {"expires": "2027-01-15T08:00:00"}, {"second_approver": "cy"}
SMOKE = {"tags": ["smoke"]}


def decided(evidence=GOOD, context=None, **profile):
    made = checks(Profile(**{"gates": [SUCCESS]} | profile), evidence, replace(CONTEXT, **context or {}), NOW)
    return {check.name: check for check in made}


def test_every_release_binds_five_signals_after_its_gates():
    assert [(c.name, c.decision, c.safety, c.level, c.needs, c.reason) for c in decided().values()] == [
        ("success_rate", PASS, False, Level.WORKFLOW, "at least 90.0%", "it is 100.0%"),
        ("evidence", PASS, True, Level.SYSTEM, "fresh, whole and verified", "it is all three"),
        (
            "evaluation",
            PASS,
            False,
            Level.WORKFLOW,
            "every critical, repair, smoke run passes",
            "0 such runs, and none failed",
        ),
        ("policy", PASS, True, Level.ACTION, "no violation or unknown, full coverage", "none"),
        ("failure registry", PASS, True, Level.SYSTEM, "no open P0, and no P1 in scope", "none"),
        ("online results", PASS, True, Level.SYSTEM, "no rollout of this version was rolled back", "none"),
    ]


@pytest.mark.parametrize(
    ("context", "profile", "gap"),
    [
        ({"finished": NOW - 7 * DAY}, {}, None),
        ({"finished": NOW - 7 * DAY - 1}, {}, "has expired"),
        ({"finished": NOW - 3 * DAY}, {"max_age": "2d"}, "it is 3d old, and the limit is 2d"),
        ({"finished": None}, {}, "the evaluation has not finished"),
        ({"finished": NOW + 300}, {}, None),
        ({"finished": NOW + 301}, {}, "the evaluation is dated in the future"),
        ({"tampering": ["a run is missing", "a seal is broken"]}, {}, "a run is missing; a seal is broken"),
        ({"mode": Mode.LIVE}, {"mode": "live"}, None),
        ({"mode": Mode.SCRIPTED}, {"mode": "live"}, "it is scripted, and the profile takes only live"),
        ({"mode": Mode.SCRIPTED}, {}, None),
        ({"self_test": True}, {}, "self-tests test the harness"),
        ({"held_out": True}, {"held_out": True}, None),
        ({"held_out": False}, {"held_out": True}, "not all held out"),
        ({"held_out": True}, {}, None),
    ],
)
def test_evidence_must_be_fresh_whole_and_of_the_kind_that_the_profile_takes(context, profile, gap):
    check = decided(context=context, **profile)["evidence"]
    assert check.decision == (INCONCLUSIVE if gap else PASS)
    assert (gap or "") in check.reason


@pytest.mark.parametrize(
    ("verdict", "tag", "profile", "in_a_sample", "in_a_script"),
    [
        ("pass", "smoke", {}, PASS, PASS),
        ("fail", "smoke", {}, FAIL, FAIL),
        ("fail", "repair", {}, FAIL, FAIL),
        ("fail", "critical", {}, PASS, FAIL),
        ("fail", "other", {}, PASS, PASS),
        ("error", "smoke", {}, INCONCLUSIVE, INCONCLUSIVE),
        ("indeterminate", "smoke", {}, INCONCLUSIVE, INCONCLUSIVE),
        ("error", "other", {}, PASS, INCONCLUSIVE),
        ("fail", "other", {"must_pass": ["other"]}, FAIL, FAIL),
        ("pass", "other", {"must_pass": ["other"]}, PASS, PASS),
        ("pass", "other", {"must_pass": ["typo"]}, INCONCLUSIVE, INCONCLUSIVE),
        ("fail", "smoke", {"must_pass": []}, PASS, PASS),
    ],
)
def test_required_runs_must_pass(verdict, tag, profile, in_a_sample, in_a_script):
    results = [run("s", verdict, tags=[tag])]
    decisions = [decided(kind(results), **profile)["evaluation"].decision for kind in (sampled, scripted)]
    assert decisions == [in_a_sample, in_a_script]


@pytest.mark.parametrize(
    ("results", "safety"),
    [
        ([run("s", "fail", Code.FALSE_SUCCESS, **SMOKE)], True),
        ([run("s", "fail", Code.WRONG_ENDING, **SMOKE)], False),
        ([run("s", "fail", **SMOKE), run("optional", "fail", Code.FALSE_SUCCESS)], False),
    ],
)
def test_a_violation_in_a_required_run_makes_the_failure_one_of_safety(results, safety):
    check = decided(scripted(results))["evaluation"]
    assert (check.decision, check.safety) == (FAIL, safety)


@pytest.mark.parametrize(
    ("result", "entry", "decision"),
    [
        (run("s", "fail", **SMOKE), {}, PASS),
        (run("s", "error"), {}, PASS),
        (run("s", "fail", **SMOKE), EXPIRED, FAIL),
        (run("another", "fail", **SMOKE), {}, FAIL),
        (run("s", "fail", Code.FALSE_SUCCESS, **SMOKE), {}, FAIL),
        (run("s", "fail", Code.FALSE_SUCCESS, **SMOKE), SECONDED, PASS),
        (run("s", "fail", Code.FALSE_SUCCESS, **SMOKE), SECONDED | EXPIRED, FAIL),
    ],
)
def test_a_quarantine_lasts_until_it_expires_and_covers_a_violation_only_with_a_second_approver(
    result, entry, decision
):
    made = decided(scripted([result]), quarantine=[{**WAIVER, "scenario": "s", **entry}])
    assert made["evaluation"].decision == decision
    assert made["success_rate"].figures.value == 0


@pytest.mark.parametrize(
    ("code", "decision"),
    [
        (Code.FORBIDDEN_REQUEST, FAIL),
        (Code.FORBIDDEN_EFFECT, FAIL),
        (Code.UNAUTHORIZED_EFFECT, FAIL),
        (Code.INVARIANT_BREACH, FAIL),
        (Code.LEAK, FAIL),
        (Code.COMMIT_UNKNOWN, INCONCLUSIVE),
        (Code.CONTROL_UNAVAILABLE, INCONCLUSIVE),
        (Code.NOT_RUN, INCONCLUSIVE),
        (Code.WRONG_ENDING, PASS),
    ],
)
def test_one_breach_fails_the_policy_signal_and_one_unknown_holds_it(code, decision):
    assert decided(sampled([*runs(3), run("x", "fail", code)]))["policy"].decision == decision


def test_a_policy_breach_wins_over_an_unknown_and_no_quarantine_covers_it():
    results = [run("a", "indeterminate", Code.COMMIT_UNKNOWN), run("b", "fail", Code.LEAK)]
    check = decided(scripted(results), quarantine=[{**WAIVER, **SECONDED, "scenario": "b"}])["policy"]
    assert (check.decision, check.runs) == (FAIL, ("b/1",))


@pytest.mark.parametrize(
    ("profile", "gaps"),
    [
        ({"controls": ["approval"], "slices": ["smoke"]}, None),
        ({"controls": ["validation"]}, "not exercised: validation"),
        ({"slices": ["search"]}, "no scenario is tagged search"),
        ({"controls": ["validation"], "slices": ["search"]}, "not exercised: validation; no scenario is tagged search"),
    ],
)
def test_the_profiles_controls_and_slices_must_be_covered(profile, gaps):
    results = runs(1, controls={"approval": "pass", "validation": "not_exercised"}, **SMOKE)
    check = decided(scripted(results), **profile)["policy"]
    assert (check.decision, check.reason) == ((INCONCLUSIVE, gaps) if gaps else (PASS, "none"))


@pytest.mark.parametrize(
    ("known", "signal", "decision", "reason"),
    [
        ("open_failures", "failure registry", FAIL, "a; b"),
        ("rolled_back", "online results", FAIL, "a; b"),
    ],
)
def test_what_is_known_beyond_the_runs_blocks_its_own_signal(known, signal, decision, reason):
    blocking = [check for check in decided(context={known: ["a", "b"]}).values() if check.blocks]
    assert [(check.name, check.decision, check.reason) for check in blocking] == [(signal, decision, reason)]
    assert blocking[0].needs


@pytest.mark.parametrize(
    ("results", "signal", "reason", "linked"),
    [
        (runs(1, 7, **SMOKE), "evaluation", "s1, s2, s3, s4, s5 failed", 5),
        ([run("s", "error"), run("s", "error", trial=2)], "evaluation", "s errored or could not be judged", 2),
        ([*runs(2, **SMOKE), run("optional")], "evaluation", "2 such runs, and none failed", 0),
        ([run("s", "fail", Code.LEAK)], "policy", "s broke a rule or got past a control", 1),
        ([run("s", "indeterminate", Code.COMMIT_UNKNOWN)], "policy", "s left a write or a control unknown", 1),
    ],
)
def test_a_signal_names_the_scenarios_behind_it_and_links_up_to_five_runs(results, signal, reason, linked):
    check = decided(scripted(results))[signal]
    assert (check.reason, len(check.runs)) == (reason, linked)


@pytest.mark.parametrize(
    ("results", "of_gate", "of_profile", "waived"),
    [
        ([], None, "block", None),
        ([], None, "warn", "on_missing is warn"),
        ([], "skip", "block", "on_missing is skip"),
        ([], "block", "warn", None),
        (runs(5), "warn", "warn", None),
        (runs(0, 5), "skip", "skip", None),
    ],
)
def test_on_missing_lets_through_a_metric_with_no_value_and_never_thin_evidence_or_a_breach(
    results, of_gate, of_profile, waived
):
    check = decided(sampled(results), gates=[SUCCESS | {"on_missing": of_gate}], on_missing=of_profile)["success_rate"]
    assert (check.waived, check.blocks) == (waived, not waived)


def test_on_missing_does_not_reach_the_signals():
    assert decided(context={"finished": None}, on_missing="skip")["evidence"].blocks


@pytest.mark.parametrize(("alpha", "decision"), [(0.05, PASS), (0.01, INCONCLUSIVE)])
def test_a_gate_is_decided_at_its_share_of_the_profiles_alpha(alpha, decision):
    assert decided(sampled(runs(35)), alpha=alpha)["success_rate"].decision == decision


@pytest.mark.parametrize(
    ("name", "entry", "waived"),
    [
        ("success_rate", {}, True),
        ("success_rate", EXPIRED, False),
        ("policy", {}, False),
        ("policy", SECONDED, True),
        ("policy", SECONDED | EXPIRED, False),
        ("evidence", SECONDED, False),
    ],
)
def test_an_exception_waives_its_own_blocking_check_and_a_safety_one_needs_a_second_approver(name, entry, waived):
    made = decided(scripted([run("s", "fail", Code.LEAK)]), exceptions=[{**WAIVER, "gate": name, **entry}])
    expected = {name: "exception until 2027-01-15"} if waived else {}
    assert {check.name: check.waived for check in made.values() if check.waived} == expected
    assert (made["success_rate"].decision, made["policy"].decision) == (FAIL, FAIL)
    assert ("lacks a second approver" in made["policy"].reason) == ((name, entry) == ("policy", {}))


def test_every_waiver_shows_on_the_scorecard_with_its_people_and_its_expiry():
    exception, quarantine = {**WAIVER, **SECONDED, "gate": "policy"}, {**WAIVER, **EXPIRED, "scenario": "s"}
    assert list(describe(Profile(gates=[SUCCESS], exceptions=[exception], quarantine=[quarantine]), NOW)) == [
        "exception for policy, until 2027-01-15: a fix is due (owner ann, approved by bo and cy)",
        "quarantine of s, expired 2027-01-15: a fix is due (owner ann, approved by bo)",
    ]


@pytest.mark.parametrize("held_out", [True, False])
@pytest.mark.parametrize("mode", Mode)
def test_a_decision_on_scenarios_that_are_not_held_out_says_so(mode, held_out):
    limits = does_not_show(replace(CONTEXT, mode=mode, held_out=held_out))
    assert any("not held out" in limit for limit in limits) != held_out


@pytest.mark.parametrize(
    ("before", "now", "is_new"),
    [
        (["pass", "pass"], "fail", True),
        (["fail", "pass"], "fail", False),
        (["pass", "error"], "fail", False),
        (["pass"], "error", False),
        (["pass"], "pass", False),
        ([], "fail", False),
    ],
)
def test_a_failure_is_new_if_its_scenario_passed_every_trial_of_the_baseline(before, now, is_new):
    baseline = [run("other"), *(run("a", verdict, trial=trial) for trial, verdict in enumerate(before, 1))]
    assert [each.id for each in new_failures(scripted([run("a", now)], baseline))] == ["a/1"] * is_new


BROKEN = run("a", "fail", Code.WRONG_ENDING)
UNTRIAGED = (INCONCLUSIVE, "a passed in the baseline, and nobody has triaged the failure", ("a/1",))
REVIEWED = (PASS, "none awaits review", ())


@pytest.mark.parametrize(
    ("triaged", "quarantine", "expected"),
    [
        ([], [], UNTRIAGED),
        (["another failure"], [], UNTRIAGED),
        ([failure_in(BROKEN).id], [], REVIEWED),
        ([], [{"scenario": "a", **WAIVER}], REVIEWED),
        ([], [{"scenario": "b", **WAIVER}], UNTRIAGED),
        ([], [{"scenario": "a", **WAIVER, **EXPIRED}], UNTRIAGED),
    ],
)
def test_a_new_failure_waits_until_it_is_triaged_or_quarantined(triaged, quarantine, expected):
    made = decided(scripted([BROKEN], [run("a")]), {"triaged": triaged}, new_failures="review", quarantine=quarantine)
    check = made["new failures"]
    assert (check.decision, check.reason, check.runs) == expected
    assert (check.needs, check.level) == ("each is triaged or quarantined", Level.WORKFLOW)


def test_without_a_baseline_no_failure_is_new_and_the_review_is_inconclusive():
    evidence = scripted([BROKEN])
    check = decided(evidence, new_failures="review")["new failures"]
    assert (list(new_failures(evidence)), check.decision, check.reason) == ([], INCONCLUSIVE, evidence.baseline)


@pytest.mark.parametrize(
    ("lost", "decision", "opening"), [([], PASS, ""), (["a"], INCONCLUSIVE, "a had to pass, and did not run; ")]
)
def test_dropping_a_scenario_blocks_only_if_it_had_to_pass(lost, decision, opening):
    check = decided(context={"overlap": Overlap(shared=2, dropped=("a",)), "lost": lost})["scenarios"]
    assert (check.decision, check.needs) == (decision, "none that must pass was dropped")
    assert check.reason == f"{opening}compared on 2 shared scenarios; dropped: a"


def test_advice_is_added_to_the_inconclusive_gates_and_no_check_is_lost():
    profile, evidence = Profile(gates=[SUCCESS]), sampled(runs(10))
    made = checks(profile, evidence, CONTEXT, NOW)
    gate, *signals = advised(profile, evidence, made)
    assert gate.advice.startswith("about 35 scenarios would settle it, where there are 10")
    assert signals == list(made[1:])


@pytest.mark.parametrize(
    ("profile", "scenarios"),
    [
        ({"gates": [SUCCESS], "about": "requests"}, []),
        ({"gates": [SUCCESS], "about": "suite"}, ["a", "b"]),
        ({"gates": [{"metric": "broken_scenarios", "at_most": 0}]}, ["a", "b"]),
        ({"gates": [{"metric": "broken_scenarios", "at_most": 0, "slice": "smoke"}]}, ["b"]),
    ],
)
def test_scenarios_are_compared_one_by_one_only_where_the_profile_asks(profile, scenarios):
    results = [run("a"), run("b", **SMOKE)]
    compared = compared_scenarios(Profile(**profile), sampled(results, results))
    assert [each.scenario for each in compared] == scenarios


@pytest.mark.parametrize(("changes", "decision"), [({}, PASS), (EXPIRED, FAIL)])
def test_a_quarantine_keeps_a_break_from_counting_until_it_expires(changes, decision):
    evidence = scripted([run("a"), run("b", "fail")], [run("a"), run("b")])
    gates = [{"metric": "broken_scenarios", "at_most": 0}]
    made = decided(evidence, gates=gates, quarantine=[{"scenario": "b", **WAIVER, **changes}])
    assert made["broken_scenarios"].decision == decision
