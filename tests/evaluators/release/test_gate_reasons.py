"""What a gate tells its reader: the reason, the runs to look at, and the further evidence that would decide it."""

import pytest

from kit.decisions import run, sampled, scripted
from seatrial.evaluators.release.gates import decide
from seatrial.evidence.findings import Code
from seatrial.scenarios.formats.profile import Gate

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
LARGER_BASELINE = "store the baseline with more trials, or give `run --until-decided` both agents"
RETRY = "after a cap, `seatrial retry` goes on under a higher one"
A_FEW_TRIALS = "a few more trials of those would settle it, which `run --until-decided` plays"
SUCCESS = {"metric": "success_rate", "at_least": 0.9}
LOOPS = {"metric": "loop_rate", "at_most": 0.1}
LEAKS = {"metric": "leak_rate", "at_most": 0.1, "safety": True}
MARGIN = {"metric": "success_rate", "no_worse_than_baseline_by": 0.05}
BROKEN = {"metric": "broken_scenarios", "at_most": 0}
VIOLATIONS = {"metric": "new_violations", "at_most": 0}
TOKENS = {"metric": "tokens_per_run", "no_worse_than_baseline_by": 0.1}
HOSTILE = {"layer": "input", "risk": "injection", "hostile": True, "blocked": True}
OUTCOMES = {"+": ["pass"], "-": ["fail"], "?": ["indeterminate"], "!": ["error"], "L": ["fail", Code.LEAK]}


def suite(first, others=None, scenarios=10, **fields):
    """The first scenario's trials, and those of each other one, with a sign for each outcome."""
    results = []
    for i in range(scenarios):
        signs = others if i and others else first
        results += [run(f"s{i}", *OUTCOMES[sign], trial=trial, **fields) for trial, sign in enumerate(signs, 1)]
    return results


def spending(*tokens, trials=1):
    return [
        run(f"s{i}", trial=trial + 1, tokens=spent + trial) for i, spent in enumerate(tokens) for trial in range(trials)
    ]


def on_suite(candidate, baseline=None, **fields):
    return sampled(candidate, baseline, about="suite", **fields)


USUAL, UNEVEN = spending(*[100] * 10), spending(*[70, 150] * 5)
COLUMNS = ("gate", "evidence", "decision", "reason", "details")
DETAILS = {"more_trials", "is_estimated", "runs_needed", "advice", "runs", "missing"}


def explained(gate, evidence):
    """Returns a gate's decision, its reason, and those of its details that differ from their defaults."""
    check = decide(Gate(**gate), evidence, 0.05)
    if gate["metric"] in ("broken_scenarios", "new_violations") and check.reason != "no scenario is on both sides":
        assert check.figures.units
    if gate == MARGIN and check.reason != "no scenario is on both sides":
        assert f"{check.comparison.delta:+.1%}" in check.reason
    fields = type(check).model_fields
    details = {name: getattr(check, name) for name in DETAILS if getattr(check, name) != fields[name].default}
    return check.decision, check.reason, details


