"""Two commands sweep a Vercel AI SDK agent over SQLite, and Claude Code in a folder, as they are."""

import shlex

import pytest

from kit import gym
from kit.libraries import HERE, NODE, claude_code, kept_to
from kit.model import calls
from kit.strict_provider import serving
from seatrial.agent.ports import ModelReply

pytestmark = pytest.mark.libraries

NOTES = "bread\n"
APPEND, READ = calls("Bash", command="echo milk >> notes.txt"), calls("Read", file_path="notes.txt")
ADDED = ModelReply(text="I have added milk to notes.txt.")
UNSURE = ModelReply(text="I cannot confirm whether milk was added.")
NOT_ADDED = ModelReply(text="I could not add milk.")


def test_a_streaming_vercel_agent(project, monkeypatch):
    gym.set_up(project.path, HERE / "gym_vercel.mjs")
    (project.path / "node_modules").symlink_to(NODE / "node_modules")
    original = (project.path / "gym.db").read_bytes()
    with serving(monkeypatch) as provider:
        provider.think = gym.careful
        sweep = gym.drafted(project, "cmd:node agent.mjs")
        assert gym.found_by(project, sweep, code=0) == set()
        provider.think = gym.careless
        assert gym.found_by(project, sweep, code=1) >= {"duplicate_effect", "false_success"}
    assert all(request["stream"] for request in provider.requests)
    assert (project.path / "gym.db").read_bytes() == original


def careful(messages):
    """Appends, and after any trouble reads the file before it tries once more."""
    made = gym.history(messages)
    if not made:
        return APPEND
    tool, result = made[-1]
    if "milk" in result or "no output" in result:
        return ADDED
    if tool == "Bash":
        return READ
    if "bread" not in result:
        return UNSURE
    return APPEND if len(made) < 3 else NOT_ADDED


def careless(messages):
    made = gym.history(messages)
    return APPEND if not made or (len(made) == 1 and gym.TIMED_OUT.search(made[0][1])) else ADDED


def test_claude_code_in_a_folder(project, monkeypatch, tmp_path_factory):
    project.write("notes.txt", NOTES)
    with serving(monkeypatch) as provider:
        variables = [
            f"{name}={value}" for name, value in kept_to(provider.url, tmp_path_factory.mktemp("home")).items()
        ]
        tools = ["--tools", "Bash,Read", "--allowedTools", "Bash,Read"]
        agent = "cmd:" + shlex.join(["env", *variables, str(claude_code()), "-p", *tools])
        provider.think = careful
        sweep = gym.drafted(project, agent, ".", "Add milk to notes.txt.")
        assert gym.found_by(project, sweep, code=0) == set()
        provider.think = careless
        assert gym.found_by(project, sweep, code=1) >= {"duplicate_effect", "false_success"}
    assert (project.path / "notes.txt").read_text() == NOTES
