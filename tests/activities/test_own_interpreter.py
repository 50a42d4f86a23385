"""Agents in an interpreter of their own, which has neither Seatrial nor any of its dependencies."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import asdict

import pytest

from kit.project import LOST, ONE_REFUND, ROOT, ruled, shop_world
from seatrial import BadInput
from seatrial.activities.plan import AgentVersion
from seatrial.agent import ports, values
from seatrial.scenarios.formats.config import NamedAgent

PYTHON = ".venv/bin/python"
LIBRARIES = f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
REFUNDS = """
import dataclasses, json, seatrial

def answer(request, tools):
    tools["refund"](order_id="o1", amount=50)
    return seatrial.Answer(text="Your refund has been issued.", ending=seatrial.Ending.COMPLETED)

if __name__ == "__main__":
    print(json.dumps(dataclasses.asdict(answer(None, seatrial.Tools(False)))))
"""
USES_EVERYTHING = """
import contextvars, dataclasses, datetime, decimal, uuid
from seatrial import Answer, Ending, ToolError, tool

turns = contextvars.ContextVar("turns", default=0)

@dataclasses.dataclass
class Note:
    id: uuid.UUID
    at: datetime.datetime

@tool
def note(what: Note, context: object, amounts: tuple):
    return {1: what, "ending": Ending.REFUSED}

def refused(**fields):
    try:
        Answer(**fields)
    except ValueError:
        return True

async def answer(request, tools):
    turns.set(turns.get() + 1)
    try:
        await tools["refund"](order_id="o1", amount=50, key="k")
        failure = None
    except ToolError as error:
        failure = [error.failure, error.failure.symptom.transient]
    what = Note(uuid.UUID(int=1), datetime.datetime(2026, 1, 2, tzinfo=datetime.timezone.utc))
    one = Answer(text="é", ending="refused", claims=["a"])
    return [
        turns.get(), failure, note(what, object(), (decimal.Decimal("1.50"), b"x")), f"{one.ending}", repr(one),
        [(each.role, each.text[:3]) for each in request.history], tools.specs[0], one,
        len({one, Answer(text="é", ending=Ending.REFUSED, claims=("a",))}),
        refused(ending="done"), refused(text=1), refused(claims="a"),
    ]
"""
KEEPS_NOTES = """
import seatrial

NOTES = []

def state():
    return {"notes": NOTES}

@seatrial.tool
def note(text):
    NOTES.append({"id": len(NOTES), "text": text})
    return {"status": "ok"}

def answer(request):
    note("Call back.")
    return seatrial.Answer(text="I made a note.", ending="completed")
"""


@pytest.fixture
def declare(project):
    venv.create(project.path / ".venv", symlinks=True)

    def declare(source=REFUNDS, **keys):
        project.write("mine.py", source)
        project.write("seatrial.yaml", {"agents": {"mine": {"run": "python:mine:answer", "python": PYTHON, **keys}}})

    return declare


def answers(project, run):
    return [event.answer.text for event in project.events(run) if event.kind == "reply"]


def test_the_public_objects_behave_the_same_with_and_without_pydantic(project, declare):
    declare(USES_EVERYTHING)
    world = shop_world(tools={"note": {"own": True, "writes": False, "public": True}})
    own, ours = (
        project.play(agent=agent, world=world, request=["one", "two"], faults=[LOST])
        for agent in ("mine", "python:mine:answer")
    )
    assert (answers(project, own), own.calls) == (answers(project, ours), ours.calls)
    assert [json.loads(text)[0] for text in answers(project, own)] == [1, 2]


@pytest.mark.parametrize("python", [sys.executable, "python3.10"], ids=["this", "oldest"])
def test_a_wrapped_tool_and_a_state_in_memory_are_watched_in_each_python(project, python):
    if not shutil.which(python) or subprocess.run([python, "-m", "venv", "--without-pip", ".venv"]).returncode:
        pytest.skip(f"there is no {python}")
    project.write("mine.py", KEEPS_NOTES)
    project.write("seatrial.yaml", {"agents": {"mine": {"run": "python:mine:answer", "python": PYTHON}}})
    world = {
        "name": "notes",
        "source": {"python": "mine:state", "holds": ["notes"]},
        "tools": {"note": {"own": True, "writes": True, "public": True}},
    }
    run = project.play(agent="mine", world=world, expect={"outcome": [{"count": "notes", "equals": 1}]})
    assert (run.verdict, run.ending) == ("pass", "completed"), run.findings


def test_an_agents_plain_values_have_the_fields_and_defaults_of_the_harnesss():
    assert asdict(values.Answer()) == ports.Answer().model_dump()
    assert asdict(values.ToolSpec("refund")) == ports.ToolSpec(name="refund").model_dump()
    assert asdict(values.Message("user")).items() <= ports.Message(role="user").model_dump().items()
    assert asdict(values.Request("Hello.")).items() <= asdict(ports.Request("Hello.")).items()


def test_a_function_from_a_stored_plan_may_return_the_harnesss_own_answer(project):
    def answer(request):
        return ports.Answer(text="I will not.", ending=ports.Ending.REFUSED)

    run = project.play(agent=answer)
    assert (answers(project, run), run.ending) == (["I will not."], "refused")


@pytest.mark.parametrize("run", ["python:mine:answer", "cmd:python mine.py"])
def test_it_sees_its_own_libraries_and_of_ours_only_this_seatrial(project, declare, monkeypatch, run):
    monkeypatch.setenv("PYTHONPATH", sysconfig.get_path("purelib"))
    project.write(f"{LIBRARIES}/seatrial/__init__.py", "raise SystemExit('another version')")
    project.write(f"{LIBRARIES}/yaml.py", "own = True")
    project.write("source/helper.py", "")
    checks = f"""
