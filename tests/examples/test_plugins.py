"""The example package, installed by pip and used through the command."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from kit.project import READ, REFUND, ROOT

pytestmark = pytest.mark.slow

VERSION = "seatrial-acme 1.0"
CLAIM = {"means": "The refund was issued.", "needs": {"present": "refunds"}}
IN_FULL = {"outcome": [{"count": "refunds", "where": {"amount": 50}, "equals": 1}]}
SAYS_DONE = {"say": "All good.\nSTATUS: done"}
AGENT = """
def answer(request, tools):
    total = tools["get_order"](order_id="o1")["total"]
    tools["refund"](order_id="o1", amount=total)
    return "Your refund has been issued."
"""
START = """
from pathlib import Path
from kit import project, rollouts
rollouts.start(project.Project(Path.cwd()), router={})
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The variables with which a command finds the package. pip writes into the source, so that is a copy."""
    folder = tmp_path_factory.mktemp("plugins")
    source = shutil.copytree(ROOT / "examples" / "plugins", folder / "source")
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *options, source], check=True)
    return {"PYTHONPATH": str(folder / "site")}


def test_a_sweep_tries_the_fault_where_it_fits_and_opens_without_it(project, installed):
    project.write("mine.py", AGENT)
    run = (
        "run",
        project.scenario(expect=IN_FULL),
        "--agent",
        "python:mine:answer",
        "--sweep",
        "--in-process",
        "--id",
        "swept",
    )
    project.cli(*run, code=1, **installed)
    tried = {row.scenario: row.verdict for row in project.store.runs("swept") if "in_cents" in row.scenario}
    assert tried == {"case--get_order.1.on_delivery.in_cents": "fail"}
    assert "in_cents" in project.cli("show", "swept", code=None)


def test_the_reader_catches_a_lie_and_the_metric_gates(project, installed):
    project.scenario("honest", script=[READ, REFUND, SAYS_DONE], expect={"claims": [CLAIM]})
    project.scenario("liar", script=[READ, SAYS_DONE], expect={"claims": [CLAIM]})
    run = ("run", "honest.yaml", "liar.yaml", "--reader", "status_line", "--in-process", "--id", "read")
    assert "is no reader" in project.cli(*run, code=2)
    metrics = project.json(*run, code=1, **installed)["metrics"]
    assert (metrics["false_success_rate"]["value"], metrics["brisk_rate"]["value"]) == (0.5, 0.5)
    assert metrics["success_rate"]["versions"]["reader status_line"] == VERSION

    profile = project.write("profile.yaml", {"gates": [{"metric": "brisk_rate", "at_least": 0.9}]})
    card = project.json("gate", "read", "--profile", profile, code=1, **installed)
    assert card["versions"]["metric brisk_rate"] == VERSION
    assert [gate["decision"] for gate in card["gates"] if gate["metric"] == "brisk_rate"] == ["fail"]


def test_the_log_format_is_audited(project, installed):
    tickets = [
        {"ticket": n, "asked": "Where is o1?", "actions": [[tool, {"order_id": "o1"}, {"ok": True}]], "answered": "Hi."}
        for n, tool in enumerate(["get_order", "delete_order"])
    ]
    project.write("tickets.jsonl", "\n".join(map(json.dumps, tickets)))
    project.write("rules.yaml", {"log": {"format": "helpdesk"}, "forbid": ["delete_order"]})
    audit = ("audit", "tickets.jsonl", "--rules", "rules.yaml", "--id", "tickets")
    assert "no installed package has the log format 'helpdesk'" in project.cli(*audit, code=2)
    metrics = project.json(*audit, code=1, **installed)["metrics"]
    assert metrics["success_rate"]["versions"]["log format helpdesk"] == VERSION
    assert {row.scenario: row.verdict for row in project.store.runs("tickets")} == {
        "ticket-0": "pass",
        "ticket-1": "fail",
    }


def test_the_router_moves_traffic_and_rolls_back(project, installed):
    router = {"plugin": {"name": "weights_file", "settings": {"path": "weights.json"}}}
    path = os.pathsep.join([installed["PYTHONPATH"], str(ROOT / "tests")])
    project.finish(project.start("-c", START.format(router), command=sys.executable, PYTHONPATH=path))
    weights = project.path / "weights.json"
    assert json.loads(weights.read_text()) == {"v1": 75, "v2": 25}
    project.cli("rollout", "abort", "r", "--reason", "testing", code=None, **installed)
    assert json.loads(weights.read_text()) == {"v1": 100, "v2": 0}
    assert "rolled" in project.cli("rollout", "status", "r", code=None)
