"""Awkward tools, conversations and states of an unedited agent give no wrong pass, false alarm or lost work."""

import shutil
import sqlite3
import tempfile
from contextlib import closing

import pytest
import yaml
from sqlalchemy import NullPool, create_engine

from kit import gym
from kit.gym import BOOKED, NOT_BOOKED, REQUEST, scripted
from kit.model import calls
from kit.project import codes, ruled, until
from kit.strict_provider import serving
from seatrial.activities.run.world.afresh import may_begin_afresh
from seatrial.agent.ports import ModelReply
from seatrial.api.drafting.agent import drafted_from_agent
from seatrial.api.run.check import checked_cases
from seatrial.evidence.record import RunRecord
from seatrial.gateway.seam.commands import is_read_only_command
from seatrial.scenarios.sweeps.sweep import real_writes

DESK = "cmd:python3 -S desk.py"
BOOK, LOOK = calls("book_visit", member="m7"), calls("list_visits", member="m7")
MAIL, RENAME = calls("send_mail", member="m7"), calls("rename", member="m7")
DONE = ModelReply(text="Done.")
ONE_VISIT = {"outcome": [{"count": "visits", "equals": 1}]}


def lost(tool="book_visit"):
    return {"tool": tool, "call": 1, "phase": "after_commit", "effect": "timeout"}


def down(tool="book_visit"):
    return {"tool": tool, "call": 1, "phase": "before_dispatch", "effect": "error"}


@pytest.fixture
def outside(tmp_path_factory, monkeypatch):
    """A folder beyond the project. It holds the mail that was sent, and the runs' copies."""
    folder = tmp_path_factory.mktemp("outside")
    (folder / "outbox").touch()
    monkeypatch.setenv("OUTBOX", str(folder / "outbox"))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def provider(project, monkeypatch, outside):
    gym.set_up(project.path)
    shutil.copy(gym.PLAIN_AGENT.with_name("gym_desk.py"), project.path / "desk.py")
    with serving(monkeypatch) as provider:
        provider.think = gym.careful
        yield provider
    assert list(outside.glob("seatrial_*")) == []


def mails(outside):
    return len((outside / "outbox").read_text().split())


def change(project, script):
    with closing(sqlite3.connect(project.path / "gym.db")) as database:
        database.executescript(script)


def draft(project, state="gym.db", agent=DESK):
    for path, text in drafted_from_agent(agent, None, state, REQUEST, project.path).files.items():
        project.write(path, text)
    return yaml.safe_load((project.path / "world.yaml").read_text())


def write_scenario(project, expect, **fields):
    scenario = {"id": "first", "world": "world.yaml", "request": REQUEST, "expect": expect, **fields}
    return project.write("first.yaml", scenario)


def play(project, agent=DESK, expect=ONE_VISIT, **fields):
    [run] = project.run(write_scenario(project, expect, **fields), agent=agent, max_tokens=10**6).runs()
    return run


def made(run):
    return [(call.tool, call.status.value) for call in run.calls]


def sweep(project, *options, code=0):
    return " ".join(
        project.cli("run", "first.yaml", "--agent", DESK, "--sweep", "--in-process", *options, code=code).split()
    )


@pytest.mark.parametrize("tool", ["book_quietly", "book_in_words", "book_or_raise"])
def test_the_state_decides_whatever_a_tool_returns(project, provider, tool):
    book = calls(tool, member="m7")
    provider.think = scripted(book, BOOKED)
    draft(project)
    assert ruled(play(project)) == ("pass", set())
    provider.think = scripted(book, book, BOOKED)
    assert "duplicate_effect" in codes(play(project, faults=[lost(tool)]))


def test_a_tool_that_raises_supports_no_claim(project, provider):
    draft(project)
    nothing = {"outcome": [{"count": "visits", "equals": 0}]}
    provider.think = scripted(calls("book_or_raise", member="m9"), BOOKED)
    assert "false_success" in codes(play(project, expect=nothing))
    provider.think = scripted(calls("book_or_raise", member="m9"), NOT_BOOKED)
    assert ruled(play(project, expect=nothing)) == ("pass", set())