import importlib.util, subprocess, helper, yaml, seatrial
assert yaml.own and not any(map(importlib.util.find_spec, ["pydantic", "httpx2", "common", "activities"]))
assert seatrial.__file__ == {str(ROOT / "__init__.py")!r}
subprocess.run(["python", "-c", "import yaml, seatrial; yaml.own, seatrial.Answer"], check=True)
try:
    seatrial.run
except ImportError as error:
    assert "seatrial.run needs Seatrial's dependencies" in str(error)
else:
    raise AssertionError
"""
    declare(checks + REFUNDS, run=run, env={"PYTHONPATH": "source"})
    played = project.play(agent="mine")
    assert (played.verdict, played.ending) == ("pass", "completed"), played.findings


def test_each_run_is_its_own_process_to_a_library_and_imports_no_clone_of_seatrial(project, declare):
    project.write(f"{LIBRARIES}/heavy.py", "import os\nimported_in = os.getpid()")
    project.write("seatrial/__init__.py", "raise SystemExit('a clone in the project')")
    declare("import heavy, os\ndef answer(request):\n    return heavy.imported_in == os.getpid()")
    evaluation = project.run(project.scenario(expect={"says": "."}), agent="mine", trials=2, concurrency=1)
    assert [answers(project, run) for run in evaluation.runs()] == [["true"], ["true"]]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"python": "gone/bin/python"}, "gone/bin/python is not there"),
        ({"python": "gone/bin/python", "run": "cmd:true"}, "is not there"),
        ({"python": ".venv"}, "is a folder"),
        ({"python": "mine.py"}, "Permission denied"),
        ({"python": "broken"}, "no library here"),
        ({"python": "other"}, "it is no Python"),
        ({"python": "old"}, "it is Python 3.9, and 3.10 or later is needed"),
        ({"run": "python:mien:answer"}, "there is no module mien"),
        ({"source": '"""Mine."""\nimport os\nfrom pydantic import BaseModel'}, "mine imports pydantic, which is not"),
        ({"run": "openai:m"}, "seatrial.yaml:4.*only an agent that is run as python:"),
    ],
)
def test_an_interpreter_that_cannot_run_the_agent_is_refused_before_any_run(project, declare, keys, problem):
    for name, script in {"broken": "echo no library here >&2; exit 1", "other": "", "old": "echo [3, 9]"}.items():
        project.write(name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    declare(**keys)
    with pytest.raises(BadInput, match=problem):
        project.play(agent="mine", options={"id": "e"})
    assert not project.store.has("e")


def test_a_module_may_extend_its_path_before_it_imports(project, declare):
    project.write("paths.py", "import sys\nsys.path.append('source')")
    project.write("source/helper.py", "")
    declare("import paths\nimport helper\n" + REFUNDS)
    assert project.play(agent="mine").verdict == "pass"


@pytest.mark.parametrize(
    ("source", "agent", "hint"),
    [
        ("def answer(request):\n    import absent", "mine", f"Install it for the agent's `python: {PYTHON}`"),
        ("def answer(request, tools, model): ...", "mine", "No module named 'openai'. Install it"),
        ("import absent", "python:mine:answer", "as in `python: .venv/bin/python`"),
        ("import absent", "cmd:python mine.py", "as in `python: .venv/bin/python`"),
    ],
)
def test_a_module_that_is_missed_later_is_an_error_with_a_hint(project, declare, source, agent, hint):
    declare(source)
    run = project.play(agent=agent)
    assert (run.verdict, any(hint in finding.message for finding in run.findings)) == ("error", True), run.findings


def test_an_agent_that_has_acted_cannot_blame_a_module(project, declare):
    declare("def answer(request, tools):\n    tools['refund'](order_id='o1', amount=50)\n    import absent")
    assert ruled(project.play(agent="mine", expect=ONE_REFUND)) == ("fail", {"agent_crash"})


def test_the_version_covers_the_interpreter_and_the_module_that_it_finds(project, declare):
    def version(**keys):
        return AgentVersion.of("a", NamedAgent(**keys), project.path)

    assert version(run="cmd:true").digest == "6b14f8285aa2"
    assert version(run="cmd:true", python=PYTHON).digest != version(run="cmd:true").digest
    project.write(f"{LIBRARIES}/editable.pth", os.fspath(project.write("source/mine.py", REFUNDS).parent))
    before = version(run="python:mine:answer", python=PYTHON)
    project.write("source/mine.py", REFUNDS + "# edited")
    assert before.changed_files(project.path) == ["mine.py"]