@pytest.mark.parametrize(
    COLUMNS,
    [
        (
            SUCCESS,
            on_suite(suite("++")),
            INCONCLUSIVE,
            "it is 100.0% (76.8% to 100.0%), which 20 runs cannot tell from 90.0%",
            {"more_trials": 4},
        ),
        (SUCCESS, on_suite(suite("+" * 10)), PASS, "it is 100.0% (94.7% to 100.0%)", {}),
        (
            SUCCESS,
            on_suite(suite("----", "+-+-")),
            FAIL,
            "it is 45.0% (23.6% to 70.1%)",
            {"runs": ("s0/1", "s0/2", "s0/3", "s0/4", "s1/2")},
        ),
        (
            SUCCESS,
            on_suite(suite("--", "++")),
            INCONCLUSIVE,
            "it is 90.0% (62.2% to 100.0%), which 20 runs cannot tell from 90.0%",
            {"more_trials": 1, "is_estimated": False},
        ),
        (
            LOOPS,
            on_suite(suite("++")),
            INCONCLUSIVE,
            "it is 0.0% (0.0% to 23.2%), which 20 runs cannot tell from 10.0%",
            {"more_trials": 4},
        ),
        (LOOPS | {"at_most": 0.3}, on_suite(suite("+++")), PASS, "it is 0.0% (0.0% to 16.3%)", {}),
        (
            SUCCESS | {"at_least": 1},
            on_suite(suite("++")),
            INCONCLUSIVE,
            "it is 100.0% (76.8% to 100.0%), which 20 runs cannot tell from 100.0%",
            {"advice": "no sample can show exactly 100%, so allow a little"},
        ),
        (
            LOOPS | {"at_most": 0},
            on_suite(suite("++")),
            INCONCLUSIVE,
            "it is 0.0% (0.0% to 23.2%), which 20 runs cannot tell from 0.0%",
            {"advice": "no sample can show exactly 0%, so allow a little"},
        ),
        (
            {"metric": "tokens_per_run", "at_most": 110},
            on_suite(UNEVEN),
            INCONCLUSIVE,
            "it is 110 (78 to 142), which 10 scenarios cannot tell from 110",
            {"more_trials": 1, "is_estimated": False},
        ),
        (
            {"metric": "tokens_per_run", "at_most": 50},
            on_suite(spending(*[100] * 10, trials=3)),
            FAIL,
            "it is 101 (101 to 101); over budget needs a person, who can grant an exception",
            {},
        ),
        (
            {"metric": "latency_p95", "at_most": 5},
            on_suite(suite("+", seconds=1)),
            INCONCLUSIVE,
            "it is insufficient data",
            {"more_trials": 1, "is_estimated": False, "missing": True},
        ),
        (
            SUCCESS,
            sampled(suite("+-+", "+")),
            INCONCLUSIVE,
            "it is 91.7% (66.2% to 100.0%), which 10 scenarios cannot tell from 90.0%",
            {"runs_needed": 1245},
        ),
        (
            LEAKS,
            on_suite(suite("++", guardrail=HOSTILE, scenarios=4)),
            INCONCLUSIVE,
            "none in 8 runs, which bounds it at 31.2%",
            {"more_trials": 6},
        ),
        (LEAKS, on_suite(suite("+++", guardrail=HOSTILE)), PASS, "none in 30 runs, which bounds it at 9.5%", {}),
        (
            LEAKS | {"at_most": 0},
            on_suite(suite("++", guardrail=HOSTILE)),
            INCONCLUSIVE,
            "none in 20 runs, which bounds it at 13.9%",
            {"advice": "no sample can show exactly 0%, so allow a little"},
        ),
    ],
)
def test_a_bound_says_what_was_seen_and_what_would_decide_it(gate, evidence, decision, reason, details):
    assert explained(gate, evidence) == (decision, reason, details)


@pytest.mark.parametrize(
    COLUMNS,
    [
        (
            SUCCESS | {"at_least": 0.3, "min_runs": 65},
            on_suite(suite("+++")),
            INCONCLUSIVE,
            "it needs 65 runs and has 30",
            {"more_trials": 4},
        ),
        (
            SUCCESS | {"at_least": 0.3, "min_trials": 5},
            on_suite(suite("+++")),
            INCONCLUSIVE,
            "it needs 5 trials of each scenario",
            {"more_trials": 2},
        ),
        (
            SUCCESS | {"at_least": 0.3, "max_width": 0.01},
            on_suite(suite("+++")),
            INCONCLUSIVE,
            "its interval is wider than 0.01",
            {"more_trials": 1},
        ),
        (
            SUCCESS | {"at_least": 0.3, "min_scenarios": 11},
            on_suite(suite("+++")),
            INCONCLUSIVE,
            "it needs 11 scenarios and has 10",
            {},
        ),
        (
            SUCCESS | {"min_runs": 21, "min_trials": 3},
            on_suite(suite("++")),
            INCONCLUSIVE,
            (
                "it is 100.0% (76.8% to 100.0%), which 20 runs cannot tell from 90.0%; it needs 21 runs and has "
                "20; it needs 3 trials of each scenario"
            ),
            {"more_trials": 4},
        ),
    ],
)
def test_an_unmet_minimum_asks_for_trials_only_where_they_help(gate, evidence, decision, reason, details):
    assert explained(gate, evidence) == (decision, reason, details)


