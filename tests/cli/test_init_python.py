"""Every form of `init` takes the interpreter of an environment that has the user's packages, and not Seatrial."""

import json
import sys
import venv

import pytest
import yaml

from kit.transcripts import chat

PYTHON = ".venv/bin/python"
LIBRARIES = f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
TOOLKIT = """
import only_theirs

class Notes:
    def __init__(self, db):
        self.db = db

    def add_note(self, text: str):
        self.db["notes"].append({"id": len(self.db["notes"]) + 1, "text": only_theirs.PREFIX + text})
        return self.db["notes"][-1]
"""
AGENT = """
import only_theirs

def answer(request, tools):
    tools["add_note"](text="milk")
    return "I have added the note."
"""
SERVER = """
import json, sys
import only_theirs

server = {"name": "notes", "version": "1"}
for line in sys.stdin:
    message = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server},
        "tools/list": {"tools": [{"name": "add_note", "inputSchema": {"type": "object"}}]},
    }
    if "id" in message:
        known = message["method"] in results
        reply = {"result": results[message["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""
FROM_TOOLKIT = ("--from-toolkit", "notes:Notes", "--state", "db.json", "--request", "Note milk.")

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def environment(project):
    venv.create(project.path / ".venv", symlinks=True)
    project.write(f"{LIBRARIES}/only_theirs.py", "PREFIX = '- '")
    project.write("notes.py", TOOLKIT)
    project.write("mine.py", AGENT)
    project.write("db.json", '{"notes": []}')


def read(project, name):
    return yaml.safe_load((project.path / name).read_text())


def refusal(project, *options):
    said = " ".join(project.cli("init", *options, code=2).split())
    assert not (project.path / "world.yaml").exists()
    return said


def test_a_toolkit_and_its_agent_get_the_environments_packages(project):
    assert "--python" in refusal(project, *FROM_TOOLKIT)
    project.cli("init", *FROM_TOOLKIT, "--python", PYTHON)
    swept = project.json("run", "first.yaml", "--agent", "python:mine:answer", "--sweep", "--in-process", code=1)
    clean = swept["runs"][0]
    assert (clean["verdict"], [call["status"] for call in clean["calls"]]) == ("pass", ["committed"])


def test_a_toolkit_is_not_given_another_major_version_of_a_package(project):
    project.write(f"{LIBRARIES}/pydantic-1.10.0.dist-info/METADATA", "Name: pydantic\nVersion: 1.10.0\n")
    project.write("notes.py", f"import pydantic\n{TOOLKIT}")
    assert "in place of its own 1.10.0" in refusal(project, *FROM_TOOLKIT, "--python", PYTHON)


def test_a_toolkit_is_not_given_the_packages_of_another_version_of_python(project):
    project.write("other", "#!/bin/sh\necho '[\"3.99\", []]'").chmod(0o755)
    toolkit = {"python": "notes:Notes", "interpreter": "./other", "writes": ["add_note"]}
    project.write("world.yaml", {"name": "notes", "state": "db.json", "toolkit": toolkit})
    assert "is 3.99; install Seatrial in that" in " ".join(project.cli("check", "world.yaml", code=2).split())


def test_an_interpreter_that_is_not_there_is_refused(project):
    assert "is not there" in refusal(project, "--python", "env/bin/python")


def test_the_starter_runs_its_agent_there_from_another_folder(project, monkeypatch):
    project.cli("init", "new", "--python", PYTHON)
    agent = project.path / "new/my_agent.py"
    agent.write_text(agent.read_text() + "\nimport only_theirs\n")
    monkeypatch.chdir("new")
    assert "pass" in project.cli("run", "scenarios/refund.yaml", "--agent", "mine", "--in-process")


def test_an_mcp_server_is_started_there(project):
    project.write("server.py", SERVER)
    project.cli("init", "new", "--from-mcp", "python ../server.py", "--python", PYTHON)
    world = read(project, "new/world.yaml")
    assert (world["servers"]["main"], list(world["tools"])) == ({"command": f"../{PYTHON} ../server.py"}, ["add_note"])


def test_settings_that_exist_are_left_alone_and_the_line_is_printed(project):
    project.write("seatrial.yaml", {"defaults": {"trials": 2}})
    said = project.cli("init", *FROM_TOOLKIT, "--python", PYTHON)
    assert f"python: {PYTHON}" in " ".join(said.split())
    assert read(project, "seatrial.yaml") == {"defaults": {"trials": 2}}


def test_a_draft_from_logs_names_it_for_the_agent(project):
    messages = chat(("add_note", {"text": "milk"}, '{"id": 1}'), "I have added the note.")
    project.write("log.jsonl", json.dumps({"id": "c1", "messages": messages}))
    project.cli("init", "new", "--from-logs", "log.jsonl", "--python", PYTHON)
    assert read(project, "new/seatrial.yaml")["python"] == f"../{PYTHON}"
