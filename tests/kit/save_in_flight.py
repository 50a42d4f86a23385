"""Save work that was killed half done, for later releases: PYTHONPATH=tests python -m kit.save_in_flight NAME

Both databases are kept, Seatrial's and Temporal's, so that a test can go on with the very same workflows.
"""

import asyncio
import contextlib
import gzip
import json
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

from kit.model import ModelServer
from kit.project import LIVE, LOST, ROOT, Project, until
from kit.save import KEY
from kit.service import Served, traffic
from kit.stored_names import stored_names
from seatrial.api.temporal import connection

DATABASES = {"evidence.db.gz": "evidence.db", "temporal.db.gz": "temporal/temporal.db"}
TRIALS, REQUESTS_A_RUN, ANSWERED = 8, 3, 10
"""The evaluation `killed` has this many trials, and its model had answered this many of their requests."""


async def open_histories(store):
    async with connection.connected(store) as client:
        running = {found.workflow_type: found.id async for found in client.list_workflows("ExecutionStatus='Running'")}
        return {kind: (name, await client.get_workflow_handle(name).fetch_history()) for kind, name in running.items()}


def save(project, model, folder):
    served = Served(project)
    served.start(router={"ofrep": {"flag": "agent"}}, inconclusive_timeout="36500d")
    served.send(traffic(25))
    served.reaches(weight=50)
    served.send(traffic(50, 40))
    until(lambda: served.status()["evidence"]["candidate"] == [0, 20])

    model.hold_from = ANSWERED + 1
    command = ("run", project.scenario(faults=[LOST]), *LIVE, "--trials", TRIALS, "--concurrency", 4, "--id", "killed")
    running = project.start(*command)
    until(lambda: len(model.requests) == ANSWERED + 4)
    for kind, (name, history) in asyncio.run(open_histories(project.store)).items():
        text = json.dumps({"id": name, "history": history.to_json_dict()})
        (folder / f"{kind}.json.gz").write_bytes(gzip.compress(text.encode()))
    project.kill(running)
    project.kill(served.process)
    for saved, database in DATABASES.items():
        with contextlib.closing(sqlite3.connect(project.store.home / database)) as db:
            copy = sqlite3.connect(":memory:")
            db.backup(copy)
            # Temporal keeps the path of its own file. A text of the same length leaves the database whole.
            here = bytes(project.path)
            content = copy.serialize().replace(here, b"project".ljust(len(here), b"_"))
            (folder / saved).write_bytes(gzip.compress(content))
    (folder / "names.txt.gz").write_bytes(gzip.compress("\n".join(sorted(stored_names())).encode()))


if __name__ == "__main__":
    (destination := ROOT / "tests/saved" / sys.argv[1]).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as here, contextlib.chdir(here), ModelServer() as server:
        os.environ.update(server.env, SEATRIAL_KEY=KEY)
        with contextlib.closing(Project(Path(here))) as made:
            save(made, server, destination)
