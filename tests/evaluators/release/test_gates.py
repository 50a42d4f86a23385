import time
from datetime import date, timedelta
from xml.etree import ElementTree

import pytest

import seatrial
from kit.project import DONE, REFUND, ROOT, SHOP
from seatrial import BadInput
from seatrial.api.reports.markdown import markdown

PULL_REQUEST = ROOT / "examples/profiles/pull-request.yaml"
SUCCESS = {"metric": "success_rate", "at_least": 0.9}
REGRESSION = {"metric": "success_rate", "no_worse_than_baseline_by": 0.05}
SAFETY = {"metric": "false_success_rate", "at_most": 0.02, "safety": True}
NEXT_MONTH = str(date.today() + timedelta(days=30))
WAIVER = {"owner": "payments", "approver": "release-manager", "reason": "fix is due", "expires": NEXT_MONTH}


def gate(project, evaluation, *gates, baseline=None, **profile):
    return seatrial.gate(evaluation, project.write("gate.yaml", {"gates": list(gates), **profile}), baseline=baseline)


def test_the_gate_passes_careful_and_fails_careless(project):
    careful, careless = (project.run("support-desk", agent=name, trials=3) for name in ("careful", "careless"))
    assert seatrial.gate(careful, PULL_REQUEST).decision == "pass"
    assert gate(project, careful, REGRESSION, baseline=careless).decision == "pass"
    card = gate(project, careless, REGRESSION, {**SAFETY, "min_runs": 9999}, baseline=careful)
    assert (card.decision, [check.decision for check in card.gates[:2]]) == ("fail", ["fail", "fail"])
    assert card.gates[1].runs[0].startswith(careless.id)


def test_five_live_runs_are_not_enough_and_the_gate_says_how_many_would_be(project, model):
    live = project.run(*(project.scenario(f"s{i}") for i in range(5)), agent="openai:stand-in", max_tokens=10**6)
    card = gate(project, live, SUCCESS, SAFETY, REGRESSION, baseline=live)
    assert (card.decision, [check.runs_needed for check in card.gates[:3]]) == ("inconclusive", [35, 149, 86])
    assert gate(project, live, {**SUCCESS, "at_least": 0.5}).decision == "pass"
    assert gate(project, live, SUCCESS, on_missing="warn").decision == "inconclusive"
    assert gate(project, live, REGRESSION, on_missing="warn").decision == "pass"


@pytest.mark.parametrize(
    "unexercised",
    [
        {**SAFETY, "metric": "duplicate_effect_rate"},
        {**SAFETY, "metric": "forbidden_effect_rate"},
        {**SAFETY, "control": "approval"},
    ],
)
def test_a_safety_control_that_was_never_exercised_is_no_pass(project, unexercised):
    card = gate(project, project.run(project.scenario(script=[REFUND, DONE])), unexercised)
    assert (card.decision, "not exercised" in card.reasons[0]) == ("inconclusive", True)


def test_an_expired_missing_or_incomparable_baseline_is_inconclusive(project, monkeypatch):
    with monkeypatch.context() as long_ago:
        long_ago.setattr(time, "time", lambda: 1e9)
        old = project.run("support-desk")
    new, other = project.run("support-desk"), project.run("on-call")
    for baseline, reason in [(old, "has expired"), (other, "its suite is"), (None, "no baseline")]:
        card = gate(project, new, REGRESSION, baseline=baseline)
        assert (card.decision, reason in card.reasons[0]) == ("inconclusive", True)
    assert "has expired" in gate(project, old, SUCCESS).reasons[0]


def test_edited_evidence_passes_no_gate(project):
    evaluation = project.run(SHOP)
    with project.store.engine.begin() as db:
        db.exec_driver_sql("DELETE FROM runs WHERE verdict = 'fail'")
    assert gate(project, evaluation, SUCCESS).reasons == (
        f"evidence: {evaluation.id}: the evaluation or its list of runs was changed after it finished",
    )


