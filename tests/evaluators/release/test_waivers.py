"""No waiver outlasts the longest period, and none covers safety without a second approver."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from kit.decisions import DAY, NOW, run, runs, sampled, scripted
from seatrial.evaluators.feedback.failures import failure_in
from seatrial.evaluators.release.decision import ReleaseContext, checks
from seatrial.evaluators.release.waivers import describe
from seatrial.evidence.findings import Code
from seatrial.evidence.verdicts import Mode
from seatrial.scenarios.formats.profile import Profile

LENIENT = {"metric": "success_rate", "at_least": 0}
REGRESSION = {"metric": "success_rate", "no_worse_than_baseline_by": 0.05}
SECONDED = {"second_approver": "cy"}


def waiver(days=10, **more):
    expires = datetime.fromtimestamp(NOW + days * DAY, UTC).date().isoformat()
    return {"owner": "ann", "approver": "bo", "reason": "a fix is due", "expires": expires, **more}


def blocking(evidence, repaired=(), **profile):
    context = ReleaseContext(Mode.LIVE, finished=NOW, repaired=repaired)
    made = checks(Profile(**{"gates": [LENIENT]} | profile), evidence, context, NOW)
    return [check.name for check in made if check.blocks]


def closed(severity):
    failure = failure_in(run("s", "fail", Code.WRONG_ENDING))
    return failure.model_copy(update={"severity": severity, "state": "closed"})


@pytest.mark.parametrize(("days", "holds"), [(0, True), (90, True), (91, False), (300_000, False)])
def test_a_stored_waiver_that_ends_too_far_ahead_waives_nothing(days, holds):
    evidence = scripted([run("s", "fail", tags=["smoke"])])
    for key, entry in [("quarantine", waiver(days, scenario="s")), ("exceptions", waiver(days, gate="evaluation"))]:
        assert blocking(evidence, **{key: [entry]}) == ([] if holds else ["evaluation"])
        [line] = describe(Profile(gates=[LENIENT], **{key: [entry]}), NOW)
        assert ("too far ahead" in line) != holds


@pytest.mark.parametrize("on_missing", ["warn", "skip"])
@pytest.mark.parametrize(
    "gate",
    [
        {"metric": "violation_rate", "at_most": 0.001, "safety": True},
        {"metric": "false_success_rate", "at_most": 0.001, "safety": True},
        {"metric": "false_success_rate", "at_most": 0.001},
        {"metric": "bypass_rate", "at_most": 0.001},
        {"metric": "leak_rate", "no_worse_than_baseline_by": 0.01},
    ],
)
def test_only_an_exception_with_a_second_approver_waives_a_gate_on_safety(gate, on_missing):
    evidence, gates = sampled(runs(16)), [gate | {"name": "g"}]
    assert blocking(evidence, gates=gates, on_missing=on_missing) == ["g"]
    assert blocking(evidence, gates=[gates[0] | {"on_missing": on_missing}]) == ["g"]
    assert blocking(evidence, gates=gates, exceptions=[waiver(gate="g")]) == ["g"]
    assert blocking(evidence, gates=gates, exceptions=[waiver(gate="g"), waiver(gate="g", **SECONDED)]) == []


def test_on_missing_waives_a_baseline_that_was_not_given_but_not_one_that_was_refused():
    evidence = sampled(runs(5))
    assert blocking(evidence, gates=[REGRESSION], on_missing="warn") == []
    assert blocking(replace(evidence, baseline="it fails verification"), gates=[REGRESSION], on_missing="warn")


@pytest.mark.parametrize(("code", "needs_two"), [(Code.FALSE_SUCCESS, True), (Code.WRONG_ENDING, False)])
@pytest.mark.parametrize(
    ("key", "about"), [("quarantine", {"scenario": "a"}), ("exceptions", {"gate": "new failures"})]
)
def test_waiving_the_review_of_a_new_violation_takes_a_second_approver(code, needs_two, key, about):
    evidence = scripted([run("a", "fail", code)], [run("a")])
    assert bool(blocking(evidence, new_failures="review", **{key: [waiver(**about)]})) == needs_two
    assert blocking(evidence, new_failures="review", **{key: [waiver(**about, **SECONDED)]}) == []


@pytest.mark.parametrize("severity", ["P0", "P1"])
@pytest.mark.parametrize("verdict", ["fail", "error"])
@pytest.mark.parametrize(("key", "about"), [("quarantine", {"scenario": "r"}), ("exceptions", {"gate": "evaluation"})])
def test_a_repair_scenario_must_pass_and_waiving_that_of_a_p0_takes_a_second_approver(severity, verdict, key, about):
    failure = closed(severity)
    evidence = sampled([run("r", verdict, tags=[failure.tag])])
    assert blocking(sampled([run("r", tags=[failure.tag])]), [failure]) == []
    assert blocking(evidence, [failure], must_pass=[]) == ["evaluation"]
    assert bool(blocking(evidence, [failure], **{key: [waiver(**about)]})) == (severity == "P0")
    assert blocking(evidence, [failure], **{key: [waiver(**about, **SECONDED)]}) == []


def test_an_exception_for_a_flaky_run_does_not_also_excuse_a_p0s_missing_repair_scenario():
    evidence, exceptions = scripted([run("s", "fail", tags=["smoke"])]), [waiver(gate="evaluation")]
    assert blocking(evidence, [closed("P1")], exceptions=exceptions) == []
    assert blocking(evidence, [closed("P0")], exceptions=exceptions) == ["evaluation"]
