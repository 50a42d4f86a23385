"""Uploads that are malformed or cut off, tried on the application itself."""

import hashlib
import json

import pytest

from kit.project import DONE, REFUND
from kit.teams import Team, bearer, client
from seatrial.api.run.transfer import export
from seatrial.evidence.store import integrity
from seatrial.evidence.store.leases import Holding, Lease


@pytest.fixture
def http(project, either_database):
    token, http = Team(project, "a").tokens["pipeline"], client(project)
    http.headers.update(bearer(token))
    return http


def exported(project, script=(REFUND, DONE), **options):
    return [json.loads(line) for line in export(project.run(project.scenario(script=list(script)), **options))][:-1]


def upload(http, values):
    lines = list(map(json.dumps, values))
    checksum = json.dumps({"sha256": hashlib.sha256("".join(lines).encode()).hexdigest()})
    return http.post("/v1/uploads", params={"id": "e"}, content="\n".join([*lines, checksum]))


def test_dates_and_totals_that_cannot_be_shown_are_refused_and_nothing_is_stored(project, http):
    head, run = exported(project)
    for key, value in (("created", 1e300), ("finished", None), ("tokens", "many"), ("state", "running")):
        answer = upload(http, [head | {"evaluation": head["evaluation"] | {key: value}}, run])
        assert (answer.status_code, key in answer.json()["error"]) == (400, True)
    assert http.get("/v1/evaluations").json() == {"evaluations": []}


def test_the_console_finds_an_evaluation_by_its_uploader(project, http):
    uploader = upload(http, exported(project)).json()["uploaded_by"]
    for words, is_found in ((uploader.upper(), True), ("somebody-else", False)):
        assert ('href="/evaluations/e"' in http.get("/", params={"q": words}).text) is is_found


def test_a_retry_that_cannot_be_read_leaves_the_earlier_upload(project, http):
    head, made, unmade = exported(project, trials=2, max_runs=1)
    before = upload(http, [head, made, unmade]).json()
    assert upload(http, [head, made, unmade | {"events": [{"type": "unheard of"}]}]).status_code == 400
    assert http.get("/v1/evaluations/e/status").json() == before


def test_an_upload_that_was_cut_off_gives_its_id_to_the_next_job(project, http, monkeypatch):
    first, second = exported(project, trials=2), exported(project, [DONE])

    def cut_off(*_, **__):
        raise SystemError

    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(integrity, "seal_evaluation", cut_off)
        upload(http, first)
    assert http.get("/v1/evaluations/e/export").status_code == 404

    store = project.store.of_project("a")
    assert Lease(store.engine, "e").take(Holding(None, 0))
    assert upload(http, second).status_code == 503
    monkeypatch.setattr("seatrial.evidence.store.evaluations.EXPIRY", 0)
    assert upload(http, second).status_code == 201
    assert [row.verdict for row in store.runs("e")] == [second[1]["result"]["verdict"]]
    assert http.get("/v1/verification", params={"evaluation": "e"}).json()["problems"] == []
    assert "is taken" in upload(http, first).json()["error"]
