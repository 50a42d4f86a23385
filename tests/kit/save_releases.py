"""Save a store of release decisions for later releases: PYTHONPATH=tests python -m kit.save_releases NAME

It holds a sweep, an audit, a scorecard with waivers, triaged failures, tokens, and a rollout in each state.
"""

import contextlib
import gzip
import json
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

from kit.model import ModelServer
from kit.project import DONE, LIVE, READ, REFUND, ROOT, Project
from kit.save import KEY
from kit.service import Served, traffic
from kit.temporal import Workflow
from kit.transcripts import chat
from seatrial.activities.rollout.stored import StoredRollout

ROLLOUTS = {"running": "canary", "promoted": "promoted", "violated": "rolled_back", "aborted": "rolled_back"}
TOKENS = {"ci": "pipeline", "lead": "operator", "gone": "viewer"}
EXPORTED = ("swept", "audited", "gated")
WAIVER = {"owner": "payments", "approver": "lead", "reason": "few runs so far", "expires": "2999-01-01"}
PROFILE = {
    "on_missing": "warn",
    "gates": [
        {"metric": "success_rate", "at_least": 0.99, "name": "nearly always"},
        {"metric": "success_rate", "at_least": 0.5, "min_runs": 3000, "name": "many runs"},
    ],
    "exceptions": [{"gate": "nearly always", **WAIVER}],
}


def evaluations(project):
    project.cli("run", project.scenario(script=[READ, REFUND, DONE]), "--id", "gated", "--trials", 3, "--in-process")
    project.cli("gate", "gated", "--profile", project.write("gate.yaml", PROFILE), code=None)
    with ModelServer() as model:
        project.cli("run", "case.yaml", *LIVE, "--sweep", "--id", "swept", "--in-process", code=1, **model.env)
    twice = project.scenario("twice", script=[READ, REFUND, REFUND, DONE])
    lying = project.scenario("lying", script=[DONE])
    project.cli("run", twice, lying, "--id", "failed", "--in-process", code=1)
    refund = ("refund", {"order_id": "o1"}, "Error: the bank is down")
    logs = [chat(refund, "Your refund has been issued."), chat(("get_order", {"order_id": "o1"}, "{}"), "It is paid.")]
    project.write("logs.jsonl", "".join(json.dumps({"messages": messages}) + "\n" for messages in logs))
    project.cli("audit", "logs.jsonl", "--id", "audited", code=None)


def failures(project):
    worst, aside, repeated, *_ = (failure["id"] for failure in project.json("failures", "list")["failures"])
    project.cli("failures", "triage", worst, "--severity", "P0", "--owner", "payments", "--by", "lead")
    project.cli("failures", "triage", aside, "--severity", "P0", "--owner", "payments", "--by", "lead")
    project.cli("failures", "wont-fix", aside, "--reason", "the tool is retired", "--for", "36500d", "--by", "lead")
    project.cli("failures", "duplicate", repeated, "--of", worst, "--by", "lead")


def rollouts(project, folder):
    served = Served(project)
    for name in ROLLOUTS:
        router = {"ofrep": {"flag": name}}
        served.start(id=name, candidate=f"v2-{name}", router=router, inconclusive_timeout="36500d")
        served.send(traffic(25), name)
        served.reaches(name, weight=50)
    served.send(traffic(50), "promoted")
    served.reaches("promoted", weight=100)
    served.send(traffic(100), "promoted")
    served.send([{"id": "unsafe", "arm": "candidate", "success": False, "safety_violation": True}], "violated")
    project.cli("rollout", "abort", "aborted", "--reason", "complaints", "--by", "lead")
    for name, state in ROLLOUTS.items():
        served.reaches(name, state=state)
        workflow = Workflow(project.store, StoredRollout.get(project.store, name).workflow_id)
        text = json.dumps({"id": workflow.name, "history": workflow.fetch_history().to_json_dict()})
        # Workers name themselves after their host.
        text = text.replace(f"@{os.uname().nodename}", "@host")
        (folder / f"Rollout-{name}.json.gz").write_bytes(gzip.compress(text.encode()))
    project.kill(served.process)


def save(project, folder):
    evaluations(project)
    rollouts(project, folder)
    failures(project)
    tokens = {name: project.json("tokens", "create", name, "--role", role)["token"] for name, role in TOKENS.items()}
    project.cli("tokens", "revoke", "gone")
    (folder / "tokens.json").write_text(json.dumps(tokens, indent=2) + "\n")
    for name in EXPORTED:
        (folder / f"{name}.jsonl").write_text(project.finish(project.start("export", name)))
    with contextlib.closing(sqlite3.connect(project.store.home / "evidence.db")) as db:
        (folder / "store.sql.gz").write_bytes(gzip.compress("\n".join(db.iterdump()).encode()))


if __name__ == "__main__":
    (destination := ROOT / "tests/saved" / sys.argv[1]).mkdir(parents=True)
    os.environ["SEATRIAL_KEY"] = KEY
    with tempfile.TemporaryDirectory() as here, contextlib.chdir(here), contextlib.closing(Project(Path(here))) as made:
        save(made, destination)