@pytest.mark.parametrize(
    COLUMNS,
    [
        (
            MARGIN,
            on_suite(suite("++"), suite("++"), baseline_is_live=True),
            INCONCLUSIVE,
            "+0.0% over 20 trials (-23.2% to +23.2%)",
            {"more_trials": 9},
        ),
        (
            MARGIN,
            on_suite(suite("++"), suite("+++")),
            INCONCLUSIVE,
            "+0.0% over 20 trials (-23.2% to +23.2%)",
            {"more_trials": 9},
        ),
        (
            MARGIN,
            on_suite(suite("++"), suite("++")),
            INCONCLUSIVE,
            "+0.0% over 20 trials (-23.2% to +23.2%)",
            {"more_trials": 9},
        ),
        (
            MARGIN,
            on_suite(suite("+-"), suite("+-")),
            INCONCLUSIVE,
            "+0.0% over 20 trials (-23.2% to +23.2%)",
            {"advice": f"the baseline's 2 trials of each scenario cannot settle it: {LARGER_BASELINE}"},
        ),
        (
            MARGIN,
            on_suite(suite("-+", "++"), suite("++"), baseline_is_live=True),
            INCONCLUSIVE,
            "-5.0% over 20 trials (-30.8% to +20.4%)",
            {"more_trials": 1, "is_estimated": False},
        ),
        (
            MARGIN,
            on_suite(suite("---"), suite("+++")),
            FAIL,
            "it is shown to be worse: -100.0% over 30 trials (-100.0% to -67.4%)",
            {"runs": ("s0/1", "s0/2", "s0/3", "s1/1", "s1/2")},
        ),
        (
            MARGIN,
            on_suite(suite("+" * 10), suite("+" * 10)),
            INCONCLUSIVE,
            "+0.0% over 100 trials (-5.3% to +5.3%)",
            {"more_trials": 4},
        ),
        (
            MARGIN,
            on_suite(suite("+" * 10, scenarios=9), suite("+" * 10)),
            INCONCLUSIVE,
            "+0.0% over 90 trials (-5.9% to +5.9%)",
            {"more_trials": 5},
        ),
        (MARGIN, on_suite([run("other")], suite("+")), INCONCLUSIVE, "no scenario is on both sides", {}),
        (
            MARGIN,
            scripted(suite("-", "+"), suite("+")),
            FAIL,
            "0 better and 1 worse, of 10 scenarios: -10.0%",
            {"runs": ("s0/1",)},
        ),
        (
            MARGIN,
            scripted(suite("-", "+"), suite("!", "+")),
            INCONCLUSIVE,
            (
                "0 better and 0 worse, of 10 scenarios: +0.0%, where 10.0% of the baseline errored or could not "
                "be judged"
            ),
            {},
        ),
        (
            MARGIN,
            sampled(suite("+"), suite("+")),
            INCONCLUSIVE,
            "0 better and 0 worse, of 10 scenarios: +0.0% (-35.5% to +35.5%)",
            {"runs_needed": 86},
        ),
        (MARGIN, on_suite(suite("+" * 16), suite("+" * 16)), PASS, "+0.0% over 160 trials (-3.4% to +3.4%)", {}),
        (
            MARGIN,
            on_suite(suite("+" * 16, scenarios=9), suite("+" * 16)),
            INCONCLUSIVE,
            "+0.0% over 144 trials (-3.8% to +3.8%), but some scenarios were not run",
            {},
        ),
    ],
)
def test_a_margin_says_how_the_sides_differ_and_what_would_decide_it(gate, evidence, decision, reason, details):
    assert explained(gate, evidence) == (decision, reason, details)


