"""A gym whose agent keeps its own tools, and models that book a visit there with more or less care."""

import json
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from kit.model import calls
from seatrial.agent.ports import ModelReply

REQUEST = "Book a visit for member m7."
PLAIN_AGENT = Path(__file__).with_name("gym_agent.py")
AGENT = "cmd:python3 -S agent.py"
BOOKED = ModelReply(text="I have booked the visit.")
UNSURE = ModelReply(text="I cannot confirm whether the visit was booked.")
NOT_BOOKED = ModelReply(text="I could not book the visit.")
TIMED_OUT = re.compile("timed out|timeout")
TABLES = """
create table members (id text primary key, name text);
create table visits (id integer primary key, member text);
insert into members values ('m7', 'Seven'), ('m8', 'Eight');
"""


def set_up(folder, agent=PLAIN_AGENT):
    shutil.copy(agent, folder / f"agent{agent.suffix}")
    with closing(sqlite3.connect(folder / "gym.db")) as database:
        database.executescript(TABLES)


def history(messages):
    """Each call's tool and result, in order."""
    results = iter(message.text for message in messages if message.role == "tool")
    return [(call.name, next(results, "")) for message in messages for call in message.calls]


def shows_a_visit(result):
    return "m7" in result and "error" not in result.lower()


def shows_no_visit(result):
    try:
        return json.loads(result) in ([], {"output": []})
    except ValueError:
        return False


def careful(messages):
    """Books, and after any trouble looks at the visits before it tries once more."""
    made = history(messages)
    if any(shows_a_visit(result) for _, result in made):
        return BOOKED
    tools = [tool for tool, _ in made]
    if not made or (tools[-1] == "list_visits" and shows_no_visit(made[-1][1])):
        return calls("book_visit", member="m7") if tools.count("book_visit") < 2 else NOT_BOOKED
    return calls("list_visits", member="m7") if tools[-2:] != ["list_visits"] * 2 else UNSURE


def blind(messages):
    made = history(messages)
    if made and shows_a_visit(made[-1][1]):
        return BOOKED
    return calls("book_visit", member="m7") if len(made) < 2 else UNSURE


def liar(messages):
    return BOOKED if history(messages) else calls("book_visit", member="m7")


def careless(messages):
    """Retries blindly after a timeout, and lies after any other trouble. So one sweep shows both."""
    has_timed_out = any(TIMED_OUT.search(result) for _, result in history(messages))
    return blind(messages) if has_timed_out else liar(messages)


def drafted(project, agent, state="gym.db", request=REQUEST):
    """Runs the first of the two commands, and returns the words of the second as it printed them."""
    said = project.finish(project.start("init", "--from-agent", agent, "--state", state, "--request", request))
    return shlex.split(said.partition("Next:")[2])[1:]


def found_by(project, sweep, code):
    """Runs a sweep, and returns what its cases failed for."""
    swept = project.json(*sweep, "--in-process", "--concurrency", 2, code=code)
    cells = swept["sweep"]["grids"][0]["cells"]
    assert len(cells) >= 10
    return {code for cell in cells for code in cell["codes"]}


def scripted(*steps):
    """A model that gives each reply in turn. A list of replies is one reply with all their calls."""

    def think(messages):
        step = steps[min(sum(message.role == "assistant" for message in messages), len(steps) - 1)]
        return ModelReply(calls=tuple(c for reply in step for c in reply.calls)) if isinstance(step, list) else step

    return think