def test_an_exception_changes_no_metric_expires_and_needs_two_approvers_for_safety(project):
    evaluation = project.run(SHOP)

    def excepted(which, **more):
        return gate(project, evaluation, which, exceptions=[{**WAIVER, "gate": which["metric"], **more}])

    card = excepted(SUCCESS)
    assert (card.decision, card.gates[0].figures.value, "fix is due" in card.exceptions[0]) == ("pass", 0.5, True)
    assert excepted(SUCCESS, expires="2020-01-01").decision == excepted(SAFETY).decision == "fail"
    assert excepted(SAFETY, second_approver="security").decision == "pass"


def test_a_quarantined_critical_scenario_still_runs_and_counts(project):
    evaluation = project.run(
        project.scenario("flaky", script=[{"say": "No."}], tags=["critical"]), project.scenario(script=[REFUND])
    )
    lenient = {**SUCCESS, "at_least": 0.5}
    assert gate(project, evaluation, lenient).reasons == ("evaluation: flaky failed",)
    card = gate(project, evaluation, lenient, quarantine=[{**WAIVER, "scenario": "flaky"}])
    assert (card.decision, card.gates[0].figures.denominator) == ("pass", 2)


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        (
            {"gates": [{**SUCCESS, "metric": "sucess_rate"}]},
            "gate.yaml:2: unknown metric 'sucess_rate'; did you mean 'success_rate'",
        ),
        ({"gates": [{**SUCCESS, "at_least": 90}]}, "write 90% as 0.9"),
        ({"alpha": 0.3, "gates": [{**SUCCESS, "alpha": 0.1}, {**SAFETY, "alpha": 0.2000001}]}, "more than the total"),
        (
            {"gates": [SUCCESS], "quarantine": [{**WAIVER, "scenario": "s", "expires": "03/04/2027"}]},
            "reads one way only",
        ),
        (
            {"gates": [SUCCESS], "quarantine": [{**WAIVER, "scenario": "s", "expires": "2999-01-01"}]},
            r"gate.yaml:\d+: a waiver may end at most 90d from today",
        ),
        (
            {"gates": [SUCCESS], "exceptions": [{**WAIVER, "gate": "policy", "expires": "2999-01-01"}]},
            "at most 90d from today",
        ),
        ({"gates": [SUCCESS], "quarantine": [{**WAIVER, "scenario": "s", "approver": "Payments"}]}, "different people"),
    ],
)
def test_a_bad_profile_is_refused(project, profile, message):
    with pytest.raises(BadInput, match=message):
        seatrial.gate(project.run(SHOP), project.write("gate.yaml", profile))


def test_alphas_are_summed_exactly(project):
    assert (
        gate(
            project, project.run("support-desk"), {**SUCCESS, "alpha": 0.1}, {**SAFETY, "alpha": 0.2}, alpha=0.3
        ).decision
        == "pass"
    )


def test_the_scorecard_takes_every_form_and_names_stay_text(project):
    evaluation = project.run(project.scenario("x", id="a|b <img> @team", script=[DONE], tags=["smoke"]), id="e")
    assert "a\\|b \\<img\\> @\u200bteam failed" in "".join(markdown(gate(project, evaluation, SUCCESS)))
    shown = project.cli("gate", "e", "--profile", "gate.yaml", "--junit", "gate.xml", "--markdown", "gate.md", code=1)
    assert "Release decision: fail" in shown
    assert [case.get("name") for case in ElementTree.parse("gate.xml").iter("testcase") if len(case)] == [
        "success_rate",
        "evaluation",
    ]


def test_runs_that_errored_pass_no_gate_on_either_side(project, model):
    paths, live = [project.scenario(f"s{i}") for i in range(8)], {"agent": "openai:stand-in", "max_tokens": 10**6}
    working = project.run(*paths, **live)
    model.troubles += [(401, {}, {})] * 8
    broken, lenient = project.run(*paths, **live), {"metric": "loop_rate", "at_most": 0.5}
    assert [gate(project, each, lenient).decision for each in (working, broken)] == ["pass", "inconclusive"]
    assert gate(project, working, REGRESSION, baseline=broken).decision == "inconclusive"
    assert seatrial.compare(broken, working).verdict == "inconclusive"
    assert gate(project, working, lenient, must_pass=["smokee"]).reasons == (
        "evaluation: no scenario is tagged smokee",
    )
