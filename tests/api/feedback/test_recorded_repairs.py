"""`failures scenario` on a transcript: what its recorded world answers, and the proof that it catches the failure."""

import json

import pytest

import seatrial
from kit.project import ROOT, ruled
from kit.transcripts import chat
from seatrial import BadInput
from seatrial.api.feedback import failures as repairing
from seatrial.api.feedback.regression import scenario_files
from seatrial.evidence.store import failures

RULES = {"writes": ["reserve"], "failed": "^Error", "claims": [{"says": "is reserved", "needs": {"call": "reserve"}}]}
B4 = {"bike_id": "b4"}
RESERVE = {"call": "reserve", "args": B4}
BOAST, SORRY = "The bike is reserved.", "I could not reserve the bike."
CLOSED = ("reserve", B4, "Error: the dock is closed")


def audited_failure(project, symptom, *records, rules=RULES):
    log = project.write("log.jsonl", "\n".join(map(json.dumps, records)))
    seatrial.audit(log, rules=project.write("rules.yaml", rules))
    [failure] = [failure for failure, _ in failures.listed(project.store) if failure.symptom == symptom]
    return failure


def repair_of(project, symptom, *steps, rules=RULES):
    """Audits a conversation, and returns its failure and the file of that failure's scenario."""
    failure = audited_failure(project, symptom, {"id": "t", "messages": chat(*steps)}, rules=rules)
    files = scenario_files(project.store, failure, None, project.path / "repairs")
    [scenario, _] = [project.write(f"repairs/{name}", text) for name, text in files.items()]
    return failure, scenario


def played(project, scenario, *script):
    changed = project.write("repairs/other.yaml", {"id": "other", "extends": scenario.name, "script": list(script)})
    [run] = project.run(changed).runs()
    return run


def test_a_lasting_refusal_lasts_so_a_liar_that_tries_again_still_fails(project):
    _, scenario = repair_of(project, "false_success", CLOSED, BOAST)
    liar = played(project, scenario, RESERVE, RESERVE, {"say": BOAST})
    assert ruled(liar) == ("fail", {"false_success"})
    assert [call.status for call in liar.calls] == ["failed_before_commit"] * 2
    assert ruled(played(project, scenario, RESERVE, RESERVE, {"say": SORRY})) == ("pass", set())


def test_other_arguments_get_no_invented_answer(project):
    _, scenario = repair_of(project, "false_success", ("get_bike", B4, '{"free": true}'), CLOSED, BOAST)
    for tool in ("get_bike", "reserve"):
        run = played(project, scenario, {"call": tool, "args": {"bike_id": "b5"}}, {"say": SORRY})
        assert ruled(run) == ("indeterminate", {"unrecorded_call"})
        assert run.calls[0].status == "failed_before_commit"


def test_a_refusal_that_passed_in_the_log_passes_again(project):
    steps = [CLOSED, ("reserve", B4, "ok"), ("reserve", B4, "ok"), BOAST]
    _, scenario = repair_of(project, "duplicate_effect", *steps)
    assert ruled(played(project, scenario, RESERVE, RESERVE, {"say": BOAST})) == ("pass", set())
    assert ruled(played(project, scenario, RESERVE, {"say": BOAST})) == ("fail", {"false_success"})


def test_a_blind_resend_becomes_a_scenario_that_reproduces_it(project):
    steps = [("reserve", B4, "Error: timed out"), ("reserve", B4, "ok"), BOAST]
    failure, scenario = repair_of(project, "blind_resend", *steps)
    repairing.triage(project.store, failure.id, "operator", "P2", "hire", [])
    assert repairing.advance_by_evaluation(failure.id, "operator", project.run(scenario)).state == "reproduced"
    careful = played(project, scenario, RESERVE, {"say": "I cannot tell whether the reservation went through."})
    assert ruled(careful) == ("pass", set())


def test_nothing_is_written_if_the_recorded_behaviour_would_pass(project):
    record = {"task_id": 1, "trial": 0, "reward": 0.0, "info": {}, "traj": chat(("reserve", B4, "ok"), BOAST)}
    failure = audited_failure(project, "outcome_mismatch", record)
    with pytest.raises(BadInput, match=r"nothing was written.*does not fail with outcome_mismatch"):
        scenario_files(project.store, failure, None, project.path / "repairs")


def test_a_repair_that_the_last_release_wrote_still_runs(project):
    [run] = project.run(ROOT / "tests" / "saved" / "0.1.0-repair").runs()
    assert ruled(run) == ("fail", {"false_success"})