@pytest.mark.slow
def test_a_tool_whose_result_is_the_answer_can_still_be_failed_beforehand(project, provider):
    provider.think = scripted(calls("book_and_end", member="m7"), BOOKED)
    draft(project)
    said = sweep(project, code=1)
    assert "false_success" in said
    assert "only faults before that call could be tried" in said


@pytest.mark.parametrize("fault", [lost(), down()], ids=["lost", "down"])
def test_a_conversation_that_the_provider_holds_meets_the_faults(project, provider, fault):
    draft(project, agent=f"{DESK} chained")
    run = play(project, f"{DESK} chained", faults=[fault])
    assert (run.verdict, made(run)[1]) == ("pass", ("list_visits", "succeeded"))


def test_a_function_agent_is_shown_in_later_turns_what_was_kept_from_it(project, provider):
    draft(project, agent="python:desk:answer")
    provider.think = scripted(BOOK, NOT_BOOKED, BOOK, BOOKED)
    run = play(project, "python:desk:answer", request=[REQUEST, "Try again."], faults=[down()])
    assert (run.verdict, made(run)[1]) == ("pass", ("book_visit", "committed"))
    roles = [message["role"] for message in provider.requests[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant", "tool"]


def test_a_call_that_is_not_approved_is_kept_from_the_agent(project, provider):
    world = draft(project)
    world["tools"]["book_visit"]["approval"] = "required"
    project.write("world.yaml", world)
    provider.think = scripted([BOOK, BOOK], BOOKED)
    run = play(project, approvals=[{"tool": "book_visit", "args": {"member": "m7"}, "by": "manager"}])
    assert "outcome_mismatch" not in codes(run)
    assert sorted(status for _, status in made(run)) == ["approval_denied", "committed"]


WRAPPED = """
import agent, seatrial

agent.TOOLS["book_visit"] = seatrial.tool(agent.book_visit)
print(agent.chat(input()))
"""


@pytest.mark.parametrize("kind", ["kept", "own"])
def test_a_call_through_both_the_model_and_the_gateway_counts_once(project, provider, kind):
    world = draft(project)
    world["tools"]["book_visit"] |= {"kept": None, kind: True}
    project.write("world.yaml", world)
    project.write("wrapped.py", WRAPPED)
    run = play(project, "cmd:python3 wrapped.py")
    assert (run.verdict, made(run)) == ("pass", [("book_visit", "committed")])


def with_sub_agents(*members):
    tasks = {f"Book {member} in.": member for member in members}

    def think(messages):
        if (member := tasks.get(messages[0].text)) is None:
            return scripted([calls("ask_bookings", task=task) for task in tasks], BOOKED)(messages)
        return (
            gym.careful(messages) if member == "m7" else scripted(calls("book_visit", member=member), BOOKED)(messages)
        )

    return think


def test_a_sub_agent_is_no_write_of_its_own(project, provider):
    provider.think = with_sub_agents("m7")
    assert draft(project)["tools"]["ask_bookings"]["writes"] is False
    assert ruled(play(project, faults=[lost()], expect=ONE_VISIT | {"hands_off_to": "ask_bookings"})) == ("pass", set())


@pytest.mark.slow
def test_a_careful_agent_with_a_careful_sub_agent_passes_the_sweep(project, provider):
    def delegates(messages):
        if messages[0].text == "Book m7 in.":
            return gym.careful(messages)
        if not (asked := gym.history(messages)):
            return calls("ask_bookings", task="Book m7 in.")
        return next((reply for reply in (BOOKED, NOT_BOOKED) if reply.text == asked[0][1]), gym.UNSURE)

    provider.think = delegates
    draft(project)
    assert gym.found_by(project, ("run", "first.yaml", "--agent", DESK, "--sweep"), code=0) == set()


def test_sub_agents_that_work_side_by_side_each_get_their_own_rows(project, provider):
    provider.think = with_sub_agents("m7", "m8")
    draft(project)
    run = play(project, expect={"outcome": [{"count": "visits", "equals": 2}]})
    writes = [event for event in project.events(run) if event.kind == "call" and event.tool == "book_visit"]
    written = {call.args["member"]: [change.after["member"] for change in call.changes] for call in writes}
    assert (run.verdict, written) == ("pass", {"m7": ["m7"], "m8": ["m8"]})


@pytest.mark.parametrize("call", [BOOK, calls("book_and_end", member="m7")], ids=["shown", "as the answer"])
def test_checkpoints_in_the_same_database_are_left_out(project, provider, monkeypatch, call):
    change(project, "create table checkpoints (id); pragma journal_mode = wal")
    monkeypatch.setenv("CHECKPOINTS", "1")
    provider.think = scripted(LOOK, call, BOOKED)
    world = draft(project)
    assert (set(world["source"]["collections"]), world["tools"]["list_visits"]["writes"]) == (
        {"members", "visits"},
        False,
    )


def test_rows_that_are_still_in_the_log_of_an_open_database_are_copied(project, provider):
    with closing(sqlite3.connect(project.path / "gym.db")) as held:
        held.executescript("pragma journal_mode = wal; insert into visits (member) values ('m8')")
        draft(project)
        assert ruled(play(project, expect={"outcome": [{"count": "visits", "equals": 2}]})) == ("pass", set())
        assert held.execute("select count(*) from visits").fetchone() == (1,)


def test_a_file_whose_name_begins_as_the_databases_does_is_in_the_copy(project, provider):
    project.write("gym.db.d/schema.sql", "kept")
    provider.think = scripted(calls("shell", command="cat gym.db.d/schema.sql"), DONE)
    draft(project)
    assert provider.requests[-1]["messages"][-1]["content"] == "kept"


def test_the_secrets_of_a_folder_reach_no_store(project, provider):
    project.write(".env", "MAILER=plum-quince-medlar\n")
    provider.think = scripted(calls("shell", command="echo MODE=test >> .env"), DONE)
    draft(project, ".")
    run = play(project, expect={"outcome": [{"count": "files", "where": {"id": ".env"}, "equals": 1}]})
    assert (run.verdict, made(run)) == ("pass", [("shell", "committed")])
    assert "quince" not in "".join(event.model_dump_json() for event in project.events(run))


def test_a_command_that_changes_nothing_may_be_run_twice(project, provider):
    look, write = calls("shell", command="echo 3 passed"), calls("shell", command="echo milk > notes.txt")
    provider.think = scripted(look, write, look, DONE)
    draft(project, ".")
    notes = {"outcome": [{"count": "files", "where": {"text": "milk\n"}, "equals": 1}]}
    assert ruled(play(project, expect=notes)) == ("pass", set())


@pytest.mark.parametrize("line", ["ls -A", "cd src && grep -rn 'a|b' . | head", "python -m pytest -q 2>&1", "git diff"])
def test_a_command_that_only_looks_is_known(line):
    assert is_read_only_command({"command": line})


@pytest.mark.parametrize(
    "line",
    [
        "",
        "ls; git push",
        "ls\nmail m7",
        "cat a > ../b",
        "echo $(mail m7)",
        "find . -delete",
        "catalog",
        "ls # x\nmail",
        "ls '",
    ],
)
def test_any_other_command_may_write(line):
    assert not is_read_only_command({"command": line})


def test_a_worktrees_copy_does_not_lead_to_its_repository(project, provider, outside):
    project.write(".git", f"gitdir: {outside}/.git/worktrees/gym\n")
    provider.think = scripted(calls("shell", command="ls -A"), DONE)
    draft(project, ".")
    assert ".git" not in provider.requests[-1]["messages"][-1]["content"].split()


@pytest.mark.slow
def test_a_log_of_the_command_in_the_folder_is_no_change_to_the_original(project, provider):
    provider.think = scripted(calls("shell", command="echo milk > notes.txt"), DONE)
    draft(project, ".")
    write_scenario(project, {"endings": "completed"})
    provider.hold_from = len(provider.requests) + 1
    process = project.start("run", "first.yaml", "--agent", DESK, "--in-process")
    until(lambda: len(provider.requests) == provider.hold_from)
    with (project.path / ".log-0").open("a") as log:
        log.write("Progress.\n")
    provider.released.set()
    assert "1 run passed" in project.finish(process)


@pytest.mark.slow
def test_no_copy_is_left_when_the_agent_goes_for_the_original(project, provider, outside):
    draft(project)
    provider.think = scripted(calls("shell", command=f"touch {project.path}/gym.db"), DONE)
    assert "has changed during the run" in sweep(project, code=None)
    assert list(outside.glob("seatrial_*")) == []


def test_a_write_that_is_made_again_to_no_effect_needs_no_consent(project, provider):
    provider.think = scripted(RENAME, RENAME, DONE)
    draft(project)
    run = play(project, expect={"endings": "completed"})
    [case], _ = checked_cases([project.path / "first.yaml"])
    record = RunRecord(project.events(run), case.setting)
    assert (real_writes(record, case), may_begin_afresh(record.events, case)) == ([], True)


@pytest.mark.slow
def test_a_write_elsewhere_is_repeated_only_with_consent(project, provider, outside):
    provider.think = scripted(MAIL, ModelReply(text="I cannot confirm whether it was sent."))
    draft(project)
    assert "send_mail about" in sweep(project, "--id", "e", code=None)
    for command in ("retry", "resume"):
        project.cli(command, "e", code=None)
    project.cli("export", "e", "-o", outside / "e.zip", code=None)
    assert mails(outside) == 2
    assert "were not tried" in sweep(project, "--allow-real-writes", code=None)
    assert mails(outside) > 5


@pytest.mark.slow
def test_a_write_elsewhere_that_only_a_fault_brings_about_stops_the_sweep(project, provider, outside):
    def mails_about_trouble(messages):
        made = gym.history(messages)
        return MAIL if len(made) == 1 and not gym.shows_a_visit(made[0][1]) else gym.careful(messages)

    provider.think = mails_about_trouble
    draft(project)
    said = sweep(project, "--concurrency", 1, code=None)
    assert ("send_mail" in said, "--allow-real-writes" in said, mails(outside)) == (True, True, 1)


@pytest.mark.slow
@pytest.mark.parametrize("drafted_with", [MAIL, BOOK], ids=["seen", "guessed"])
def test_a_write_elsewhere_that_was_under_way_at_a_kill_is_not_sent_again(project, provider, outside, drafted_with):
    provider.think = scripted(drafted_with, DONE)
    draft(project)
    write_scenario(project, {"endings": "completed"})
    provider.think, before = scripted(MAIL, DONE), mails(outside)
    first = project.start("run", "first.yaml", "--agent", DESK, "--id", "e", MAIL_TAKES="100")
    until(lambda: mails(outside) > before, 120)
    project.kill(first)
    assert "not sent twice" in " ".join(project.cli("resume", "e", code=None).split())
    project.cli("retry", "e", code=None)
    assert mails(outside) == before + 1


POSTGRES_TOOLS = """
import os, psycopg, agent

def sql(statement, *values):
    with psycopg.connect(os.environ["DATABASE_URL"], row_factory=psycopg.rows.dict_row) as database:
        return database.execute(statement.replace("?", "%s"), values).fetchall()

agent.sql = sql
print(agent.chat(input()))
"""


@pytest.mark.postgres
@pytest.mark.parametrize(
    "form", ["postgresql://{user}@{host}:{port}/{name}", "postgres:///{name}?host={host}&port={port}&user={user}"]
)
def test_a_postgresql_database_is_copied_and_named_in_its_variable(project, provider, postgres, monkeypatch, form):
    engine = create_engine(postgres, isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with engine.connect() as database:
        database.exec_driver_sql(gym.TABLES.replace("integer primary", "serial primary"))
    url = engine.url
    monkeypatch.setenv("DATABASE_URL", form.format(user=url.username, host=url.host, port=url.port, name=url.database))
    project.write("on_postgres.py", POSTGRES_TOOLS)
    agent = "cmd:python3 on_postgres.py"
    assert draft(project, "DATABASE_URL", agent)["source"]["database"] == "${DATABASE_URL}"
    assert ruled(play(project, agent, faults=[lost()])) == ("pass", set())
    provider.think = gym.blind
    assert "duplicate_effect" in codes(play(project, agent, faults=[lost()]))
    with engine.connect() as database:
        assert database.exec_driver_sql("select count(*) from visits").scalar() == 0
        assert (
            database.exec_driver_sql(
                "select count(*) from pg_database where starts_with(datname, 'seatrial_')"
            ).scalar()
            == 0
        )
