"""What the first page, a route's page and a release's page say. These need no browser."""

import html
import re
import time

import pytest

from kit.project import DONE, REFUND
from kit.rollouts import VIOLATION, after, flag_weight, lift, start
from kit.routes import Route, outcome
from kit.teams import Team, client
from seatrial.activities.route.status import SILENT_AFTER
from seatrial.api.feedback.failures import triage
from seatrial.api.project.rollouts import LocalRollouts
from seatrial.api.route.health import route_health
from seatrial.api.run.status import status_of
from seatrial.evidence.store import failures
from seatrial.gateway.routers.flagd import Flagd

slow = pytest.mark.slow


def badges(page):
    return {html.unescape(words): tone for tone, words in re.findall(r'class="badge (\w+)">([^<]*)', page)}


def steps_of(http, release):
    page = http.get(f"/routes/support/releases/{release}").text
    return re.findall(r'<h2>(?:Evaluation|Gate|Rollout|Watch) <span class="badge \w+">([^<]*)', page)


def break_the_router(patch):
    def refuse(*_):
        raise OSError("the disk is read-only")

    patch.setattr(Flagd, "write", refuse)


@slow
def test_a_release_is_followed_from_its_evaluation_to_its_watch(project, versions):
    route, http = Route(project, versions, {"watch": "1h"}), client(project)
    release = route.submit("v2", "v1")
    assert steps_of(http, release) == ["evaluating", "to come", "to come", "to come"]
    route.advance(release)
    assert steps_of(http, release) == ["pass", "pass", "canary", "to come"]

    waiting = route.submit("broken")
    [listed] = route.routes.listed()
    assert [(each.candidate, each.headline) for each in listed.pending] == [("v2", "canary"), ("broken", "waiting")]
    for path in ("/", "/routes/support", f"/routes/support/releases/{release}"):
        assert 'data-if-unreachable="If it has stopped, v2 keeps its 50% of the traffic' in http.get(path).text
    assert f'name="seen" value="{waiting}"' in http.get(f"/routes/support/releases/{waiting}").text
    route.routes.abort("support", waiting, "not now")
    assert steps_of(http, waiting) == ["not reached"] * 4

    route.serve_until_it_ends()
    assert steps_of(http, release) == ["pass", "pass", "promoted", "watching"]
    assert (route.status.headline, route.status.tone, route.status.needs_a_person) == ("no alerts", "good", None)
    assert steps_of(http, route.begin("broken-2").id)[1:] == ["fail", "not reached", "not reached"]
    route.routes.undo("support", "complaints", None)
    assert steps_of(http, release) == ["pass", "pass", "promoted", "undone"]
    assert http.get("/routes/support/releases/none").status_code == 404


@slow
def test_a_live_version_that_does_harm_is_not_green_and_its_row_says_why(project, versions):
    route, http = Route(project, versions), client(project)
    route.release("v2", control="v1")
    route.send(sent := outcome("v2", success=False, safety_violation=True))
    status = route.status
    assert (status.headline, status.tone, status.releases[0].tone) == ("safety violation", "bad", "bad")
    assert "Undo its release" in status.needs_a_person
    row = re.search(r'id="routes".*?</section>', http.get("/").text, re.DOTALL)[0]
    assert f"safety violation in {sent['id']}" in row
    assert set(badges(row).values()) == {"bad"}


@slow
def test_a_promoted_rollout_is_not_green_while_its_version_burns_the_budget(project, versions):
    route = Route(project, versions)
    release = route.release("v2", control="v1").id
    route.send(*(outcome("v2", success=False) for _ in range(100)))
    route.look()
    rows = re.search(r'id="rollouts".*?</section>', client(project).get("/").text, re.DOTALL)[0]
    assert (badges(rows), "the error budget is burning" in rows) == ({"burning its budget": "bad"}, True)
    page = client(project).get(f"/rollouts/{release}").text
    assert badges(re.search("<h1>.*?</h1>", page)[0]) == {"burning its budget": "bad"}
    assert ("the error budget is burning" in page, "Undo its release" in page) == (True, True)
    rollouts = LocalRollouts(project.store, "operator")
    in_json = [rollouts.status(release), *rollouts.listed(), *route.status.rollouts]
    assert [each.tone for each in in_json] == ["bad"] * 3


@slow
def test_a_ban_from_elsewhere_shows_on_the_route_and_on_the_evaluation_that_admitted_the_version(project, versions):
    route = Route(project, versions)
    release = route.release("v2", control="v1")
    elsewhere = start(project, router={"ofrep": {"flag": "other"}})
    after(elsewhere, [VIOLATION])
    assert (route.status.headline, route.status.tone) == ("banned", "bad")
    assert "Undo its release" in route.status.needs_a_person
    assert status_of(project.store, release.evaluation).headline == "now blocked"
    assert steps_of(client(project), release.id) == ["pass", "pass", "promoted", "banned"]
    lift(project)
    assert (route.status.tone, status_of(project.store, release.evaluation).tone) == ("good", "good")


@slow
def test_a_refused_abort_does_not_come_back_as_the_abort_of_another_release(project, versions):
    route, http = Route(project, versions), client(project)
    route.begin("v2", "v1")
    waiting = route.submit("v3")
    page = http.post("/routes/support/abort", data={"form": "abort", "seen": waiting, "reason": " "}).text
    assert re.findall(r"Stop the release of (\w+)", page) == ["v3"]

    route.routes.abort("support", waiting, "somebody else was first")
    page = http.post("/routes/support/abort", data={"form": "abort", "seen": waiting, "reason": "not now"}).text
    assert (f"{waiting} has ended" in page, "Stop the release of" in page) == (True, False)


