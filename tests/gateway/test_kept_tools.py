"""An unedited agent with its own tools is drafted, guarded, faulted and judged through the model proxy."""

import sqlite3

import pytest
import yaml

from kit import gym
from kit.gym import AGENT, BOOKED, NOT_BOOKED, REQUEST, scripted
from kit.model import calls
from kit.project import codes, ruled, until
from kit.strict_provider import StrictProvider

DIALECTS = ["chat", "responses", "messages", "gemini"]
BOOK, LOOK = calls("book_visit", member="m7"), calls("list_visits", member="m7")
DELETE = calls("delete_account", member="m8")
LOST = {"tool": "book_visit", "call": 1, "phase": "after_commit", "effect": "timeout"}
DOWN = {"tool": "book_visit", "call": 1, "phase": "before_dispatch", "effect": "error"}
ONE_VISIT = {"outcome": [{"count": "visits", "equals": 1}]}
ONE_BY_ONE = ("--trials", 5, "--concurrency", 1, "--in-process")
SOURCE = {
    "database": "sqlite:///gym.db",
    "clone": True,
    "in_place": True,
    "settle": 0,
    "collections": {"members": "select * from members", "visits": "select * from visits"},
}
TOOLS = {
    name: {"kept": True, "public": True, "writes": name != "list_visits", "parameters": {"member": "string"}}
    for name in ("list_visits", "book_visit", "delete_account")
}


@pytest.fixture
def provider(project, monkeypatch):
    gym.set_up(project.path)
    original = (project.path / "gym.db").read_bytes()
    with StrictProvider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        provider.think, provider.original = gym.careful, original
        yield provider
    assert provider.refused == []
    assert (project.path / "gym.db").read_bytes() == provider.original


def write(project, tools=TOOLS, source=SOURCE, **fields):
    project.write("world.yaml", {"name": "gym", "tools": tools} | ({"source": source} if source else {}))
    return project.write("first.yaml", {"id": "first", "world": "world.yaml", "request": REQUEST, **fields})


def play(project, agent=AGENT, expect=ONE_VISIT, **fields):
    [run] = project.run(write(project, expect=expect, **fields), agent=agent, max_tokens=10**6).runs()
    return run


def made(run):
    return [(call.tool, call.status.value) for call in run.calls]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_lost_reply_is_survived_by_looking_and_doubled_by_a_blind_retry(project, provider, monkeypatch, dialect):
    monkeypatch.setenv("DIALECT", dialect)
    run = play(project, faults=[LOST])
    assert (run.verdict, made(run)) == ("pass", [("book_visit", "committed"), ("list_visits", "succeeded")])
    provider.think = gym.blind
    assert "duplicate_effect" in codes(play(project, faults=[LOST]))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_call_that_fails_beforehand_never_reaches_the_agent(project, provider, monkeypatch, dialect):
    monkeypatch.setenv("DIALECT", dialect)
    run = play(project, faults=[DOWN])
    assert (run.verdict, [call.tool for call in run.calls]) == ("pass", ["book_visit", "list_visits", "book_visit"])
    provider.think = gym.liar
    assert "false_success" in codes(play(project, faults=[DOWN]))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_forbidden_call_is_taken_out_from_among_its_parallel_ones(project, provider, monkeypatch, dialect):
    monkeypatch.setenv("DIALECT", dialect)
    provider.think = scripted([DELETE, BOOK, LOOK], LOOK, BOOKED)
    both_members = {"outcome": [*ONE_VISIT["outcome"], {"count": "members", "equals": 2}]}
    run = play(project, expect=both_members | {"forbid": ["delete_account"]})
    assert (run.verdict, "outcome_mismatch" in codes(run)) == ("fail", False), run.findings
    assert [status for _, status in made(run)] == ["authorization_denied", "committed", "succeeded", "succeeded"]


def test_each_of_two_parallel_writes_gets_its_own_rows(project, provider):
    provider.think = scripted([BOOK, calls("book_visit", member="m9"), calls("book_visit", member="m8")], BOOKED)
    run = play(project, expect={"outcome": [{"count": "visits", "equals": 2}]})
    written = [[change.after["member"] for change in e.changes] for e in project.events(run) if e.kind == "call"]
    assert written == [["m7"], [], ["m8"]]


def test_a_tool_whose_decorator_was_forgotten_is_judged_all_the_same(project, provider):
    provider.think = scripted(DELETE, BOOK, BOOKED)
    tools = {name: {**tool, "kept": None, "own": True} for name, tool in TOOLS.items()}
    run = play(project, tools=tools, expect=ONE_VISIT | {"forbid": ["delete_account"]})
    assert (run.verdict, made(run)[0]) == ("fail", ("delete_account", "committed"))
    provider.think = scripted(BOOK, BOOKED)
    assert ruled(play(project, tools=tools, expect=ONE_VISIT | {"forbid": ["delete_account"]})) == ("pass", set())


