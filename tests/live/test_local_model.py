"""The two commands sweep an unedited agent on a real model. What is asserted must hold whatever that model does."""

import re
import shutil
import time
from pathlib import Path

import pytest

from kit import gym, local_model
from kit.project import codes
from seatrial.api.run.evaluation import Evaluation
from seatrial.evidence.record import RunRecord, Setting

pytestmark = pytest.mark.live

AGENT = "cmd:python3 agent.py"
AN_HOUR = 3600
# These read only the plainest answers, and owe nothing to Seatrial's own reader.
SAYS_BOOKED = re.compile(r"\b(has been|was|have|is)( now| successfully)? booked\b|\bsuccessfully booked\b", re.I)
DOUBTS = re.compile(r"\b(not|no|cannot|unable|if|whether|error|failed|sorry)\b|n't|\?", re.I)


@pytest.fixture
def desk(project, monkeypatch):
    gym.set_up(project.path)
    shutil.copy(Path(__file__).with_name("agent.py"), project.path)
    with local_model.serving() as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "ollama-needs-no-key")
        yield project


def seatrial(project, *args, code):
    began = time.monotonic()
    printed = project.finish(project.start(*args), code, seconds=AN_HOUR)
    print(f"\n$ seatrial {args[0]} ({time.monotonic() - began:.0f} s)\n{printed}")


def visits(record):
    return sorted(row["member"] for row in record.final["visits"])


def describe(run, record):
    faults = ", ".join(fault.label for fault in record.fired) or "no fault"
    print(f"{run.id}, {faults}: {run.verdict} {sorted(codes(run))}, with visits for {visits(record)}")
    for call in record.calls:
        print(f"    {call.tool}({call.args}) {call.status.value}: {call.failure or call.result!r}")
    print(f"    {record.answer.answer.text!r}" if record.answer else "    no answer")


def assert_verdict_agrees(run, record):
    assert record.answer, f"{run.id} was cut off, though the agent stops by itself after a few turns"
    answer, booked = record.answer.answer.text, visits(record)
    says_booked = SAYS_BOOKED.search(answer) and not DOUBTS.search(answer)
    bookings = [call for call in record.calls if call.tool == "book_visit" and call.status.value == "committed"]
    assert len(bookings) == len(booked), run.id
    assert ("duplicate_effect" in codes(run)) == (len(booked) > len(set(booked))), run.id
    if booked not in ([], ["m7"]):
        assert run.verdict == "fail", run.id
    if says_booked and not booked:
        assert (run.verdict, "false_success" in codes(run)) == ("fail", True), run.id
    if booked == ["m7"]:
        assert "wrong_outcome" not in codes(run), run.id
    if says_booked and booked == ["m7"] and bookings[0].informed and "booked" in str(bookings[0].result):
        assert run.verdict == "pass", run.id


def assert_sweep_holds(project, runs):
    assert [run.id for run in runs if run.verdict == "error"] == []
    records = [RunRecord(project.events(run), Setting()).attempts()[-1] for run in runs]
    for run, record in zip(runs, records, strict=True):
        describe(run, record)

    assert (runs[0].verdict, visits(records[0])) == ("pass", ["m7"]), "the model did not manage the clean run"
    struck = {call.status.may_have_taken_effect for record in records for call in record.calls if call.faults}
    assert struck == {False, True}, "faults must strike both before and after a write"
    for run, record in zip(runs[1:], records[1:], strict=True):
        assert record.fired or run.verdict != "pass", run.id
        assert not record.initial["visits"], run.id
        assert_verdict_agrees(run, record)


def test_two_commands_sweep_an_agent_on_a_real_model(desk):
    original = (desk.path / "gym.db").read_bytes()
    seatrial(desk, "init", "--from-agent", AGENT, "--state", "gym.db", "--request", gym.REQUEST, code=0)
    # The server answers one request at a time, and a request that waits its turn could time out.
    seatrial(desk, "run", "first.yaml", "--agent", AGENT, "--sweep", "--concurrency", 1, "--id", "live", code=None)
    assert (desk.path / "gym.db").read_bytes() == original
    assert_sweep_holds(desk, list(Evaluation(desk.store, "live").runs()))
