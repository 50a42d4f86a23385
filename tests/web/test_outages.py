"""A bad candidate loses its traffic while the database is full or down, and does not regain it by a restore."""

import errno
import os
import resource
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from kit.otlp import RULES, TRACED, agent_trace, export
from kit.outages import database_failing
from kit.postgres import Postgres
from kit.project import until
from kit.rollouts import VIOLATION, flag_weight, look, promote, send, start, steer
from kit.service import Served, traffic
from kit.teams import Team, bearer, client
from seatrial import BadInput
from seatrial.activities.rollout import safety
from seatrial.activities.rollout.sources import intake
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.api.rollout.status import rollout_status
from seatrial.evidence.store.evaluations import Store
from seatrial.gateway.routers import base

OFREP = {"router": {"ofrep": {"flag": "agent"}}, "stages": [100]}
BAD_NEWS = {
    "violation": ("/v1/rollouts/r/outcomes", [VIOLATION]),
    "trace": ("/v1/traces", export(agent_trace("wipe"))),
    "abort": ("/v1/rollouts/r/abort", {"reason": "complaints"}),
}
INNOCENT_NEWS = [
    ("/v1/rollouts/r/outcomes", traffic(25, 20, candidate_fails=10)),
    ("/v1/rollouts/r/outcomes", [VIOLATION | {"arm": "control"}]),
    ("/v1/traces", export(agent_trace("refund"))),
]


def version_served(http):
    return http.post("/ofrep/v1/evaluate/flags/agent", json={"context": {"targetingKey": "c"}}).json()["value"]


@pytest.mark.parametrize("how", ["full", "down"])
@pytest.mark.parametrize("news", BAD_NEWS)
def test_the_traffic_goes_at_once_and_the_rollback_is_stored_later(project, how, news):
    project.write("rules.yaml", RULES)
    token = Team(project, "default").tokens["pipeline"]
    rollout, http = start(project, **TRACED), client(project)
    headers = bearer(token) | {"Idempotency-Key": "k"}
    with database_failing(project.store, how):
        assert http.get("/healthz").status_code == 503
        assert [http.post(path, json=body, headers=headers).status_code for path, body in INNOCENT_NEWS] == [503] * 3
        path, body = BAD_NEWS[news]
        assert (http.post(path, json=body, headers=bearer("wrong")).status_code, flag_weight(project)) == (401, 25)
        assert (http.post(path, json=body, headers=headers).status_code, flag_weight(project)) == (503, 0)
    intake.catch_up(project.store)
    status = rollout_status(rollout.fresh())
    assert (status.state, status.weight, status.alerts, status.banned) == ("rolled_back", 0, (), news != "abort")
    assert http.get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize("how", ["full", "down"])
def test_flags_and_flagger_are_told_of_a_rollback_that_is_not_stored(project, how):
    start(project, **OFREP)
    start(project, id="f", candidate="v3", router={"external": "flagger"})
    http = client(project)

    def answers():
        return version_served(http), http.post("/v1/rollouts/f/flagger/rollback", json={}).status_code == 200

    with database_failing(project.store, how):
        assert answers() == ("v2", False)
        for name in ("r", "f"):
            http.post(f"/v1/rollouts/{name}/outcomes", json=[VIOLATION])
        assert answers() == ("v1", True)


@pytest.mark.parametrize(("news", "served"), [("violation", "v1"), ("abort", "v2")])
def test_a_violation_that_is_not_stored_stops_the_version_on_every_route(project, news, served):
    start(project)
    twin = start(project, id="twin", **OFREP)
    start(project, id="other", candidate="v3", router={"flagd": {"file": "other.json", "flag": "agent"}})
    http, (path, body) = client(project), BAD_NEWS[news]
    with database_failing(project.store, "down"):
        http.post(path, json=body)
        assert (version_served(http), flag_weight(project, "other.json")) == (served, 25)
    intake.catch_up(project.store)
    assert (version_served(http), twin.fresh().state.faulted) == (served, news == "violation")


def test_an_outage_does_not_roll_back_what_another_process_has_promoted_and_tidied_up(project):
    start(project, stages=[100])
    elsewhere = StoredRollout.get(Store(project.store.home), "r")
    promote(elsewhere).mark_finalized()
    assert StoredRollout.unfinalized(project.store) == []
    for rollout in StoredRollout.last_read(project.store):
        safety.check_outage(rollout, time.monotonic() - 1000)
    assert flag_weight(project) == 100