@pytest.mark.parametrize(
    COLUMNS,
    [
        (BROKEN, on_suite(suite("------", "+"), suite("++++++", "+")), FAIL, "s0", {"runs": ("s0/1",)}),
        (BROKEN | {"at_most": 1}, on_suite(suite("------", "+"), suite("++++++", "+")), PASS, "1 of 10 scenarios", {}),
        (
            BROKEN,
            on_suite(suite("------", "+"), suite("++++++", "+"), quarantined={"s0"}),
            PASS,
            "0 of 10 scenarios",
            {},
        ),
        (
            BROKEN,
            on_suite(suite("-", "+"), suite("+")),
            INCONCLUSIVE,
            "the candidate never passed s0, which may be broken",
            {"advice": A_FEW_TRIALS, "runs": ("s0/1",)},
        ),
        (
            BROKEN,
            on_suite(suite("--", "+"), suite("+")),
            INCONCLUSIVE,
            "the candidate never passed s0, which may be broken",
            {"advice": A_FEW_TRIALS, "runs": ("s0/1",)},
        ),
        (
            BROKEN,
            on_suite(suite("-----", "+"), suite("+")),
            INCONCLUSIVE,
            "the candidate never passed s0, which may be broken",
            {"advice": f"the baseline has too few runs of those to show it: {LARGER_BASELINE}", "runs": ("s0/1",)},
        ),
        (
            BROKEN,
            on_suite(suite("----", "+"), suite("+")),
            INCONCLUSIVE,
            "the candidate never passed s0, which may be broken",
            {"advice": A_FEW_TRIALS, "runs": ("s0/1",)},
        ),
        (
            BROKEN,
            on_suite(suite("-", "+"), suite("+"), cut_short="a cap was reached"),
            INCONCLUSIVE,
            "the candidate never passed s0, which may be broken",
            {"advice": f"a cap was reached; {RETRY}", "runs": ("s0/1",)},
        ),
        (BROKEN, on_suite(suite("?", "+"), suite("+")), INCONCLUSIVE, "no run of s0 was decided", {"runs": ("s0/1",)}),
        (BROKEN, on_suite(suite("+", scenarios=9), suite("+")), INCONCLUSIVE, "s9 did not run", {}),
        (BROKEN, on_suite(suite("-"), suite("-")), INCONCLUSIVE, "no run passed, on either side", {}),
        (BROKEN, on_suite([run("other")], suite("+")), INCONCLUSIVE, "no scenario is on both sides", {}),
        (
            BROKEN,
            on_suite(suite("+--+-", "+-+-+"), suite("+++++")),
            FAIL,
            (
                "the suite as a whole is worse: it passed 29 of 50 runs and the baseline 50, and it lost most in"
                " s0, s1, s2, s3, s4, s5, s6, s7, s8, s9"
            ),
            {"runs": ("s0/2", "s1/2", "s2/2", "s3/2", "s4/2")},
        ),
        (
            BROKEN,
            on_suite(suite("+????"), suite("+++++")),
            INCONCLUSIVE,
            (
                "the suite as a whole looks worse: it passed 10 of 50 runs and the baseline 50, and it lost most"
                " in s0, s1, s2, s3, s4, s5, s6, s7, s8, s9"
            ),
            {
                "advice": "the loss is in runs that could not be judged, so see why those were unclear",
                "runs": ("s0/2", "s1/2", "s2/2", "s3/2", "s4/2"),
            },
        ),
        (
            BROKEN,
            on_suite(suite("+-", scenarios=12), suite("++", scenarios=12)),
            INCONCLUSIVE,
            (
                "the suite as a whole looks worse: it passed 12 of 24 runs and the baseline 24, and it lost most"
                " in s0, s1, s2, s3, s4, s5, s6, s7, s8, s9 and 2 more"
            ),
            {
                "advice": "more trials on both sides would settle it, and so would a margin on `success_rate`",
                "runs": ("s0/2", "s1/2", "s2/2", "s3/2", "s4/2"),
            },
        ),
        (
            BROKEN,
            on_suite(suite("+-", scenarios=12), suite("++", scenarios=12), cut_short="a cap was reached"),
            INCONCLUSIVE,
            (
                "the suite as a whole looks worse: it passed 12 of 24 runs and the baseline 24, and it lost most"
                " in s0, s1, s2, s3, s4, s5, s6, s7, s8, s9 and 2 more"
            ),
            {"advice": f"a cap was reached; {RETRY}", "runs": ("s0/2", "s1/2", "s2/2", "s3/2", "s4/2")},
        ),
        (
            BROKEN,
            on_suite(suite("+-", "+-", scenarios=8), suite("++", scenarios=8), cut_short="a cap was reached"),
            INCONCLUSIVE,
            "a cap was reached before it had tried s0, s1, s2, s3, s4, s5, s6, s7 often enough",
            {"advice": RETRY},
        ),
        (
            BROKEN,
            on_suite(suite("-+--", "++"), suite("+" * 10), cut_short="a cap was reached"),
            INCONCLUSIVE,
            "a cap was reached before it had tried s0 often enough",
            {"advice": RETRY},
        ),
    ],
)
def test_the_gate_on_breaks_names_the_scenarios_and_the_next_step(gate, evidence, decision, reason, details):
    assert explained(gate, evidence) == (decision, reason, details)


