"""Whole releases, through the command, the service and Temporal."""

import json
import shutil
import threading
import time
from collections import Counter
from urllib.parse import urlsplit

import pytest
from sqlalchemy import select

from kit.project import until
from kit.routes import RELEASE, ROLLOUT, Route, outcome, route_traffic, write_suite
from kit.service import Served
from kit.teams import Team, configure
from kit.temporal import Workflow
from seatrial.activities.route.stored import StoredRoute
from seatrial.evidence.store import tables
from seatrial.evidence.store.integrity import find_tampering
from seatrial.workflows.route import IDLE_LOOK


class KilledService:
    """A service and a worker, which are killed together with their Temporal server and come back on the same port."""

    def __init__(self, project):
        self.project, self.served, self.worker = project, Served(project), project.start("worker")
        self.url = self.served.url

    def kill_and_restart(self):
        for process in (self.worker, self.served.process):
            self.project.kill(process)
            assert "Traceback" not in process.errors(), process.errors()
        self.served, self.worker = Served(self.project, urlsplit(self.url).port), self.project.start("worker")


@pytest.mark.postgres
def test_one_file_goes_through_four_releases_from_a_pipeline_while_the_service_is_killed(
    project, postgres, versions, monkeypatch
):
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", postgres)
    configure(project, "shop")
    write_suite(project)
    team = Team(project, "shop")
    service = KilledService(project)
    team.url, store, sent = service.url, project.store.of_project("shop"), []

    restarted = threading.Event()

    def release(candidate, *options):
        """Each job has a fresh checkout, with the same files."""
        team.check_out()
        for name in ("first.yaml", "second.yaml", "world.yaml"):
            shutil.copy(project.path / name, team.folder)
        team.write("seatrial.yaml", {"projects": {"default": {"versions": versions.pattern}}})
        team.write("release.yaml", RELEASE | {"rollout": ROLLOUT | {"router": "main", "watch": "1h"}})
        command = ("release", "release.yaml", "--candidate", candidate, "--json", *options)
        return project.start(*command, SEATRIAL_SERVER_PATIENCE="5m", **team.env())

    def ended(pipeline, code):
        return json.loads(project.finish(pipeline, code, seconds=400))

    def route():
        return team.request("GET", "/v1/routes/support", "viewer").json()

    def reaches(state, **wanted):
        def is_there():
            return (route().get("releases") or [{}])[0].items() >= {"state": state, **wanted}.items()

        until(is_there, 240)

    def send(batch):
        sent.extend(each["id"] for each in batch)
        team.request("POST", "/v1/routes/support/outcomes", "outcomes", json=batch).raise_for_status()

    def send_across_a_kill(batch):
        """The sender cannot know whether the first try was stored, and so sends it again."""
        send(batch)
        service.kill_and_restart()
        send(batch)

    def kill_during_the_first_run(version):
        def slips(asked_of, asked):
            if asked_of == version and versions.played[version] == 1:
                service.kill_and_restart()
                restarted.set()
            return asked_of.startswith("broken")

        versions.slips = slips

    kill_during_the_first_run("v2")
    pipeline = release("v2", "--control", "v1")
    assert restarted.wait(240), pipeline.errors()
    for weight in (50, 100):
        reaches("canary", weight=weight)
        send_across_a_kill(route_traffic("v1", "v2", weight))
    good = ended(pipeline, 0)
    assert (good["state"], route()["live"], team.flag_weight()) == ("watching", "v2", 100)
    assert ended(release("v2"), 0)["id"] == good["id"]

    pipeline = release("broken")
    until(lambda: any(each.is_evaluated for each in StoredRoute.get(store, "support").state.releases[1:]), 240)
    service.kill_and_restart()
    blocked = ended(pipeline, 1)
    assert (blocked["state"], blocked["rollout"]) == ("blocked", None)

    pipeline = release("v3")
    reaches("canary", weight=50)
    waiting = ended(release("v4", "--detach"), 0)
    assert waiting["state"] == "waiting"
    service.kill_and_restart()
    send_across_a_kill(route_traffic("v2", "v3", 50, candidate_fails=6))
    assert ended(pipeline, 1)["state"] == "rolled_back"

    for weight in (50, 100):
        reaches("canary", weight=weight)
        send(route_traffic("v2", "v4", weight))
    reaches("watching")
    service.kill_and_restart()
    send_across_a_kill([outcome("v4", success=i % 4 == 0) for i in range(200)])
    reaches("undone")
    assert (route()["live"], route()["candidate"], team.flag_weight()) == ("v2", None, 0)
    assert ended(release("v4"), 1)["id"] == waiting["id"]

    stored = StoredRoute.get(store, "support")
    steps = Counter(event.what for event in stored.latest_events(100))
    assert steps == {"evaluating": 4, "waiting": 1, "rolling_out": 3, "blocked": 1}
    decisions = {
        each.policy.candidate: [
            entry.what for entry in each.log().values() if entry.what not in ("look", "alert", "recovered")
        ]
        for each in stored.rollouts
    }
    assert decisions == {
        "v2": ["started", "advanced", "advanced", "promoted"],
        "v3": ["started", "advanced", "rolled_back"],
        "v4": ["started", "advanced", "advanced", "promoted", "rolled_back"],
    }
    with store.engine.connect() as db:
        assert sorted(db.scalars(select(tables.outcomes.c.id))) == sorted(set(sent))
    runs = Counter()
    for evaluation in store.evaluations(None):
        assert list(find_tampering(store, evaluation.id)) == []
        runs[team.request("GET", f"/v1/evaluations/{evaluation.id}/status", "viewer").json()["agent"]] += store.counts(
            evaluation.id
        ).total()
    assert runs == versions.played
    store.engine.dispose()


