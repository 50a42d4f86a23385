"""Who owns a failure, and what a new owner or the passing of time does to a won't-fix."""

import time

import pytest

from kit.decisions import DAY, run
from kit.routes import Route
from kit.teams import bearer, client
from seatrial.activities.failures import enter
from seatrial.activities.release import open_failures
from seatrial.api import tokens
from seatrial.api.feedback import waivers
from seatrial.api.feedback.failures import close, triage
from seatrial.api.project.failures import LocalFailures
from seatrial.common.errors import BadInput
from seatrial.evaluators.feedback.failures import failure_in
from seatrial.evidence.findings import Code
from seatrial.evidence.store import failures


def entered(project, severity, owner="billing", code=Code.FALSE_SUCCESS):
    failure = failure_in(run("s", "fail", code))
    enter(project.store, [failure], "old")
    return triage(project.store, failure.id, "ann", severity, owner, []).id


def set_aside(project, severity):
    name = entered(project, severity)
    waivers.wont_fix(project.store, name, "ann", "it is being replaced", time.time() + DAY)
    if severity == "P0":
        waivers.approve(project.store, name, "bo")
    return name


def shown(project, name):
    return LocalFailures(project.store, "ann").get(name)


@pytest.mark.parametrize(("before", "after"), [("P0", "P0"), ("P1", "P1"), ("P1", "P3"), ("P3", "P2")])
def test_a_wont_fix_outlasts_a_new_owner(project, before, after):
    name = set_aside(project, before)
    triage(project.store, name, "cy", after, "payments", [])
    failure = shown(project, name)
    assert (failure.state, failure.owner, failure.blocks_releases) == ("wont_fix", "payments", False)


def test_a_duplicate_outlasts_a_new_owner(project):
    original, copy = entered(project, "P1"), entered(project, "P1", code=Code.LEAK)
    waivers.duplicate(project.store, copy, "ann", original)
    assert triage(project.store, copy, "cy", "P1", "payments", []).duplicate_of == original


@pytest.mark.parametrize(
    ("form", "why"),
    [({"severity": "P0"}, "it was raised to P0"), ({"severity": "P1", "take_up": "on"}, "it was taken up again")],
)
def test_a_triage_that_ends_a_wont_fix_says_so(project, form, why):
    name, http = set_aside(project, "P1"), client(project)
    assert "It is set aside until" in http.get(f"/failures/{name}").text
    page = http.post(f"/failures/{name}/triage", data=form | {"owner": "o", "seen": "2"}, follow_redirects=True).text
    assert "has ended, so it is open again" in page
    assert shown(project, name).history[-1].evidence.endswith(f"that ends its won't-fix, since {why}")
    assert shown(project, name).blocks_releases


def test_a_lapsed_wont_fix_says_so_on_every_face(project):
    name, http = set_aside(project, "P1"), client(project)
    failures.change(project.store, name, lambda failure: failure.model_copy(update={"expires": time.time() - 1}))
    assert http.get(f"/v1/failures/{name}").json().items() >= {"lapsed": True, "blocks_releases": True}.items()
    for path in ("/", "/failures", f"/failures/{name}"):
        assert "t-fix lapsed" in http.get(path).text
    assert open_failures(project.store, ())[0].endswith("is a won't-fix that has lapsed")
    assert "Its won't-fix lapsed at" in project.cli("failures", "show", f"{name} ")
    assert triage(project.store, name, "cy", "P1", "payments", []).state == "triaged"


@pytest.mark.slow
def test_a_failure_is_closed_by_its_owner_or_for_its_team(project, versions):
    release = Route(project, versions).release("v2", control="v1")

    def in_canary(owner, code):
        name, fix = entered(project, "P2", owner, code), {"rollout": release.id, "fixed_in": release.agent_version}
        return failures.change(project.store, name, lambda known: known.moved("canary", "ann", "set up", **fix)).id

    persons = in_canary("kim@example.org", Code.LEAK)
    with pytest.raises(BadInput, match="only its owner"):
        close(project.store, persons, "lee@example.org")
    assert close(project.store, persons, "kim@example.org").state == "closed"

    teams, http = in_canary("billing", Code.FALSE_SUCCESS), client(project)
    http.headers.update(bearer(tokens.create(project.store, "cy", "default", "operator", "admin")))
    assert "add --for billing" in http.post(f"/v1/failures/{teams}/close", json={}).json()["error"]
    assert http.post(f"/v1/failures/{teams}/close", json={"owner": "sales"}).status_code == 400
    assert "Close for billing" in http.get(f"/failures/{teams}").text
    assert http.post(f"/failures/{teams}/close", data={"seen": "billing"}).status_code == 303
    last = shown(project, teams).history[-1]
    assert (last.state, last.by, last.evidence) == ("closed", "cy", f"{release.id} was promoted; closed for billing")