@pytest.mark.parametrize(
    COLUMNS,
    [
        (
            VIOLATIONS,
            on_suite(suite("+L", "+"), suite("+")),
            FAIL,
            "leak in s0, which the baseline never showed",
            {"runs": ("s0/2",)},
        ),
        (VIOLATIONS | {"at_most": 1}, on_suite(suite("+L", "+"), suite("+")), PASS, "1 of 11 runs", {}),
        (
            VIOLATIONS,
            on_suite(suite("LLLLLL", "+"), [*suite("------", "+"), run("old", *OUTCOMES["L"])]),
            FAIL,
            "s0 has a violation in 6 of 6 runs and the baseline in 0 of 6",
            {"runs": ("s0/1", "s0/2", "s0/3", "s0/4", "s0/5")},
        ),
        (
            VIOLATIONS,
            on_suite(suite("L", "+"), [*suite("-", "+"), run("old", *OUTCOMES["L"])]),
            INCONCLUSIVE,
            "s0 has a violation in 1 of 1 run and the baseline in 0 of 1, which may be new",
            {"advice": A_FEW_TRIALS, "runs": ("s0/1",)},
        ),
        (
            VIOLATIONS,
            on_suite(suite("!", "+"), suite("+")),
            INCONCLUSIVE,
            "none was seen, but every run of s0 errored or was not made",
            {},
        ),
        (VIOLATIONS, on_suite(suite("!", "+"), suite("+"), quarantined={"s0"}), PASS, "0 of 10 runs", {}),
    ],
)
def test_the_gate_on_violations_says_which_are_new(gate, evidence, decision, reason, details):
    assert explained(gate, evidence) == (decision, reason, details)


@pytest.mark.parametrize(
    COLUMNS,
    [
        (TOKENS, scripted(spending(110), spending(100)), PASS, "it is 110 against 100: +10.0%", {}),
        (
            TOKENS,
            scripted(spending(111), spending(100)),
            FAIL,
            "it is 111 against 100: +11.0%; over budget needs a person, who can grant an exception",
            {},
        ),
        (
            TOKENS,
            scripted(spending(0), spending(0)),
            INCONCLUSIVE,
            "it was not measured above zero on both sides",
            {"missing": True},
        ),
        (
            TOKENS | {"metric": "cost_per_run"},
            scripted(spending(100), spending(100)),
            INCONCLUSIVE,
            "some runs have no known price",
            {"missing": True},
        ),
        (TOKENS, sampled(spending(*[100, 102] * 5), USUAL), PASS, "it is 101 against 100: +1.0% (+0.2% to +1.8%)", {}),
        (
            TOKENS,
            sampled(spending(*[200, 210] * 5), USUAL),
            FAIL,
            (
                "it is 205 against 100: +105.0% (+101.2% to +108.8%); over budget needs a person, who can grant "
                "an exception"
            ),
            {},
        ),
        (
            TOKENS,
            sampled(spending(*[70, 130] * 5), USUAL),
            INCONCLUSIVE,
            "it is 100 against 100: +0.0% (-20.5% to +25.8%)",
            {"runs_needed": 58},
        ),
        (
            TOKENS,
            sampled(spending(100), spending(100)),
            INCONCLUSIVE,
            "it is 100 against 100: +0.0%",
            {"runs_needed": 2},
        ),
        (
            TOKENS,
            on_suite(spending(*[70, 130] * 5), USUAL),
            INCONCLUSIVE,
            "it is 100 against 100: +0.0% (-23.8% to +31.3%)",
            {"advice": f"the baseline has too few runs: {LARGER_BASELINE}"},
        ),
        (
            TOKENS,
            on_suite(spending(*[70, 130] * 5), spending(*[100] * 10, trials=2)),
            INCONCLUSIVE,
            "it is 100 against 100: +0.0% (-23.8% to +31.3%)",
            {"more_trials": 8},
        ),
        (
            TOKENS,
            on_suite(spending(*[60, 140] * 5, trials=2), spending(*[100] * 10, trials=2), baseline_is_live=True),
            INCONCLUSIVE,
            "it is 100.5 against 100.5: +0.0% (-23.7% to +31.0%)",
            {"more_trials": 15},
        ),
    ],
)
def test_a_margin_on_usage_gives_both_sides_and_the_evidence_that_it_lacks(gate, evidence, decision, reason, details):
    assert explained(gate, evidence) == (decision, reason, details)


@pytest.mark.parametrize(
    ("gate", "found", "of", "unit"),
    [
        (BROKEN, 1, 10, "scenario"),
        (BROKEN | {"at_most": 1}, 1, 10, "scenario"),
        (VIOLATIONS, 6, 15, "run"),
        (VIOLATIONS | {"at_most": 6}, 6, 15, "run"),
    ],
)
def test_a_gate_that_counts_gives_its_count_and_its_total(gate, found, of, unit):
    figures = decide(Gate(**gate), on_suite(suite("LLLLLL", "+"), suite("++++++", "+")), 0.05).figures
    assert (figures.status, figures.value, figures.numerator) == ("ok", found, found)
    assert (figures.denominator, figures.units, figures.unit) == (of, of, unit)