@slow
def test_undo_says_that_it_also_aborts_the_next_candidate(project, versions):
    route, http = Route(project, versions), client(project)
    route.release("v2", control="v1")
    assert "is aborted too" not in http.get("/routes/support").text
    route.begin("v3")
    assert "The rollout of v3 is aborted too." in http.get("/routes/support").text
    http.post("/routes/support/undo", data={"seen": "v2", "reason": "complaints"})
    assert route.status.summary == "v1 is live"


@slow
def test_a_rollout_is_found_by_the_digest_of_its_candidate(project, versions):
    release = Route(project, versions).begin("v2", "v1")
    start(project, router={"ofrep": {"flag": "other"}})
    page = client(project).get("/", params={"q": release.agent_version[:12]}).text
    rows = re.search(r'id="rollouts".*?</section>', page, re.DOTALL)[0]
    assert re.findall(r'href="/rollouts/([^"]*)', rows) == [release.id]


@slow
@pytest.mark.parametrize(("command", "weight"), [("undo", 100), ("abort", 50)])
def test_what_the_router_has_not_followed_is_red_and_can_be_asked_for_again(
    project, versions, monkeypatch, command, weight
):
    route, http = Route(project, versions), client(project)
    route.release("v2", control="v1")
    release = (route.release if command == "undo" else route.begin)("v3").id

    def press():
        page = http.get("/routes/support").text
        seen = re.search(rf'id="{command}-form".*?name="seen" value="([^"]*)', page, re.DOTALL)[1]
        http.post(f"/routes/support/{command}", data={"seen": seen, "reason": "complaints"})

    with monkeypatch.context() as patch:
        break_the_router(patch)
        press()
    status = route.status
    assert (status.tone, status.releases[0].tone, flag_weight(project)) == ("bad", "bad", weight)
    assert "flags.json" in status.needs_a_person
    for path in ("/routes/support", f"/routes/support/releases/{release}"):
        assert f'class="toned bad">v3 still has {weight}% of the traffic' in http.get(path).text
    assert status.needs_a_person in html.unescape(http.get("/").text)

    press()
    assert (route.status.summary, flag_weight(project)) == ("v2 is live", 0)


def test_the_first_page_shows_a_failure_that_blocks_releases(project):
    project.play(DONE)
    [(failure, _)], http = failures.listed(project.store), client(project)
    triage(project.store, failure.id, "lead", "P2", "billing", [])
    assert 'id="needs"' not in http.get("/").text
    triage(project.store, failure.id, "lead", "P0", "billing", [])
    needs = re.search(r'id="needs".*?</section>', http.get("/").text, re.DOTALL)[0]
    assert (badges(needs), "This P0 blocks releases" in needs) == ({"triaged": "bad"}, True)


def test_a_release_whose_command_has_gone_needs_a_person(project, versions):
    route = Route(project, versions)
    release, long_ago = route.submit("v2", "v1"), time.time() - SILENT_AFTER - 1
    route.stored.change_release(release, lambda now: now.model_copy(update={"attended": long_ago}))
    assert (route.status.headline, route.status.tone) == ("stalled", "doubt")
    assert "Repeat its `seatrial release`" in client(project).get("/").text


def test_health_counts_each_conversation_once_in_the_period_in_which_it_began(project, either_database, versions):
    route, hour = Route(project, versions), time.time() // 3600 * 3600
    route.submit("v2", "v1")
    route.send(
        outcome("v1", started_at=hour - 2 * 86400),
        outcome("v1", conversation="long", started_at=hour - 36000 + 3590),
        outcome("v1", False, conversation="long", started_at=hour - 36000 + 3700),
        outcome("v1", None, started_at=hour - 36000 + 10),
        outcome("v1", started_at=hour - 3600),
    )
    health = route_health(route.stored)
    [live] = health.versions
    assert live == ("v1", "live", [(hour - 36000, 2, 1, 1), (hour - 3600, 1, 0, 1)])
    assert [health.failure_rate(period) for period in live.periods] == [0.5, 0]


def test_no_chart_of_failures_is_drawn_without_a_label(project, versions):
    route = Route(project, versions)
    route.submit("v2", "v1")
    route.send(outcome("v1", None))
    page = client(project).get("/routes/support").text
    assert ("<h2>Conversations</h2>" in page, "Conversations that failed" in page) == (True, False)


@pytest.mark.slow
def test_a_pasted_id_is_taken_and_a_digest_is_found(project):
    digest = project.run(project.scenario(script=[REFUND, DONE]), id="e").plan.agent.digest
    start(project)
    http = client(project)
    for path in ("/compare?baseline=e+&candidate=+e", "/evaluations/e%20", "/evaluations/e/1%20", "/rollouts/r%20"):
        assert http.get(path).status_code == 200, path
    assert "1 pass" in project.cli("status", "e ")
    assert 'href="/evaluations/e"' in http.get("/", params={"q": f"{digest[:12]} "}).text


def test_every_form_of_a_token_session_names_its_project(project):
    first, second = Team(project, "default"), Team(project, "b")
    start(project)
    http = client(project)
    http.post("/login", data={"token": first.tokens["operator"]})
    addresses = re.findall(r'action="(/rollouts[^"]*)', http.get("/rollouts/r").text)
    http.post("/login", data={"token": second.tokens["operator"]})
    assert {http.post(address, data={"reason": "r"}).status_code for address in addresses} == {403}


@slow
def test_a_route_that_has_had_no_outcome_is_not_green(project, versions):
    route = Route(project, versions)
    route.routes.abort("support", route.submit("v2", "v1"), "not now")
    assert (route.status.headline, route.status.tone) == ("no outcomes", "plain")
