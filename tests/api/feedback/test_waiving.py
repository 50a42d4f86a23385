"""A grave failure leaves the way of releases only by being fixed, or with a second person's approval."""

import time

import pytest

import seatrial
from kit.decisions import DAY, run
from kit.project import DONE, REFUND
from kit.teams import client
from seatrial import BadInput
from seatrial.activities.failures import enter
from seatrial.api.feedback import waivers
from seatrial.api.feedback.failures import list_failures, triage
from seatrial.evaluators.feedback.failures import failure_in
from seatrial.evidence.findings import Code
from seatrial.evidence.store import failures

GATE = {"gates": [{"metric": "success_rate", "at_least": 0.5}]}


def entered(project, severity, code=Code.FALSE_SUCCESS, version="old"):
    failure = failure_in(run("s", "fail", code))
    enter(project.store, [failure], version)
    return triage(project.store, failure.id, "ann", severity, "billing", []) if severity else failure


def stored_as(project, failure, state, **changes):
    return failures.change(project.store, failure.id, lambda known: known.moved(state, "ann", "set up", **changes))


def blockers(project):
    return {failure.id for failure in list_failures(project.store) if failure.blocks_releases}


def gated(project, *tags, **profile):
    evaluation = project.run(project.scenario(script=[REFUND, DONE], tags=list(tags)))
    return seatrial.gate(evaluation, project.write("gate.yaml", GATE | profile))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [("wont-fix", "--reason", "It is being replaced.", "--for", "90d"), ("triage", "--severity", "P2", "--owner", "o")],
)
def test_one_person_can_only_propose_to_take_a_p0_out_of_the_way(project, command):
    name = entered(project, "P0").id
    told = project.cli("failures", command[0], name, *command[1:], "--by", "ann@example.com", code=3)
    assert f"seatrial failures approve {name}" in " ".join(told.split())
    with pytest.raises(BadInput, match="somebody else must approve"):
        waivers.approve(project.store, name, " Ann@example.com")
    assert gated(project).decision == "fail"

    project.cli("failures", "approve", name, "--by", "bo")
    assert gated(project).decision == "pass"
    with pytest.raises(BadInput, match="nothing is proposed"):
        waivers.approve(project.store, name, "cy")


def test_a_proposal_ends_with_the_next_change_or_with_its_period(project, monkeypatch):
    name, store = entered(project, "P0").id, project.store
    triage(store, name, "ann", "P3", "billing", [])
    triage(store, name, "cy", "P0", "billing", [])
    with pytest.raises(BadInput, match="nothing is proposed"):
        waivers.approve(store, name, "bo")
    until = time.time() + DAY
    waivers.wont_fix(store, name, "ann", "later", until)
    monkeypatch.setattr(time, "time", lambda: until)
    with pytest.raises(BadInput, match="has run out"):
        waivers.approve(store, name, "bo")


def test_the_console_and_the_service_take_an_approval_only_of_what_was_seen(project):
    name, http = entered(project, "P0").id, client(project)
    http.post(f"/failures/{name}/triage", data={"severity": "P3", "owner": "billing", "seen": "1", "by": "ann"})
    assert "ann proposed to lower it to P3" in http.get(f"/failures/{name}").text
    assert http.post(f"/failures/{name}/approve", data={"seen": "1", "by": "bo"}).status_code == 409
    assert http.post(f"/v1/failures/{name}/approve", json={"by": "ann"}).status_code == 400
    assert blockers(project) == {name}
    http.post(f"/failures/{name}/approve", data={"seen": "2", "by": "bo"})
    assert failures.get(project.store, name).severity == "P3"


def test_no_failure_is_set_aside_for_longer_than_the_longest_period(project):
    failure = entered(project, "P1")
    with pytest.raises(BadInput, match="at most 90d ahead"):
        waivers.wont_fix(project.store, failure.id, "ann", "later", time.time() + 91 * DAY)
    waivers.wont_fix(project.store, failure.id, "ann", "later", time.time() + 90 * DAY)
    assert blockers(project) == set()


@pytest.mark.parametrize(("severity", "days"), [("P0", 10), ("P1", 3000)])
def test_a_stored_wont_fix_that_would_be_refused_today_does_not_hold(project, severity, days):
    failure = stored_as(project, entered(project, severity), "wont_fix", expires=time.time() + days * DAY)
    assert blockers(project) == {failure.id}


@pytest.mark.parametrize(("severity", "without"), [("P0", "inconclusive"), ("P1", "inconclusive"), ("P2", "pass")])
def test_gates_go_on_asking_for_the_repair_scenario_of_a_closed_failure(project, severity, without):
    failure = stored_as(project, entered(project, severity), "closed", fixed_in="new")
    assert (gated(project).decision, gated(project, failure.tag).decision) == (without, "pass")


@pytest.fixture
def pair(project):
    original, copy = entered(project, "P0"), entered(project, "P0", Code.DUPLICATE_EFFECT)
    return original, waivers.duplicate(project.store, copy.id, "ann", original.id)


def test_a_duplicate_blocks_at_its_own_severity_until_its_original_is_fixed(project, pair):
    original, copy = pair
    triage(project.store, original.id, "ann", "P3", "billing", [])
    waivers.approve(project.store, original.id, "bo")
    assert gated(project).reasons == (f"failure registry: P0 {copy.id} ({copy.title}) is duplicate",)
    waivers.wont_fix(project.store, original.id, "ann", "it is only a P3", time.time() + DAY)
    assert blockers(project) == {copy.id}

    stored_as(project, original, "fixed", fixed_in="new")
    assert gated(project).reasons == (f"evaluation: repair cases were not run: {original.tag}",)
    assert gated(project, original.tag).decision == "pass"


def test_a_duplicate_follows_a_chain_of_originals(project, pair):
    middle, copy = pair
    last = entered(project, "P0", Code.LEAK)
    waivers.duplicate(project.store, middle.id, "ann", last.id)
    assert blockers(project) == {copy.id, middle.id, last.id}
    stored_as(project, last, "fixed", fixed_in="new")
    assert blockers(project) == set()


@pytest.mark.parametrize(("version", "reopens"), [("old", False), ("new", True), ("newer", True)])
def test_a_duplicate_that_outlives_the_fix_of_its_original_is_reopened(project, pair, version, reopens):
    original, copy = pair
    stored_as(project, original, "closed", fixed_in="new")
    entered(project, None, Code.DUPLICATE_EFFECT, version)
    assert (copy.id in blockers(project)) == reopens


def test_a_duplicate_that_was_seen_in_the_fix_is_not_fixed_by_it(project, pair):
    original, copy = pair
    entered(project, None, Code.DUPLICATE_EFFECT, "new")
    stored_as(project, original, "fixed", fixed_in="new")
    assert blockers(project) == {copy.id}


def test_a_failure_with_a_repair_scenario_cannot_shed_it_as_a_duplicate(project):
    repaired = stored_as(project, entered(project, "P0"), "closed", fixed_in="new", reproduced_by={"repair": "d"})
    with pytest.raises(BadInput, match="repair scenario of its own"):
        waivers.duplicate(project.store, repaired.id, "ann", entered(project, "P0", Code.LEAK).id)
