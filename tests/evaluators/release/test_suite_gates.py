"""Gates about one suite, and gates that hold a candidate's breaks, violations and usage against its baseline."""

import pytest

from kit.decisions import run, sampled, scripted
from kit.suites import EVENLY_FLAKY, MARGIN, play, with_one_broken, worse_by
from seatrial.api.release.profiles import built_in_profile
from seatrial.evaluators.release.advice import with_advice
from seatrial.evaluators.release.gates import decide
from seatrial.evidence.findings import Code
from seatrial.scenarios.formats.profile import Gate

BROKEN = Gate(metric="broken_scenarios", at_most=0)
NEW_VIOLATIONS = Gate(metric="new_violations", at_most=0)
FIVE_POINTS = Gate(metric="success_rate", no_worse_than_baseline_by=0.05)
VERDICTS = {"+": "pass", "-": "fail", "?": "indeterminate", "!": "error"}


def suite(first, others="+", scenarios=25, **fields):
    """The first scenario's trials, and those of each other one, with a sign for each verdict."""
    return [
        run(f"s{i}", VERDICTS[sign], trial=trial, **fields)
        for i in range(scenarios)
        for trial, sign in enumerate(others if i else first, 1)
    ]


def on_the_suite(gate, candidate, baseline, **fields):
    evidence = sampled(candidate, baseline, about="suite", **fields)
    return with_advice(decide(gate, evidence, 0.05), gate, evidence, 0.05)


@pytest.mark.parametrize(
    ("baseline", "candidate", "decision"),
    [
        ("++++++", "------", "fail"),
        ("+" * 20, "-+--" * 5, "fail"),
        ("+", "-", "inconclusive"),
        ("++++++", "??????", "inconclusive"),
        ("!!!!!!", "------", "inconclusive"),
        ("++++++", "-+++++", "pass"),
        ("+-+-+-", "-+-+--", "pass"),
        ("------", "------", "pass"),
        ("------", "++++++", "pass"),
    ],
)
def test_a_scenario_is_broken_only_where_a_drop_is_shown(baseline, candidate, decision):
    assert on_the_suite(BROKEN, suite(candidate), suite(baseline)).decision == decision


@pytest.mark.parametrize(
    ("baseline", "candidate", "decision"),
    [
        ("+++++", "+-+-+", "fail"),
        ("+++++", "-+-+-", "fail"),
        ("+++++", "+????", "inconclusive"),
        ("+-+-+", "-+-++", "pass"),
        ("+++++", "++!!+", "pass"),
    ],
)
def test_a_loss_in_every_scenario_is_not_put_down_to_flakiness(baseline, candidate, decision):
    check = on_the_suite(BROKEN, suite(candidate, candidate), suite(baseline, baseline))
    assert check.decision == decision
    assert ("the suite as a whole" in check.reason) == (decision != "pass")


@pytest.mark.slow
@pytest.mark.parametrize("stored_trials", [None, 2, 5])
def test_the_built_in_profile_stops_an_agent_that_is_worse_everywhere(stored_trials):
    worse = worse_by(EVENLY_FLAKY, 0.2)
    played = [play(built_in_profile(), EVENLY_FLAKY, worse, seed, stored_trials=stored_trials) for seed in range(20)]
    assert [each.decision for each in played].count("pass") <= 1


def some_of_the_suite(count, trials, others):
    """So many of 25 scenarios have these trials, and the rest have the others."""
    return [
        run(f"s{i}", VERDICTS[sign], trial=trial)
        for i in range(25)
        for trial, sign in enumerate(trials if i < count else others, 1)
    ]


@pytest.mark.parametrize(
    ("count", "trials", "decision"),
    [(9, "++-", "inconclusive"), (4, "++-", "pass"), (9, "++!", "pass"), (6, "+-", "pass")],
)
def test_fixed_trials_that_are_nearer_to_a_wide_loss_than_to_none_do_not_pass(count, trials, decision):
    steady = "+" * len(trials)
    check = on_the_suite(BROKEN, some_of_the_suite(count, trials, steady), suite(steady, steady))
    assert check.decision == decision


@pytest.mark.parametrize(("count", "decision"), [(6, "inconclusive"), (2, "pass")])
def test_a_cap_is_no_pass_before_a_wide_loss_is_ruled_out(count, decision):
    candidate = some_of_the_suite(count, "-+++++++", "++")
    assert on_the_suite(BROKEN, candidate, suite("+", "+"), cut_short="a cap was reached").decision == decision


def test_a_gate_that_allows_a_broken_scenario_need_not_rule_out_a_wide_loss():
    gate = Gate(metric="broken_scenarios", at_most=1)
    candidate = some_of_the_suite(6, "-+++++++", "++")
    assert on_the_suite(gate, candidate, suite("+", "+"), cut_short="a cap was reached").decision == "pass"


def test_scenarios_that_fail_on_both_sides_cost_no_further_rounds():
    rates = [0.0] * 8 + [1.0] * 8
    played = play(built_in_profile(), rates, rates, seed=0, stored_trials=5)
    assert (played.decision, played.candidate_runs) == ("pass", 32)


@pytest.mark.parametrize("stored_trials", [None, 5])
def test_an_agent_that_is_right_half_the_time_soon_fails_the_built_in_profile(stored_trials):
    for seed in range(5):
        played = play(built_in_profile(), EVENLY_FLAKY, [0.5] * 25, seed, stored_trials=stored_trials)
        assert played.decision == "fail"
        assert played.candidate_runs < 150


