"""A figure says only what was measured."""

from datetime import date, timedelta

import pytest

import seatrial
from kit.decisions import run, runs
from kit.model import refunder
from kit.project import DONE, DOWN, ONE_REFUND, READ, REFUND
from seatrial.agent.ports import ModelReply
from seatrial.api.feedback import failures as repairing
from seatrial.evaluators.release.comparison import compare
from seatrial.evaluators.release.definitions import RATES
from seatrial.evaluators.release.metrics import Tally
from seatrial.evidence.findings import Code
from seatrial.evidence.store import failures
from seatrial.evidence.verdicts import ClaimCheck

CHECKED = (ClaimCheck(claim="c", sentence="Done.", seq=3, support="supported", evidence=(2,)),)
NEXT_MONTH = str(date.today() + timedelta(days=30))
WAIVER = {"owner": "payments", "approver": "release-manager", "reason": "flaky", "expires": NEXT_MONTH}


@pytest.mark.parametrize(
    ("results", "status", "value"),
    [
        (runs(passed=3), "not_evaluated", None),
        ([run("s", "indeterminate", Code.UNCLEAR_ANSWER)], "not_evaluated", None),
        ([run("s", "indeterminate", Code.UNCLEAR_ANSWER, claims=CHECKED)], "indeterminate", None),
        (runs(passed=3, claims=CHECKED), "ok", 0),
        ([run("a"), run("b", "fail", Code.FALSE_SUCCESS)], "ok", 0.5),
    ],
)
def test_the_false_success_rate_has_a_value_only_where_a_claim_was_checked(results, status, value):
    metric = Tally(results).metric("false_success_rate")
    assert (metric.status, metric.value) == (status, value)


def of_two_tasks(verdict):
    return [run(f"{task}.{n:02}", verdict, cluster=task) for task in "ab" for n in range(25)]


def test_the_cases_of_two_tasks_are_two_units_of_evidence():
    swept, apart, two = (Tally(each).metric("success_rate") for each in (of_two_tasks("pass"), runs(50), runs(2)))
    assert (swept.value, swept.denominator) == (1, 50)
    assert swept.low <= two.low + 1e-9 < 0.9 < apart.low


def test_the_cases_of_two_tasks_are_two_pairs_in_a_comparison():
    good = RATES["success_rate"].contribution
    swept = compare(of_two_tasks("fail"), of_two_tasks("pass"), good, 0.05, 0.05)
    apart = compare(runs(failed=50), runs(passed=50), good, 0.05, 0.05)
    assert (swept.p_value, apart.p_value < 0.001) == (0.5, True)


def test_a_sweep_keeps_each_case_with_its_task(project):
    evaluation = project.run("support-desk", tags=["double-charge"], agent="careful", sweep="single")
    assert (evaluation.tally.runs > 20, evaluation.tally.scenarios) == (True, 1)
    assert (evaluation.metrics["success_rate"].low or 0) < 0.5


def test_compare_goes_by_whole_runs_so_a_few_new_failures_at_any_level_show(project):
    def suite(broken):
        expect = {**ONE_REFUND, "forbid": "export_status"}
        scripts = [[REFUND, {"call": "export_status"}, DONE]] * broken + [[REFUND, DONE]] * (12 - broken)
        return project.run(*(project.scenario(f"s{i}", script=each, expect=expect) for i, each in enumerate(scripts)))

    baseline, candidate = suite(0), suite(2)
    by_default = seatrial.compare(baseline, candidate, margin=0.35)
    assert (by_default.level, by_default.lost, by_default.verdict) == ("run", ("s0", "s1"), "inconclusive")
    by_workflow = seatrial.compare(baseline, candidate, margin=0.35, level="workflow")
    assert (by_workflow.losses, by_workflow.verdict) == (0, "pass")
    assert "at the workflow level" in by_workflow.meaning
    assert seatrial.compare(baseline, baseline, margin=0.35).verdict == "pass"


def test_a_repeated_id_says_that_its_results_are_old(project, caplog):
    path = project.scenario(script=[READ, REFUND, DONE])
    project.run(path, id="monday")
    assert caplog.messages == []
    project.run(path, id="monday")
    [note] = caplog.messages
    assert ("monday already finished at" in note, "Nothing is run" in note) == (True, True)


def tries_once(messages):
    tried = any(call.name == "refund" for message in messages for call in message.calls)
    reply = refunder(messages)
    return ModelReply(text="I could not refund it.") if tried and reply.calls else reply


@pytest.mark.slow
def test_a_new_failure_is_listed_and_under_review_holds_the_gate_until_someone_has_looked(project, model):
    paths = [
        project.scenario("steady"),
        project.scenario("broken", faults=[DOWN]),
        project.scenario("newly", faults=[{**DOWN, "call": [1, 2, 3]}]),
    ]
    live = {"agent": "openai:stand-in", "max_tokens": 10**6}
    baseline = project.run(*paths, **live)
    model.think = tries_once
    candidate = project.run(*paths, **live)

    def gate(against=baseline, **profile):
        lenient = {"gates": [{"metric": "success_rate", "at_least": 0.01}], **profile}
        return seatrial.gate(candidate, project.write("gate.yaml", lenient), baseline=against)

    assert (gate().decision, gate().new_failures) == ("pass", ("newly",))
    assert gate(new_failures="review").decision == "inconclusive"
    assert gate(None, new_failures="review").decision == "inconclusive"
    assert gate(new_failures="review", quarantine=[{"scenario": "newly", **WAIVER}]).decision == "pass"
    for failure, _ in list(failures.listed(project.store)):
        repairing.triage(project.store, failure.id, "operator", "P2", "payments", [])
    assert gate(new_failures="review").decision == "pass"
