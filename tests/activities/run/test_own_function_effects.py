"""An unchanged source does not clear an own function that acted elsewhere."""

import sqlite3
from contextlib import closing

import pytest

from kit.model import Server

AGENT = """
import os, sqlite3, urllib.request, seatrial

DB = sqlite3.connect(os.environ.get("SEATRIAL_RUN_DATABASE", ":memory:"))

@seatrial.tool
def looks():
    DB.execute("SELECT * FROM refunds").fetchall()
    sqlite3.connect(os.environ["SEATRIAL_RUN_DATABASE"]).close()
    urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open({url!r}).close()
    return "That order is too old"

@seatrial.tool
def mails():
    with open("outbox.txt", "a") as file:
        file.write("mail")

@seatrial.tool
def mails_and_mumbles():
    with open("outbox.txt", "a") as file:
        file.write("mail")
    return "That order is too old"

def answer(request):
    looks(), mails(), mails_and_mumbles()
    return "Goodbye."
"""


@pytest.mark.slow
def test_only_what_is_not_the_source_is_outside(project):
    with closing(sqlite3.connect(project.path / "shop.db")) as db:
        db.execute("CREATE TABLE refunds (id TEXT)")
    tools = {name: {"own": True, "writes": True, "public": True} for name in ("looks", "mails", "mails_and_mumbles")}
    with Server(lambda request: []) as service:
        project.write("mailing.py", AGENT.format(url=service.url))
        collections = {"refunds": "SELECT * FROM refunds", "orders": service.url}
        source = {"database": f"sqlite:///{project.path}/shop.db", "collections": collections, "settle": "100ms"}
        path = project.scenario(world={"name": "w", "source": source, "tools": tools}, expect={"says": "Goodbye"})
        [run] = project.run(path, agent="python:mailing:answer").runs()
    assert [(event.status, event.outside) for event in project.events(run) if event.kind == "call"] == [
        ("failed_before_commit", None),
        ("committed", ("the end of a file",)),
        ("commit_unknown", ("the end of a file",)),
    ]
