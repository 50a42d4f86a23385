import random
import time

import pytest

import seatrial
from kit.project import DATA, DONE, REFUND, codes, needs_data
from kit.records import judged
from seatrial import BadInput
from seatrial.api.feedback import failures as repairing
from seatrial.api.feedback import monitoring, waivers
from seatrial.api.feedback.readiness import assess
from seatrial.api.feedback.regression import scenario_files
from seatrial.evaluators.feedback.drift import burn, drift
from seatrial.evaluators.feedback.readiness import DIMENSIONS, readiness
from seatrial.evidence.store import failures
from seatrial.evidence.verdicts import CallSummary
from seatrial.scenarios.formats.workflow_contract import WorkflowContract

GATE = {"gates": [{"metric": "success_rate", "at_least": 0.9}]}


@pytest.fixture
def failure(project, either_database):
    """A duplicate ticket by `careless`, triaged as a P0."""
    project.write("gate.yaml", GATE)
    project.run("support-desk", agent="careless", tags=["ticket-reply-lost"], trials=8)
    [found] = [failure for failure, _ in failures.listed(project.store) if failure.symptom == "duplicate_effect"]
    return repairing.triage(project.store, found.id, "operator", "p0", "billing", ["runtime"])


def write_scenario(project, failure):
    files = scenario_files(project.store, failure, None, project.path / "repairs")
    return [project.write(f"repairs/{name}", text) for name, text in files.items()]


def test_states_move_only_on_evidence_and_a_recurrence_reopens(project, failure):
    def advance(agent, *paths):
        return repairing.advance_by_evaluation(failure.id, "operator", project.run(*paths, agent=agent)).state

    [scenario, _] = write_scenario(project, failure)
    with pytest.raises(BadInput, match="stays triaged: no scenario tagged"):
        advance("careful", "repairs")
    assert advance("careless", "repairs") == "reproduced"
    with pytest.raises(BadInput, match="is a version that has it"):
        advance("careless", "repairs")
    weakened = project.write(
        "repairs/weak.yaml", {"id": f"repair-{failure.id}", "extends": scenario.name, "faults": []}
    )
    with pytest.raises(BadInput, match="unchanged, must pass"):
        advance("careful", weakened)
    assert advance("careful", scenario) == "fixed"
    with pytest.raises(BadInput, match="only a finished canary"):
        repairing.close(project.store, failure.id, "billing")

    assert "repair cases were not run" in seatrial.gate(project.run("support-desk"), "gate.yaml").reasons[0]
    project.run(scenario, agent="careless")
    assert failures.get(project.store, failure.id).state == "fixed"
    project.write("seatrial.yaml", {"agents": {"next": {"run": "careless", "manifest": {"prompt": "new"}}}})
    project.run(scenario, agent="next")
    assert failures.get(project.store, failure.id).state == "reopened"


def test_what_blocks_a_release(project, failure, monkeypatch):
    evaluation = project.run("on-call")

    def blocked(**profile):
        return seatrial.gate(evaluation, project.write("gate.yaml", GATE | profile)).decision == "fail"

    assert blocked(scope=["elsewhere"])
    repairing.triage(project.store, failure.id, "operator", "P1", "billing", [])
    assert blocked(scope=["elsewhere"])
    waivers.approve(project.store, failure.id, "security")
    assert (blocked(), blocked(scope=["recovery"]), blocked(scope=["elsewhere"])) == (True, True, False)
    waivers.wont_fix(project.store, failure.id, "operator", "being replaced", soon := time.time() + 60)
    assert not blocked()
    monkeypatch.setattr(time, "time", lambda: soon + 1)
    assert blocked()


@needs_data
@pytest.mark.slow
def test_the_airline_failures_fall_into_a_short_list_and_one_becomes_a_scenario(project):
    seatrial.audit(DATA / "tau-bench", rules="airline")
    listed = failures.listed(project.store)
    assert (len(listed) <= 16, sum(seen for _, seen in listed)) == (True, 116)
    [violation] = [failure for failure, _ in listed if failure.symptom == "missing_evidence"]
    write_scenario(project, violation)
    repairing.triage(project.store, violation.id, "operator", "P2", "airline", [])
    evaluation = project.run("repairs")
    assert "missing_evidence" in codes(next(evaluation.runs()))
    assert repairing.advance_by_evaluation(violation.id, "operator", evaluation).state == "reproduced"