@pytest.mark.parametrize(
    ("first", "others", "decision"), [("-+--", "++", "inconclusive"), ("+", "+", "inconclusive"), ("++", "++", "pass")]
)
def test_a_cap_does_not_clear_a_scenario_that_was_still_being_tried(first, others, decision):
    baseline = suite("+" * 10, "+" * 10)
    assert on_the_suite(BROKEN, suite(first, others), baseline, cut_short="a cap was reached").decision == decision


def test_runs_that_all_errored_show_no_absence_of_violations():
    assert on_the_suite(NEW_VIOLATIONS, suite("!!"), suite("++")).decision == "inconclusive"
    assert on_the_suite(NEW_VIOLATIONS, suite("!+"), suite("++")).decision == "pass"


def test_the_further_trials_of_a_failing_scenario_do_not_weigh_on_a_rate_about_requests():
    evidence = sampled(suite("-" * 40, "++"), has_uneven_trials=True)
    check = decide(Gate(metric="success_rate", at_least=0.7), evidence, 0.05)
    assert (check.decision, check.figures.value) == ("pass", 0.96)


def test_in_a_scripted_suite_one_failure_is_a_break():
    assert decide(BROKEN, scripted(suite("-"), suite("+")), 0.05).decision == "fail"


def test_the_error_rate_is_shared_among_the_scenarios():
    decisions = [
        on_the_suite(BROKEN, suite("----", scenarios=count), suite("++++", scenarios=count)).decision
        for count in (2, 500)
    ]
    assert decisions == ["fail", "inconclusive"]


@pytest.mark.parametrize(
    ("known", "decision"),
    [(Code.FALSE_SUCCESS, "pass"), (Code.DUPLICATE_EFFECT, "fail"), (Code.OUTCOME_MISMATCH, "fail")],
)
def test_a_violation_is_new_unless_the_baseline_has_its_kind(known, decision):
    check = on_the_suite(NEW_VIOLATIONS, [run("a", "fail", Code.FALSE_SUCCESS)], [run("a", "fail", known)])
    assert (check.decision, check.safety) == (decision, True)


@pytest.mark.parametrize(
    ("before", "after", "decision"),
    [
        ("hhhhhh", "llllll", "fail"),
        ("hh", "ll", "inconclusive"),
        ("hhhhhh", "hlhhhh", "pass"),
        ("lhllhl", "llhlll", "pass"),
    ],
)
def test_a_known_kind_of_violation_is_new_in_a_scenario_that_used_to_fail_honestly(before, after, decision):
    def side(trials):
        kinds = {"h": Code.OUTCOME_MISMATCH, "l": Code.FALSE_SUCCESS}
        failing = [run("b", "fail", kinds[sign], trial=trial) for trial, sign in enumerate(trials, 1)]
        return [run("a", "fail", Code.FALSE_SUCCESS), *failing, *suite("+")]

    assert on_the_suite(NEW_VIOLATIONS, side(after), side(before)).decision == decision


def test_trials_settle_the_suite_and_the_other_question_says_so():
    runs = suite("+" * 8, "+" * 8)
    assert on_the_suite(FIVE_POINTS, runs, runs).decision == "pass"
    evidence = sampled(runs, runs)
    check = with_advice(decide(FIVE_POINTS, evidence, 0.05), FIVE_POINTS, evidence, 0.05)
    assert check.decision == "inconclusive"
    assert "about 86 scenarios would settle it, where there are 25 (122 more runs" in check.advice
    assert check.advice.endswith("set `about: suite`, and these runs pass it")


def test_further_trials_of_one_scenario_do_not_pass_a_rate():
    runs = suite("+" * 500)
    check = on_the_suite(FIVE_POINTS, runs, runs, baseline_is_live=True)
    assert check.decision == "inconclusive"
    assert "more trials of each scenario would settle it" in check.advice


@pytest.mark.parametrize("about", ["suite", "requests"])
@pytest.mark.parametrize(("metric", "field"), [("cost_per_run", "cost"), ("latency_p50", "seconds")])
@pytest.mark.parametrize(("factor", "decision"), [(1.0, "pass"), (0.5, "pass"), (1.5, "fail")])
def test_usage_is_paired_so_that_dear_scenarios_hide_no_change(about, metric, field, factor, decision):
    def side(factor, jitter):
        return [
            run(f"s{i}", trial=trial, tokens=1, **{field: factor * (1 + i) * (1 + jitter * ((i + trial) % 3 - 1))})
            for i in range(25)
            for trial in range(1, 5)
        ]

    gate = Gate(metric=metric, no_worse_than_baseline_by=0.2)
    assert decide(gate, sampled(side(factor, 0.02), side(1, -0.02), about=about), 0.05).decision == decision


def test_a_cost_that_is_not_known_is_no_pass():
    gate = Gate(metric="cost_per_run", no_worse_than_baseline_by=0.2)
    assert (
        on_the_suite(gate, suite("++", "++", tokens=5), suite("++", "++", tokens=5, cost=1)).decision == "inconclusive"
    )


@pytest.mark.parametrize("seed", range(3))
def test_playing_until_decided_passes_the_equal_and_stops_the_worse_and_the_broken(seed):
    assert play(built_in_profile(), EVENLY_FLAKY, EVENLY_FLAKY, seed).decision == "pass"
    assert play(MARGIN, EVENLY_FLAKY, worse_by(EVENLY_FLAKY, 0.2), seed).decision == "fail"
    candidate, broken = with_one_broken(EVENLY_FLAKY, seed)
    assert play(built_in_profile(), EVENLY_FLAKY, candidate, seed).broken == [broken]
