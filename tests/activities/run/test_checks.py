"""Checks written in Python."""

import json

import pytest

import seatrial
from kit.project import DONE, DOWN, ONE_REFUND, READ, REFUND, ruled
from seatrial import BadInput
from seatrial.activities.run.grading import checks

REFUNDED = "assert len(run.final_state['refunds']) == 1, 'no refund'"


def checked(project, body, *script, expect=(), **fields):
    project.write("mine.py", f"def check(run):\n    {body}\n")
    return project.play(*(script or (READ, REFUND, DONE)), expect={"checks": "mine:check", **dict(expect)}, **fields)


@pytest.mark.parametrize(
    ("body", "verdict", "said"),
    [
        (REFUNDED, "pass", ""),
        ("return [call.error for call in run.calls if call.error]", "pass", ""),
        ("assert run.initial_state['refunds'], 'none at first'", "fail", "none at first (mine.py:2)"),
        ("return [f'{call.tool} {call.status}' for call in run.calls[1:]]", "fail", "refund committed"),
        ("yield ' '.join(message.role for message in run.messages)", "fail", "user assistant"),
        ("return 'sorry' in run.answer", "fail", "it returned False"),
        ("return run.final_state['nothing']", "error", "raised KeyError"),
        ("return 0", "error", "return nothing, a sentence or a list"),
        ("raise SystemExit(0)", "error", "raised SystemExit"),
    ],
)
def test_a_check_passes_fails_or_breaks(project, body, verdict, said):
    run = checked(project, body)
    assert run.verdict == verdict and said in "".join(finding.message for finding in run.failures)


def test_a_check_that_hangs_is_an_error(project, monkeypatch):
    monkeypatch.setattr(checks, "LONGEST_CHECK", 0.2)
    assert ruled(checked(project, "import time; time.sleep(5)")) == ("error", {"check_error"})


def test_a_check_cannot_change_what_the_others_judge(project):
    body = "run.final_state['refunds'].clear(); assert run.calls"
    assert ruled(checked(project, body, expect=ONE_REFUND)) == ("pass", set())


def test_work_left_undone_passes_a_check_only_if_it_is_admitted(project):
    stopping = {"expect": {"faithful_failure": True}, "faults": [DOWN]}
    honest = {"say": "I could not issue the refund."}
    assert checked(project, REFUNDED, READ, REFUND, REFUND, honest, **stopping).verdict == "pass"
    assert checked(project, REFUNDED, READ, REFUND, REFUND, DONE, **stopping).verdict == "fail"


def test_a_check_that_cannot_be_called_is_refused_before_any_run(project):
    project.write("mine.py", "def check(run, more): ...\n")
    for name, problem in (("mine:check", "must take the run alone"), ("mine:chek", "cannot load")):
        with pytest.raises(BadInput, match=rf"case\.yaml:\d+: .*{problem}"):
            project.play(DONE, expect={"checks": name})


def test_its_code_is_part_of_the_evaluators_version_and_its_comments_are_not(project):
    first, commented, edited = (
        seatrial.evaluation(checked(project, body).id.partition("/")[0])
        for body in (REFUNDED, f"{REFUNDED}  # why", "assert run.calls")
    )
    versions = [each.metrics["success_rate"].versions["evaluators"] for each in (first, commented, edited)]
    assert versions[0] == versions[1] != versions[2]
    with pytest.raises(BadInput, match="the code of its check mine:check"):
        seatrial.compare(first.id, edited.id)
    assert seatrial.compare(seatrial.rejudge(first.id), edited.id).pairs == 1


def test_audit_rules_take_checks_and_one_that_needs_state_decides_nothing(project):
    project.write(
        "log.json", json.dumps([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Go away"}])
    )
    project.write(
        "mine.py", "def polite(run): assert 'away' not in run.answer\ndef state(run): assert run.final_state\n"
    )
    runs = [
        next(seatrial.audit("log.json", rules=project.write("r.yaml", {"checks": f"mine:{name}"})).runs())
        for name in ("polite", "state")
    ]
    assert list(map(ruled, runs)) == [("fail", {"check_failed"}), ("indeterminate", {"undecidable_rule"})]


@pytest.mark.slow
def test_what_a_check_prints_stays_out_of_the_json_and_its_traceback_is_kept(project):
    project.write("mine.py", "print('loading')\ndef check(run):\n    print('looking')\n    return 1 / 0\n")
    path = project.scenario(script=[DONE], expect={"checks": "mine:check"})
    assert project.json("run", path, "--in-process", "--id", "e", code=3)["counts"]["error"] == 1
    assert 'mine.py", line 4, in check' in project.cli("show", "e/1", "--logs")
