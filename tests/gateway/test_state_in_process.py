"""An agent whose data is in its own memory is judged by the rows that one function shows, its tools kept or wrapped."""

import venv

import pytest
import yaml

from kit import gym
from kit.gym import BOOKED, REQUEST
from kit.model import calls
from kit.project import codes, ruled, until
from seatrial import BadInput

AGENT = "python:desk:answer"
DESK = """
import dataclasses, functools, os, sqlite3
import agent, seatrial

@dataclasses.dataclass
class Visit:
    id: int
    member: str

MEMBERS, VISITS = {"m7": {"name": "Seven"}}, []

def twice(function):
    @functools.wraps(function)
    def retried(**arguments):
        try:
            return function(**arguments)
        except Exception:
            return function(**arguments)
    return retried

def list_visits(member):
    return [vars(visit) for visit in VISITS if visit.member == member]

@twice
def book_visit(member):
    if member == "m0":
        os._exit(1)
    if member in MEMBERS:
        VISITS.append(Visit(len(VISITS) + 1, member))
    if os.environ.get("BREAKS_OFF"):
        return "Error: Internal Server Error"
    return {"member": member, "status": "booked"}

tools = [list_visits, book_visit]
if os.environ.get("WRAPPED"):
    tools = seatrial.wrap_tools(seatrial.wrap_tools(tools))
agent.TOOLS = {tool.__name__: tool for tool in tools}

def answer(request):
    return agent.chat(request.text)

def state():
    return {"members": MEMBERS, "visits": VISITS}

def raises():
    raise KeyError("visits")

def no_mapping():
    return VISITS

def too_few():
    return {"members": MEMBERS}

def on_disk():
    return {"members": [], "visits": sqlite3.connect("gym.db").execute("select * from visits").fetchall()}
"""
SOURCE = {"python": "desk:state", "holds": ["members", "visits"]}
LOST = {"tool": "book_visit", "call": 1, "phase": "after_commit", "effect": "timeout"}
ONE_VISIT = {"outcome": [{"count": "visits", "equals": 1}]}


@pytest.fixture(autouse=True)
def desk(project, model):
    gym.set_up(project.path)
    project.write("desk.py", DESK)
    model.think = gym.careful


def write(project, kind="kept", source=SOURCE, **fields):
    tool = {kind: True, "public": True, "parameters": {"member": "string"}}
    tools = {"list_visits": tool | {"writes": False}, "book_visit": tool | {"writes": True}}
    project.write("world.yaml", {"name": "gym", "source": source, "tools": tools})
    scenario = {"id": "first", "world": "world.yaml", "request": REQUEST, "expect": ONE_VISIT}
    return project.write("first.yaml", scenario | fields)


def play(project, agent=AGENT, **fields):
    [run] = project.run(write(project, **fields), agent=agent, max_tokens=10**6).runs()
    return run


def added(project, run):
    return [[change.after for change in event.changes] for event in project.events(run) if event.kind == "call"]


@pytest.mark.parametrize("wrapped", ["", "yes"])
def test_a_kept_call_counts_once_and_gets_its_rows_whether_or_not_it_is_wrapped(project, monkeypatch, wrapped):
    monkeypatch.setenv("WRAPPED", wrapped)
    run = play(project, faults=[LOST])
    assert ruled(run) == ("pass", set())
    assert added(project, run) == [[{"id": 1, "member": "m7"}], []]


@pytest.mark.slow
def test_a_tools_own_retry_meets_the_fault_and_books_twice_where_seatrial_is_not_installed(project, monkeypatch):
    venv.create(project.path / ".venv", symlinks=True)
    project.write("seatrial.yaml", {"python": ".venv/bin/python"})
    monkeypatch.setenv("WRAPPED", "yes")
    run = play(project, kind="own", faults=[LOST])
    assert "duplicate_effect" in codes(run)
    assert added(project, run) == [[{"id": 1, "member": "m7"}], [{"id": 2, "member": "m7"}]]


