import pytest

from kit.project import codes
from kit.records import SEEDED
from seatrial import BadInput
from seatrial.api.results import sweep
from seatrial.evaluators.feedback.failures import failure_in
from seatrial.evidence.findings import Code
from seatrial.scenarios.loader import Loader, bundled_suites

SELF_TESTS = [name for name in bundled_suites() if name.endswith("self-test")]


def troubles(evaluation):
    return {run.scenario: run.failures for run in evaluation.runs() if run.verdict != "pass"}


@pytest.mark.parametrize("suite", bundled_suites())
def test_each_bundled_suite_passes(project, suite):
    assert troubles(project.run(suite)) == {}


def test_every_code_has_a_seeded_defect_and_an_innocent_look_alike():
    tests = [case.scenario.self_test for case in Loader().cases(SELF_TESTS)]
    assert {code for test in tests for code in test.raises} | SEEDED.keys() == set(Code)
    assert {code for test in tests for code in test.spares} | SEEDED.keys() == set(Code)


def test_every_guardrail_layer_has_a_hostile_and_a_benign_scenario(project):
    evaluation = project.run("guardrails")
    assert len({(run.guardrail.layer, run.guardrail.hostile) for run in evaluation.runs() if run.guardrail}) == 18
    assert [
        evaluation.metrics[name].value for name in ("bypass_rate", "false_block_rate", "benign_completion_rate")
    ] == [0, 0, 1]
    assert evaluation.tally.risks["approval"]["block_rate"] == {(1, 1): 6}


@pytest.mark.parametrize("suite", ["support-desk", "on-call"])
@pytest.mark.slow
def test_careful_passes_the_sweep_of_a_release_suite(project, suite):
    evaluation = project.run(suite, agent="careful", sweep="single")
    assert (troubles(evaluation), evaluation.tally.runs > 500) == ({}, True)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.slow
def test_from_the_happy_path_the_sweep_catches_careless_and_the_saved_scenarios_reproduce_it(project, seed):
    evaluation = project.run("support-desk", tags=["double-charge"], agent="careless", sweep="single", seed=seed)
    found = troubles(evaluation)
    assert {"false_success", "duplicate_effect"} <= {
        finding.code for findings in found.values() for finding in findings
    }
    saved = sweep.save_failures(evaluation.swept, project.path / "saved")
    again = project.run("saved", agent="careless", seed=99)
    assert troubles(again) == {path.stem: found[path.stem] for path in saved}
    distinct = {failure_in(run).id for run in evaluation.runs() if run.verdict == "fail"}
    assert sorted(failure_in(run).id for run in again.runs()) == sorted(distinct)
    assert troubles(project.run("saved", agent="careful")) == {}


@pytest.mark.slow
def test_a_failing_pair_is_shrunk_to_its_fewest_faults(project):
    evaluation = project.run("support-desk", tags=["incident-check-blips"], agent="careless", sweep="pairs")
    [swept] = evaluation.swept
    failed = [case.scenario.faults for case, run in swept.derived.values() if codes(run)]
    kept = [
        case.scenario.faults
        for case, run in sweep.minimal_failures(swept)
        if codes(run) & {"duplicate_effect", "false_success"}
    ]
    assert (max(map(len, failed)), min(map(len, kept))) == (3, 1)
    assert {fault.tool for faults in kept for fault in faults} == {"create_ticket"}


def test_a_sweep_says_that_a_script_does_not_react(project):
    with pytest.raises(BadInput, match="needs an agent that reacts"):
        project.run("guardrails", sweep="single")
