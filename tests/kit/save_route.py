"""Save the histories of a route and of its releases: one that is promoted and watched, one blocked, one cancelled.

PYTHONPATH=tests python -m kit.save_route NAME
"""

import contextlib
import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

from kit.project import ROOT, Project, until
from kit.routes import Route, Versions, route_traffic
from kit.service import Served
from kit.temporal import Workflow


def save(project, versions, folder):
    route = Route(project, versions, {"watch": "2s"})
    Served(project)

    def release(*options):
        name = project.json("release", route.file, "--detach", "--candidate", *options)["id"]
        return Workflow(project.store, route.stored.workflow_id_of(name))

    workflows = {"Release-promoted": release("v2", "--control", "v1")}
    for weight in (50, 100):
        until(lambda weight=weight: route.status.weight == weight, 120)
        workflows |= {"Release-blocked": release("broken")} if weight == 100 else {}
        route.send(*route_traffic("v1", "v2", weight))
    for workflow in workflows.values():
        workflow.result()
    workflows["Release-cancelled"] = cancelled = release("v3")
    until(lambda: route.status.weight == 50, 120)
    cancelled.cancel()
    until(lambda: cancelled.state() == "CANCELED")
    workflows["Route"] = Workflow(project.store, route.stored.workflow_id)

    folder.mkdir(parents=True)
    for name, workflow in workflows.items():
        text = json.dumps({"id": workflow.name, "history": workflow.fetch_history().to_json_dict()})
        # Workers name themselves after their host.
        text = text.replace(f"@{os.uname().nodename}", "@host")
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(text.encode()))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as here,
        contextlib.chdir(here),
        contextlib.closing(Project(Path(here))) as made,
        Versions() as deployed,
    ):
        save(made, deployed, ROOT / "tests/saved" / sys.argv[1])
