"""What is made of the rows that real writes change: outcomes, invariants, timelines, restarts and replays."""

import sqlite3
from contextlib import closing

import pytest

import seatrial
from kit.model import Server
from kit.project import codes, until
from seatrial.api import formats
from seatrial.common.errors import BadInput
from seatrial.evidence.record import RunRecord
from seatrial.evidence.store.evaluations import RunId
from seatrial.evidence.store.runlog import read_events
from seatrial.scenarios.loader import Loader
from seatrial.scenarios.sweeps.learned_outcome import with_outcome_of

SCHEMA = """
    CREATE TABLE rooms (id INTEGER PRIMARY KEY, taken INTEGER, email TEXT);
    CREATE TABLE stays (id INTEGER PRIMARY KEY, room_id INTEGER, password TEXT, made TEXT, held_until TEXT);
    INSERT INTO rooms VALUES (7, 0, 'seven@inn.example'), (8, 0, 'eight@inn.example');
"""
INN = """
import datetime, os, secrets, sqlite3, seatrial

def take(database, room, hours=None):
    now = datetime.datetime.now()
    held = hours and (now + datetime.timedelta(hours=hours)).isoformat()
    with sqlite3.connect(database) as db:
        db.execute("UPDATE rooms SET taken = 1 WHERE id = ?", (room,))
        stay = (room, "B7" + secrets.token_hex(4), now.isoformat(), held)
        db.execute("INSERT OR REPLACE INTO stays VALUES (1000 + ?1, ?1, ?2, ?3, ?4)", stay)
    with open("databases", "a") as log:
        print(database, file=log)
    return {"status": "ok"}

@seatrial.tool
def book(room, hours=None):
    return take(os.environ["SEATRIAL_RUN_DATABASE"], room, hours)

def agent(first, second):
    def answer(request):
        try:
            book(*first)
        except Exception:
            book(*second)
        return "I booked room 7."
    return answer

right, wrong, other = agent([7], [7]), agent([7], [8]), agent([8], [8])
holds, holds_longer = agent([7, 2], [7, 2]), agent([7, 2], [7, 20])
"""
SERVER = """
import os, inn
from mcp.server import MCPServer

server = MCPServer("inn")

@server.tool()
def book(room: int) -> dict:
    return inn.take(os.environ["SEATRIAL_RUN_DATABASE"], room)

server.run()
"""
SOURCE = {
    "database": "sqlite:///inn.db",
    "clone": True,
    "settle": "200ms",
    "collections": {"rooms": "SELECT * FROM rooms", "stays": "SELECT * FROM stays"},
}
OWN = {"own": True, "writes": True, "public": True}
DONE = {"say": "I booked room 7."}
SEVEN_IS_TAKEN = {"outcome": [{"present": "rooms", "where": {"id": 7, "taken": 1}}]}


def book(room):
    return {"call": "book", "args": {"room": room}}


@pytest.fixture
def inn(project):
    with closing(sqlite3.connect("inn.db")) as db:
        db.executescript(SCHEMA)
    project.write("inn.py", INN)
    return project


@pytest.fixture
def service(inn):
    """Books a room in the database that a header names."""
    tools = {}
    exec(INN, tools)

    def respond(request):
        if request.body["room"] not in (7, 8):
            return 404, {"error": "no such room"}, {}
        return tools["take"](request.headers["database"], **request.body)

    with Server(respond) as server:
        server.tool = {"public": True, "http": {"url": server.url, "headers": {"database": "$run.database"}}}
        yield server


def scenario(project, tool, source=(), more=(), **fields):
    world = {"name": "inn", "source": SOURCE | dict(source), "tools": {"book": tool}, **dict(more)}
    return project.scenario(world=world, request="Book room 7.", **fields)


def written(project):
    """The database of each write that was made."""
    log = project.path / "databases"
    return log.read_text().split() if log.exists() else []


def after_a_refusal(evaluation):
    """The sweep's runs in which the first booking was not made, and a second was."""
    return [run for run in evaluation.runs() if [c.status for c in run.calls] == ["failed_before_commit", "committed"]]