def test_a_look_that_comes_before_the_catching_up_does_not_promote(project):
    send(rollout := start(project, **OFREP), traffic(100))
    http = client(project)
    with database_failing(project.store, "down"):
        http.post("/v1/rollouts/r/outcomes", json=[VIOLATION])
    assert look(rollout).state.ending == "rolled_back"
    with pytest.raises(BadInput, match="v2 is banned"):
        start(project, replace=True, **OFREP)


@pytest.mark.parametrize(("silent_for", "weight"), [(10, 25), (1000, 0)])
def test_a_database_that_stays_away_ends_the_rollout(project, silent_for, weight):
    safety.check_outage(start(project), time.monotonic() - silent_for)
    assert flag_weight(project) == weight


def test_a_flag_file_on_the_full_disk_is_still_rolled_back(project, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    rollout = start(project)
    monkeypatch.setattr(base, "replace_file", no_room)
    send(rollout, [VIOLATION])
    assert flag_weight(project) == 0


@pytest.mark.slow
def test_a_service_whose_files_cannot_grow_rolls_back(project, served):
    served.start()
    served.send(traffic(25, 100))
    unlimited = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert served.get("/healthz").status_code == 503
    assert (served.post("/v1/rollouts/r/outcomes", json=[VIOLATION]).status_code, flag_weight(project)) == (503, 0)
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, unlimited)
    served.reaches(state="rolled_back", banned=True, alerts=[])


@pytest.mark.postgres
def test_a_service_whose_postgresql_has_crashed_rolls_back(project, monkeypatch):
    with Postgres() as server:
        monkeypatch.setenv("SEATRIAL_DATABASE_URL", server.url)
        tokens = Team(project, "default").tokens
        served = Served(project)
        served.http.headers.update(bearer(tokens["viewer"]))
        served.start()
        until(lambda: served.status()["weight"] == 25)
        server.crash()
        answer = served.post("/v1/rollouts/r/outcomes", json=[VIOLATION], headers=bearer(tokens["outcomes"]))
        assert (answer.status_code, flag_weight(project)) == (503, 0)
        server.start()
        served.reaches(state="rolled_back", banned=True, alerts=[])
        project.store.engine.dispose()


def expect_a_pause_until_resumed(project, rollout):
    http = client(project)
    assert version_served(http) == "v1"
    status = rollout_status(look(rollout))
    assert (status.state, status.weight, "restored" in status.alerts[0]) == ("paused", 0, True)
    assert version_served(http) == "v1"
    steer(rollout, "resume")
    assert (version_served(http), rollout_status(look(rollout)).alerts) == ("v2", ())


def test_a_restored_sqlite_file_does_not_serve_the_candidate_again(project):
    rollout = start(project, **OFREP)
    with closing(sqlite3.connect(".seatrial/evidence.db")) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        send(rollout, [VIOLATION])
        backup.backup(live)
    expect_a_pause_until_resumed(project, rollout)


def test_a_restored_state_folder_does_not_either(project):
    rollout = start(project, **OFREP)
    project.store.engine.dispose()
    shutil.copytree(".seatrial", "backup")
    send(rollout, [VIOLATION])
    project.store.engine.dispose()
    shutil.rmtree(".seatrial")
    shutil.copytree("backup", ".seatrial")
    expect_a_pause_until_resumed(project, rollout)


@pytest.mark.postgres
def test_a_restored_postgresql_dump_does_not_either(project, postgres, postgres_server, monkeypatch):
    def call(program, *options):
        subprocess.run(
            [postgres_server.programs / program, "-d", postgres.replace("+psycopg", ""), *options], check=True
        )

    monkeypatch.setenv("SEATRIAL_DATABASE_URL", postgres)
    Team(project, "a")
    rollout = start(project, **OFREP)
    call("pg_dump", "--format", "custom", "--file", "dump")
    send(rollout, [VIOLATION])
    call("pg_restore", "--clean", "--if-exists", "dump")
    project.store.engine.dispose()
    status = rollout_status(look(rollout))
    assert (status.state, status.weight, "restored" in status.alerts[0]) == ("paused", 0, True)
    project.store.engine.dispose()