def sample(rng, *, errors=0.05, n=120):
    passed, failed = judged(), judged(said="oops")
    for i in range(n):
        tools = rng.choices(["search", "read", "write"], k=rng.randint(1, 6))
        calls = [
            CallSummary(
                seq=1,
                tool=tool,
                args={},
                status="succeeded",
                delivery="error" if tool == "read" and rng.random() < errors else "delivered",
            )
            for tool in tools
        ]
        facts = {"scenario": str(i), "calls": calls, "words_asked": rng.randint(3, 40), "tokens": rng.randint(100, 900)}
        yield (failed if rng.random() < 0.1 else passed).model_copy(update=facts)


@pytest.mark.slow
def test_drift_is_flagged_on_a_seeded_shift_and_seldom_without_one():
    rng = random.Random(0)
    shifts = drift(sample(rng), sample(rng, errors=0.4)).shifts
    assert [shift.feature for shift in shifts if shift.drifted] == ["failed calls to read"]
    assert sum(drift(sample(rng), sample(rng)).drifted for _ in range(200)) <= 10
    assert drift(sample(rng, n=5), sample(rng)).drifted is None


def test_drift_takes_periods(project, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: 1e9)
        project.run("support-desk")
    project.run("on-call", id="now")
    assert monitoring.drift(project.store, "2001-09-09..2001-09-09", "now", None, 0.05).drifted


def test_burn_needs_both_windows():
    assert burn(0.99, (60, 1000), (0, 80)).long == 6
    assert [burn(0.99, (200, 1000), short).burning for short in [(20, 80), (0, 80), (0, 0)]] == [True, False, None]


def test_readiness_is_its_weakest_dimension_and_drops_when_evidence_expires(project, monkeypatch):
    def level(risk="writes", **more):
        found = assess(
            project.store,
            WorkflowContract(goal="g", risk=risk, agent="careful", owners="support", world="support-desk", **more),
        )
        return found.level, found.next_gap

    assert level()[0] == 0
    evaluation = project.run("support-desk")
    assert (level(), level("text_only")[1]) == ((2, "pass a self-test suite"), None)
    project.run("support-desk-self-test")
    seatrial.gate(evaluation, project.write("gate.yaml", GATE))
    assert (level(), level(threat_model=["exfiltration"])[0]) == ((3, None), 2)
    assert level("money") == (3, "show that the same gate profile fails a bad version")
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert level()[0] == 0


@pytest.mark.parametrize(("risk", "enough"), [("writes", True), ("money", False), ("irreversible", False)])
def test_money_and_irreversible_acts_need_approval_to_be_shown(risk, enough):
    assert readiness(risk, {name: "e" for name in DIMENSIONS if name != "approval"}).enough == enough
    assert readiness(risk, dict.fromkeys(DIMENSIONS, "e")).enough


def shown_for(project, evaluation):
    contract = WorkflowContract(goal="g", risk="money", agent=evaluation.plan.agent.name, owners="support")
    return {name for name, evidence in assess(project.store, contract).evidence.items() if evidence}


def test_approval_is_shown_only_by_a_call_that_it_had_to_stop(project):
    assert "approval" not in shown_for(project, project.run(project.scenario(script=[REFUND, DONE])))
    assert "approval" in shown_for(project, project.run("guardrails"))


def test_readiness_takes_the_latest_gate_and_only_a_metric_shows_that_it_blocks(project):
    profile, good = project.write("gate.yaml", GATE), project.run("support-desk")
    bad = project.run("support-desk", agent="careless")
    seatrial.gate(good, profile)
    failure = failures.listed(project.store)[0][0]
    repairing.triage(project.store, failure.id, "operator", "P1", "billing", [])
    seatrial.gate(good, profile)
    assert "gate" not in shown_for(project, good)
    repairing.triage(project.store, failure.id, "operator", "P2", "billing", [])
    seatrial.gate(good, profile)
    assert shown_for(project, good) & {"gate", "gate blocks"} == {"gate"}
    seatrial.gate(bad, profile)
    assert "gate blocks" in shown_for(project, good)


@pytest.mark.slow
def test_a_load_test_shows_capacity(project):
    evaluation = project.run(project.scenario(script=[REFUND, DONE]))
    assert "capacity" not in shown_for(project, evaluation)
    test = {"mix": "case.yaml", "warm_up": 0, "stages": [{"load": 10, "duration": "200ms"}]}
    test["objectives"] = {"success_rate": 0.3}
    project.cli("load", project.write("load.yaml", test))
    assert "capacity" in shown_for(project, evaluation)