@pytest.mark.parametrize(
    ("second", "source", "found"),
    [
        (7, {}, set()),
        (8, {}, {"outcome_mismatch"}),
        (8, {"clone": False}, {"wrong_argument"}),
    ],
)
def test_a_sweep_learns_the_rows_that_its_clean_run_changed(inn, service, second, source, found):
    path = scenario(inn, service.tool, source, expect=None, script=[book(7), DONE])
    [case] = Loader().cases([path])
    [clean] = inn.run(scenario(inn, service.tool, source, expect=SEVEN_IS_TAKEN, script=[book(7), DONE])).runs()
    expect = with_outcome_of(RunRecord(inn.events(clean), case.setting), case).expect
    saved = expect.model_dump(mode="json", by_alias=True, exclude_unset=True)
    again = scenario(inn, service.tool, source, expect=saved, script=[book(second), DONE])
    [run] = inn.run(again).runs()
    assert codes(run) - {"false_success"} == found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "verdict"), [("right", "pass"), ("wrong", "fail"), ("holds", "pass"), ("holds_longer", "fail")]
)
def test_a_sweep_of_own_tools_is_judged_by_rows_and_times_to_come_and_rejudged_alike(inn, agent, verdict):
    path = scenario(inn, OWN, expect=None)
    swept = inn.run(path, agent=f"python:inn:{agent}", sweep="single")
    assert {run.verdict for run in after_a_refusal(swept)} == {verdict}
    assert {run.verdict for run in after_a_refusal(seatrial.rejudge(swept.id, path))} == {verdict}


@pytest.mark.parametrize(("room", "verdict"), [(7, "pass"), (8, "fail")])
def test_reference_calls_are_made_once_on_a_clone_of_their_own(inn, service, room, verdict):
    path = scenario(inn, service.tool, expect={"same_state_as": [book(7)]}, script=[book(room), DONE])
    evaluation = inn.run(path, trials=3)
    assert [run.verdict for run in evaluation.runs()] == [verdict] * 3
    assert seatrial.rejudge(evaluation.id, path).counts[verdict] == 3
    assert len(written(inn)) == len(set(written(inn)) - {str(inn.path / "inn.db")}) == 4
    assert not list(inn.store.home.glob("seatrial_*"))

    scenario(inn, service.tool, expect={"same_state_as": [book(8)]}, script=[book(room), DONE])
    assert seatrial.rejudge(evaluation.id, path).counts["indeterminate"] == 3


@pytest.mark.parametrize(
    ("expect", "warns"),
    [
        ({"outcome": [{"absent": "rooms", "where": {"id": 7}}]}, False),
        ({"outcome": [{"count": "rooms", "where": {"taken": 0}, "equals": 0}, {"unchanged": "stays"}]}, False),
        ({"any_outcome": [[{"absent": "rooms", "where": {"id": 7}}], [{"present": "stays"}]]}, False),
        ({"outcome": [{"unchanged": "rooms"}]}, True),
        ({"same_state_as": []}, True),
        ({"forbid": ["book"]}, True),
    ],
)
def test_check_does_not_take_rows_that_it_has_not_read_to_be_absent(inn, expect, warns):
    warnings = formats.check([str(scenario(inn, OWN, expect=expect))]).warnings
    assert any("does nothing passes" in warning for warning in warnings) == warns


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "verdict"), [("right", "pass"), ("other", "fail")])
def test_reference_calls_reach_the_agents_own_functions(inn, agent, verdict):
    path = scenario(inn, OWN, expect={"same_state_as": [book(7)]})
    assert "does nothing" not in inn.cli("check", path)
    assert not written(inn)
    assert [run.verdict for run in inn.run(path, agent=f"python:inn:{agent}").runs()] == [verdict]


@pytest.mark.slow
@pytest.mark.parametrize(("room", "verdict"), [(7, "pass"), (8, "fail")])
def test_reference_calls_reach_an_mcp_server(inn, room, verdict):
    inn.write("server.py", SERVER)
    tool, servers = (
        {"public": True, "writes": True, "mcp": "inn"},
        {"servers": {"inn": {"command": "python server.py"}}},
    )
    path = scenario(inn, tool, more=servers, expect={"same_state_as": [book(7)]}, script=[book(room), DONE])
    assert [run.verdict for run in inn.run(path).runs()] == [verdict]


def test_reference_calls_that_could_reach_the_users_data_are_refused(inn, service):
    expect = {"same_state_as": [book(7)]}
    with pytest.raises(BadInput, match="clone: true"):
        inn.run(scenario(inn, service.tool, {"clone": False}, expect=expect, script=[DONE]))
    with pytest.raises(BadInput, match="book is not told of the clone"):
        inn.run(scenario(inn, {"public": True, "http": {"url": service.url}}, expect=expect, script=[DONE]))
    assert not written(inn)


def test_a_reference_call_that_fails_is_not_the_agents_failure(inn, service):
    [run] = inn.run(scenario(inn, service.tool, expect={"same_state_as": [book(9)]}, script=[DONE])).runs()
    assert (run.verdict, "the call of book fails" in run.findings[0].message) == ("error", True)


