"""Save the history of an evaluation that plays both agents until its gate decides.

PYTHONPATH=tests python -m kit.save_until_decided NAME
"""

import contextlib
import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

from kit.model import Server
from kit.project import ONE_REFUND, ROOT, Project
from kit.service import Served
from kit.temporal import Workflow


def save(project, folder):
    """Neither service refunds anything, so the gate asks for further trials and then gives up."""
    Served(project)
    scenarios = [project.scenario(name, expect=ONE_REFUND) for name in ("first", "second")]
    with Server(lambda request: {"text": "I could not refund the order."}) as agent:
        agents = ("--agent", f"{agent.url}/old", "--agent", f"{agent.url}/new")
        project.cli("run", *scenarios, *agents, "--max-tokens", 1000, "--until-decided", "--detach", "--id", "decided")
        project.cli("resume", "decided", code=3)
    workflow = Workflow(project.store, project.store.evaluation("decided").workflow_id)
    workflow.result()
    text = json.dumps({"id": workflow.name, "history": workflow.fetch_history().to_json_dict()})
    # Workers name themselves after their host.
    text = text.replace(f"@{os.uname().nodename}", "@host")
    folder.mkdir(parents=True)
    (folder / "Evaluation.json.gz").write_bytes(gzip.compress(text.encode()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as here, contextlib.chdir(here), contextlib.closing(Project(Path(here))) as made:
        save(made, ROOT / "tests/saved" / sys.argv[1])