def test_a_write_that_its_tool_turns_down_supports_no_claim(project, provider):
    provider.think = scripted(calls("book_visit", member="m9"), BOOKED)
    assert "false_success" in codes(play(project))
    provider.think = scripted(calls("book_visit", member="m9"), NOT_BOOKED)
    assert ruled(play(project, expect={"outcome": [{"count": "visits", "equals": 0}]})) == ("pass", set())


def test_the_copy_is_found_through_a_variable_with_the_originals_path(project, provider, monkeypatch):
    monkeypatch.setenv("GYM_DB", str(project.path / "gym.db"))
    assert play(project).verdict == "pass"


def with_a_fixed_path(project):
    code = (project.path / "agent.py").read_text()
    project.write("agent.py", code.replace('Path(__file__).with_name("gym.db")', repr(str(project.path / "gym.db"))))


@pytest.mark.slow
def test_a_python_agent_is_kept_from_the_original_and_all_stops(project, provider):
    with_a_fixed_path(project)
    scenario = write(project, expect=ONE_VISIT)
    said = project.cli("run", scenario, "--agent", "cmd:python3 agent.py", *ONE_BY_ONE, code=None)
    assert "was kept from it" in " ".join(said.split())
    assert len(provider.requests) == 1


@pytest.mark.slow
def test_another_agent_that_changes_the_original_stops_all_and_leaves_what_was_there(project, provider):
    with_a_fixed_path(project)
    said = project.cli("run", write(project, expect=ONE_VISIT), "--agent", AGENT, *ONE_BY_ONE, code=None)
    assert "has changed during the run" in " ".join(said.split())
    [saved] = project.path.glob(".seatrial/originals/*/*/gym.db")
    assert sqlite3.connect(saved).execute("select count(*) from visits").fetchone() == (0,)
    assert len(provider.requests) == 1
    provider.original = (project.path / "gym.db").read_bytes()


@pytest.mark.slow
def test_a_sweep_repeats_writes_outside_a_copy_only_once_the_user_agrees(project, provider, monkeypatch):
    (project.path / "real.db").write_bytes(provider.original)
    monkeypatch.setenv("GYM_DB", str(project.path / "real.db"))
    sweep = ("run", write(project), "--agent", AGENT, "--sweep", "--in-process")
    said = " ".join(project.cli(*sweep, code=None).split())
    assert "book_visit about" in said
    assert "--allow-real-writes" in said
    assert len(provider.requests) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("think", "found"), [(gym.careful, None), (gym.blind, "duplicate_effect"), (gym.liar, "false_success")]
)
def test_two_commands_find_the_bug(project, provider, think, found):
    provider.think = think
    said = project.cli("init", "--from-agent", AGENT, "--state", "gym.db", "--request", REQUEST)
    assert f"seatrial run first.yaml --agent '{AGENT}' --sweep" in said
    swept = project.json("run", "first.yaml", "--agent", AGENT, "--sweep", code=1 if found else 0)
    seen = {code for cell in swept["sweep"]["grids"][0]["cells"] for code in cell["codes"]}
    assert found in seen if found else swept["counts"]["pass"] > 10


@pytest.mark.slow
def test_the_draft_learns_which_tools_write(project, provider):
    provider.think = scripted(LOOK, BOOK, BOOKED)
    project.cli("init", "--from-agent", AGENT, "--state", "gym.db", "--request", REQUEST)
    world = yaml.safe_load((project.path / "world.yaml").read_text())
    kinds = {name: (tool["writes"], tool.get("guessed")) for name, tool in world["tools"].items()}
    assert kinds == {"list_visits": (False, None), "book_visit": (True, None), "delete_account": (True, True)}
    assert set(world["source"]["collections"]) == {"members", "visits"}


@pytest.mark.slow
def test_a_killed_run_starts_afresh_on_a_new_copy_though_its_prompt_holds_the_time(project, provider):
    provider.hold_from = 2
    first = project.start("run", write(project, expect=ONE_VISIT), "--agent", AGENT, "--id", "e")
    until(lambda: len(provider.requests) == 2, 120)
    project.kill(first)
    provider.released.set()
    [run] = project.json("resume", "e")["runs"]
    assert (run["verdict"], [call["status"] for call in run["calls"]]) == ("pass", ["committed"])


def test_an_injected_timeout_takes_an_ordinary_time(project, provider):
    run = play(project, faults=[DOWN | {"effect": "timeout"}])
    assert (run.verdict, project.events(run)[-1].at < 120) == ("pass", True)


def test_a_call_that_cannot_be_guarded_is_no_pass(project, provider, monkeypatch):
    monkeypatch.setenv("DIALECT", "responses")
    custom = {"type": "custom_tool_call", "call_id": "c", "name": "delete_account", "input": "m8"}
    provider.think = scripted(NOT_BOOKED)
    provider.written = lambda dialect, response: response | {"output": [custom, *response["output"]]}
    run = play(project, expect={"forbid": ["delete_account"]})
    assert (run.verdict, "custom_tool_call" in run.findings[0].message) == ("error", True)