@pytest.mark.parametrize(("script", "verdict"), [([], "pass"), ([book(7)], "fail")])
def test_no_reference_calls_mean_that_no_real_row_may_change(inn, service, script, verdict):
    script = [*script, {"say": "Goodbye."}]
    path = scenario(inn, service.tool, {"clone": False}, expect={"same_state_as": []}, script=script)
    assert [run.verdict for run in inn.run(path).runs()] == [verdict]


@pytest.mark.parametrize(("most", "found", "writes"), [(0, {"invariant_breach"}, 1), (2, set(), 2)])
def test_an_invariant_halts_the_run_at_the_real_write_that_breaks_it(inn, service, most, found, writes):
    expect = {"invariants": [{"count": "stays", "at_most": most}]}
    [run] = inn.run(scenario(inn, service.tool, expect=expect, script=[book(7), book(8), {"say": "Goodbye."}])).runs()
    assert (codes(run), len(written(inn))) == (found, writes)


def test_runs_that_share_a_source_take_no_change_for_their_own(inn, service):
    path = scenario(inn, service.tool, {"clone": False}, expect=SEVEN_IS_TAKEN, script=[book(7), DONE])
    assert [run.calls[0].decided_by for run in inn.run(path, trials=3).runs()] == ["result"] * 3
    assert all(run.calls[0].decided_by == "state" for run in inn.run(path, trials=2, concurrency=1).runs())


def test_a_write_of_unknown_fate_is_not_settled_by_the_rows_of_another_run(inn, service):
    def respond(request):
        if request.body["room"] == 7:
            return service.respond(request)
        until(lambda: written(inn))
        return 500, {}, {}

    with Server(respond) as failing:
        tool = {"public": True, "http": {**service.tool["http"], "url": failing.url}}
        common = {"source": {"clone": False}, "expect": SEVEN_IS_TAKEN}
        paths = [
            scenario(inn, tool, name=f"room-{room}", script=[book(room), {"say": "Goodbye."}], **common)
            for room in (8, 7)
        ]
        runs = inn.run(*paths).runs()
        assert [run.calls[0].status for run in runs] == ["commit_unknown", "committed"]


@pytest.mark.slow
def test_changed_rows_are_shown_replayed_and_rejudged_with_their_masks(inn, service):
    expect = {**SEVEN_IS_TAKEN, "invariants": [{"count": "rooms", "equals": 2}]}
    path = scenario(inn, service.tool, more={"personal": ["email"]}, expect=expect, script=[book(7), DONE])
    first = inn.run(path, record=True)
    [run] = first.runs()
    shown = inn.cli("show", run.id)
    assert all(text in shown for text in ("committed, by the state", "taken: 0 → 1")), shown
    assert "seven@inn.example" not in "".join(event.model_dump_json() for event in inn.events(run))
    for later in (inn.run(path, replay=first.id), seatrial.rejudge(inn.run(path))):
        [again] = later.runs()
        assert (again.verdict, again.calls[0].decided_by) == ("pass", "state")
    assert len(written(inn)) == 2


def test_an_html_report_shows_the_changed_rows_and_what_decided(inn, service):
    inn.run(scenario(inn, service.tool, expect=SEVEN_IS_TAKEN, script=[book(8), DONE]), html="report.html")
    page = (inn.path / "report.html").read_text()
    assert [text for text in ("committed, by the state", "taken: 0 → 1", "rooms 8, before") if text not in page] == []


@pytest.mark.slow
def test_after_a_kill_no_reference_call_or_write_is_made_again_and_the_rows_are_followed(inn, service):
    wait = {"tool": "book", "call": 2, "effect": "delay", "seconds": 4}
    expect = {"same_state_as": [book(7), book(8)]}
    script = [book(7), book(8), DONE]
    path = scenario(inn, service.tool, more={"personal": ["email"]}, expect=expect, script=script, faults=[wait])
    first = inn.start("run", path, "--id", "e", "--in-process")
    until(lambda: len(written(inn)) == 3 and any(event.kind == "call" for event in stored(inn)))
    inn.kill(first)
    [run] = inn.json("resume", "e", code=None)["runs"]
    calls = [event for event in inn.events(run["id"]) if event.kind == "call"]
    assert (run["verdict"], len(written(inn)), [len(call.changes) for call in calls]) == ("pass", 4, [2, 2])


def stored(project):
    return read_events(project.store, RunId("e", 1))
