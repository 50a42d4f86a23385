"""Each example with its real framework, which `make test-examples` installs apart from Seatrial's own needs."""

import json
import shutil
import subprocess
import sys

import pytest

from kit.project import ROOT, until

pytestmark = pytest.mark.examples


@pytest.fixture
def examples(project, model, monkeypatch):
    shutil.copytree(ROOT / "examples", project.path / "examples")
    subprocess.run([sys.executable, "examples/refund-service/service.py", "create"], check=True)
    monkeypatch.setenv("SEATRIAL_HOME", str(project.path / ".seatrial"))
    monkeypatch.chdir("examples/agents")


@pytest.mark.parametrize(
    ("agent", "suite"),
    [("pydantic-ai", "refunds"), ("openai-agents", "refunds"), ("node", "refunds"), ("langgraph", "own-tools")],
)
def test_an_example_agent_survives_a_lost_reply_and_a_kill(project, model, examples, agent, suite):
    [undisturbed] = project.json("run", suite, "--agent", agent, "--in-process")["runs"]
    assert [call["status"] for call in undisturbed["calls"]] == ["succeeded", "committed", "duplicate_suppressed"]
    bought, model.requests = len(model.requests), []

    model.hold_from = 3
    first = project.start("run", suite, "--agent", agent, "--id", "e")
    until(lambda: len(model.requests) == 3, 120)
    project.kill(first)
    model.released.set()
    [resumed] = project.json("resume", "e")["runs"]
    assert (resumed["calls"], len(model.requests)) == (undisturbed["calls"], bought + 1)
    assert "restarted" not in json.dumps(project.json("show", "e/1"))


def test_the_sweep_finds_the_services_double_write_and_passes_once_it_is_fixed(project, examples):
    sweep = ("run", "../refund-service/refund.yaml", "--agent", "node", "--sweep", "--concurrency", 3)
    cells = project.json(*sweep, code=1, FIXED="0")["sweep"]["grids"][0]["cells"]
    doubled = {(cell["call"], cell["phase"], cell["effect"]) for cell in cells if "duplicate_effect" in cell["codes"]}
    assert ("refund", "after_commit", "timeout") in doubled
    assert ("refund", "before_commit", "timeout") not in doubled
    assert project.json(*sweep, FIXED="1")["counts"]["pass"] > 30


def test_init_drafts_a_world_from_the_services_tools(project, examples):
    project.cli("init", "draft", "--from-mcp", f"python {project.path}/examples/refund-service/service.py")
    assert "ok: 1 world" in project.cli("check", "draft/world.yaml")
    draft = (project.path / "examples/agents/draft/world.yaml").read_text()
    assert draft.index("writes: false") < draft.index("refund:") < draft.index("writes: true")