@pytest.mark.slow
def test_a_detached_release_has_its_evaluation_and_its_rollout_as_children_and_then_idles(project, versions):
    route, served = Route(project, versions, {"watch": "3s"}), Served(project)
    name = project.json("release", route.file, "--candidate", "v2", "--control", "v1", "--detach")["id"]
    workflow = Workflow(project.store, route.stored.workflow_id_of(name))
    until(lambda: (workflow.query("status") or {}).get("weight") == 50, 120)
    # The query is as of the workflow's last look, so its reason may be older than the service's.
    queried, listed = workflow.query("status"), served.get("/v1/routes/support").json()["releases"][0]
    assert [(each["id"], each["state"], each["weight"]) for each in (queried, listed)] == [(name, "canary", 50)] * 2
    assert workflow.memo()["state"] == "canary"
    for weight in (50, 100):
        until(lambda weight=weight: route.status.weight == weight)
        served.post("/v1/routes/support/outcomes", json=route_traffic("v1", "v2", weight)).raise_for_status()
    workflow.result()
    started = (event.child_workflow_execution_started_event_attributes for event in workflow.fetch_history().events)
    children = {each.workflow_execution.workflow_id for each in started} - {""}
    assert (workflow.memo()["state"], len(children)) == ("promoted", 2)
    # The release ends once the store says so, which may be before its rollout's workflow has.
    for child in children:
        Workflow(project.store, child).result()
    assert "promoted" in project.cli("release", route.file, "--candidate", "v2", "--markdown", "comment.md")
    assert "| promoted | 100% |" in (project.path / "comment.md").read_text()

    watcher = Workflow(project.store, route.stored.workflow_id)
    before = watcher.events()
    time.sleep(8)
    assert (watcher.events(), watcher.query("status")["live"]) == (before, "v2")
    assert 2 * 86400 / IDLE_LOOK < 3000
    watcher.terminate()
    until(lambda: watcher.state() == "RUNNING")

    assert "v1 is live" in project.cli("route", "undo", "support", "--reason", "customers complain")
    until(lambda: route.stored.rollouts[0].finalized)
    assert "undone: customers complain" in project.cli("release", route.file, "--candidate", "v2", code=1)


@pytest.mark.slow
def test_a_killed_command_goes_on_where_it_was_and_cancelling_the_workflow_aborts(project, versions):
    route = Route(project, versions, options={"concurrency": 1})
    command = ("release", route.file, "--candidate", "v2", "--control", "v1")

    def slips(version, asked):
        if versions.played.total() == 3:
            project.kill(first)
            raise ConnectionError
        return False

    versions.slips = slips
    first = project.start(*command)
    until(lambda: first.poll() is not None, 120)
    assert route.states() == {"v2": "evaluating"}
    second = project.start(*command)
    until(lambda: route.status.weight == 50, 120)
    [release] = route.status.releases
    made = sum(project.store.counts(name).total() for name in (release.evaluation, release.baseline))
    assert versions.played.total() == made + 1

    Workflow(project.store, route.stored.workflow_id_of(release.id)).cancel()
    assert "aborted: its workflow was cancelled" in project.finish(second, 1)
    assert route.status.weight == 0


@pytest.mark.slow
def test_probes_and_shadow_runs_reach_the_versions_where_they_are_deployed(project, versions):
    checks = {"probes": {"suite": "first.yaml", "every": "2s"}, "shadow": {"scenario": "first.yaml"}}
    route, served = Route(project, versions, checks | {"stages": ["shadow", 50]}), Served(project)
    project.cli("release", route.file, "--candidate", "v2", "--control", "v1", "--detach")
    until(lambda: route.states() == {"v2": "shadow"}, 120)
    copies = [{"id": "1", "request": "A refund, please."}]
    assert served.post("/v1/routes/support/shadow", json=copies).json() == {"stored": 1}
    until(lambda: served.status(route.status.releases[0].id)["shadow"]["same_answer"] == 1)
    before = versions.played.copy()
    until(lambda: all(versions.played[version] > before[version] for version in ("v1", "v2")))
    route.routes.abort("support", None, None)
    assert served.post("/v1/routes/support/shadow", json=copies).json() == {"stored": 0}