def test_a_success_that_left_no_row_fails_the_outcome(project, model):
    model.think = gym.scripted(calls("book_visit", member="m9"), BOOKED)
    assert play(project).verdict == "fail"


@pytest.mark.slow
def test_a_kept_write_whose_text_says_that_it_broke_off_confirms_nothing(project, model, monkeypatch):
    monkeypatch.setenv("BREAKS_OFF", "yes")
    shown_by = {"call": "list_visits", "result": {"contains": {"member": "m7"}}}
    claim = {"says": "booked the visit", "needs": {"call": "book_visit"}, "shown_by": shown_by}
    model.think, strict = gym.liar, ONE_VISIT | {"claims": [claim], "strict": ["unsupported_claim"]}
    run = play(project, expect=strict)
    assert (run.verdict, [call.status.value for call in run.calls]) == ("fail", ["committed"])
    model.think = gym.careful
    assert ruled(play(project, expect=strict)) == ("pass", set())


def test_an_agent_that_dies_fails_and_leaves_no_final_state(project, model):
    model.think = gym.scripted(calls("book_visit", member="m0"), BOOKED)
    run = play(project)
    [final] = [event for event in project.events(run) if event.kind == "snapshot" and event.when == "final"]
    assert (run.verdict, final.state) == ("fail", None)
    assert "cannot read the state" in final.error


@pytest.mark.parametrize(
    ("function", "said"),
    [
        ("raises", "it raised KeyError"),
        ("no_mapping", "it returned a list"),
        ("too_few", "no collection named visits"),
        ("on_disk", "outside the agent's process"),
        ("missing", "has no attribute 'missing'"),
    ],
)
def test_a_state_that_cannot_be_read_is_an_error_before_any_model_call(project, model, function, said):
    run = play(project, source=SOURCE | {"python": f"desk:{function}"})
    assert (run.verdict, model.requests) == ("error", [])
    assert said in " ".join(finding.message for finding in run.findings)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"agent": gym.AGENT}, "run as python:"),
        ({"source": SOURCE | {"folder": "."}}, "no other key"),
        ({"source": {"python": "desk:state"}}, "under holds"),
        ({"expect": {"outcome": [{"count": "vists", "equals": 0}]}}, "vists"),
    ],
)
def test_what_cannot_work_is_refused(project, fields, said):
    with pytest.raises(BadInput, match=said):
        play(project, **fields)


@pytest.mark.slow
@pytest.mark.parametrize(("think", "code"), [(gym.careful, 0), (gym.blind, 1)])
def test_two_commands_sweep_a_wrapped_agent_with_no_consent(project, model, monkeypatch, think, code):
    monkeypatch.setenv("WRAPPED", "yes")
    model.think = think
    project.cli("init", "--from-agent", AGENT, "--state", "desk:state", "--request", REQUEST)
    world = yaml.safe_load((project.path / "world.yaml").read_text())
    assert (world["source"], "guessed" in world["tools"]["book_visit"]) == (SOURCE, False)
    swept = project.json("run", "first.yaml", "--agent", AGENT, "--sweep", "--in-process", code=code)
    seen = {code for cell in swept["sweep"]["grids"][0]["cells"] for code in cell["codes"]}
    assert "duplicate_effect" in seen if code else swept["counts"]["pass"] > 10


@pytest.mark.slow
def test_a_killed_run_starts_afresh_in_a_new_process(project, model, monkeypatch):
    monkeypatch.setenv("WRAPPED", "yes")
    model.hold_from = 2
    first = project.start("run", write(project, kind="own"), "--agent", AGENT, "--id", "e")
    until(lambda: len(model.requests) == 2, 120)
    project.kill(first)
    model.released.set()
    [run] = project.json("resume", "e")["runs"]
    assert (run["verdict"], [call["status"] for call in run["calls"]]) == ("pass", ["committed"])
