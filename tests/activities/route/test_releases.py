"""Releases on a route: their turns, their baselines, and what the same command again does."""

import time

import pytest
from sqlalchemy import update

from kit.project import ONE_REFUND, shop_world
from kit.rollouts import flag_weight, start, steer
from kit.routes import Route, write_suite
from seatrial.activities.route import status as statuses
from seatrial.api.formats import check
from seatrial.api.reports.markdown import release_markdown
from seatrial.api.run.prune import prune
from seatrial.cli.route.releasing import progress_line
from seatrial.common.errors import BadInput, Conflict, NeedsOperator
from seatrial.evidence.store import retention, tables
from seatrial.scenarios.formats.production.projects import DeployedVersions


@pytest.fixture
def route(project, versions):
    return Route(project, versions)


def test_one_file_takes_a_good_version_to_production_and_stops_the_next_two(project, either_database, versions):
    route = Route(project, versions)
    first = route.release("v2", control="v1")
    assert (first.state, first.decision, route.status.live, flag_weight(project)) == ("promoted", "pass", "v2", 100)
    assert (route.status.candidate, route.status.weight, route.status.evaluation) == (None, 0, first.evaluation)

    played = versions.played["v2"]
    second = route.begin("v3")
    assert (second.state, second.control, second.baseline) == ("canary", "v2", first.evaluation)
    assert (route.status.candidate, route.status.weight, versions.played["v2"]) == ("v3", 50, played)
    route.serve_until_it_ends(candidate_fails=6)

    third = route.begin("broken")
    assert (third.state, third.decision, third.rollout, third.scorecard.decision) == ("blocked", "fail", None, "fail")
    assert route.states() == {"v2": "promoted", "v3": "rolled_back", "broken": "blocked"}
    assert (route.status.live, route.status.baseline is not None) == ("v2", True)
    comment = "".join(release_markdown(third))
    assert comment.startswith("## ❌ Seatrial: broken on support: blocked")
    assert "### ❌ The gate: fail" in comment


def test_a_release_waits_for_the_one_under_way_and_a_newer_one_takes_its_place(route):
    first = route.begin("v2", control="v1")
    waiting = route.begin("v3")
    assert (waiting.state, waiting.reason) == ("waiting", f"it waits for {first.id} to end")
    assert progress_line(first) == f"{first.id}: canary at 50%"
    assert progress_line(waiting) == f"{waiting.id}: it waits for {first.id} to end"
    newest = route.begin("v4")
    assert route.states() == {"v2": "canary", "v3": "superseded", "v4": "waiting"}
    assert route.versions.played.keys() == {"v1", "v2"}

    route.serve_until_it_ends()
    begun = route.advance(newest.id)
    assert (begun.state, begun.control, begun.baseline) == ("canary", "v2", first.evaluation)
    assert route.advance(waiting.id).decision == "inconclusive"


def test_a_release_whose_command_has_gone_gives_way_only_to_one_that_waits(route, monkeypatch):
    gone = route.submit("v2", control="v1")
    [work] = route.call("advance_release", gone).evaluations
    newer = route.submit("v3")
    assert route.call("advance_release", newer).status.state == "waiting"
    monkeypatch.setattr(statuses, "SILENT_AFTER", 0)
    assert "was last heard from" in route.status.releases[1].reason
    assert route.call("advance_release", newer).status.state == "evaluating"
    assert route.call("advance_release", gone).finished
    assert route.project.store.evaluation(work.evaluation).state == "cancelled"


def test_the_same_command_attaches_also_after_the_end_and_only_again_begins_anew(route):
    first = route.begin("v2", control="v1")
    assert route.submit("v2", control="v1") == first.id
    route.routes.abort("support", None, "not today")
    assert (route.states(), flag_weight(route.project)) == ({"v2": "rolled_back"}, 0)
    assert route.submit("v2") == first.id
    assert route.submit("v2", again=True) != first.id
    route.routes.abort("support", None, None)
    assert route.states() == {"v2": "aborted"}
    with pytest.raises(BadInput, match="every release has ended"):
        route.routes.abort("support", None, None)


def test_a_name_that_is_in_production_cannot_be_given_to_something_else(route):
    route.begin("v2", control="v1")
    route.write(rollout={"stages": [100]})
    with pytest.raises(Conflict, match="is rolling v2 out as it was before"):
        route.submit("v2")
    with pytest.raises(Conflict, match="has v1 live, and not v0"):
        route.submit("v3", control="v0")
    route.serve_until_it_ends()
    with pytest.raises(NeedsOperator, match="leave out --control"):
        route.submit("v3", control="v1", operator=False)
    with pytest.raises(Conflict, match="v2 has the traffic"):
        route.submit("v3", control="v1")


def test_a_banned_version_is_refused_before_any_run_is_paid_for(route):
    route.begin("v2", control="v1")
    route.serve_until_it_ends(candidate_fails=8)
    with pytest.raises(Conflict, match="v2 is banned"):
        route.submit("v2", again=True)


def test_a_release_that_its_router_refused_goes_on_without_new_runs(route):
    release = route.submit("v2", control="v1")
    route.project.write("flags.json", "{")
    assert "cannot use the router" in route.advance(release).reason
    assert route.states() == {"v2": "refused"}
    route.project.write("flags.json", "{}")
    played = route.versions.played.total()
    assert (route.begin("v2").state, route.versions.played.total()) == ("canary", played)


def test_a_rollout_that_was_started_by_hand_is_on_the_route_and_decides_what_is_live(project, route):
    by_hand = start(project, stages=[100])
    waiting = route.begin("v3", control="v1")
    assert (waiting.state, [each.id for each in route.status.rollouts]) == ("waiting", ["r"])
    steer(by_hand, "promote", "it is fine")
    assert (route.status.live, route.status.previous) == ("v2", "v1")
    assert route.advance(waiting.id).control == "v2"


@pytest.mark.slow
def test_a_baseline_is_judged_again_for_new_expectations_and_played_again_for_new_requests(project, route):
    admitted = route.release("v2", control="v1").evaluation
    played = route.versions.played["v2"]
    write_suite(project, expect=ONE_REFUND | {"forbid": ["cancel_order"]})
    rejudged = route.begin("v3")
    assert (rejudged.state, route.versions.played["v2"]) == ("canary", played)
    assert rejudged.baseline.startswith(f"{admitted}=")
    assert (route.status.baseline, route.status.evaluation) == (rejudged.baseline, admitted)
    route.routes.abort("support", None, None)

    project.scenario("first", request="Give me my money back for order o1.")
    assert route.begin("v4").state == "canary"
    assert route.versions.played["v2"] > played


def test_an_expired_baseline_is_played_again_or_else_the_release_is_refused(project, route):
    route.release("v2", control="v1")
    project.write("gate.yaml", "{about: suite, gates: [{metric: broken_scenarios, at_most: 0}], baseline_max_age: 1ms}")
    route.write(profile="gate.yaml")
    release = route.submit("v3")
    [attempt] = route.stored.plan_of(route.stored.state.release(release)).attempts
    assert [template.plan.agent.name for template in attempt.templates] == ["v2", "v3"]

    project.write("seatrial.yaml", {"agents": {"v4": f"{route.versions.url}/v4"}})
    with pytest.raises(BadInput, match=r"(?s)live version v2 has expired.*cannot be played here.*--baseline"):
        route.submit("v4")


def test_code_that_has_changed_under_the_live_versions_name_is_not_played_as_its_baseline(project, route):
    project.write("agent.py", "def answer(request, tools):\n    return 'No.'\n")
    project.write("seatrial.yaml", {"projects": {"default": {"versions": route.versions.pattern}}})
    route.release("v2", control="v1")
    project.write("seatrial.yaml", {"agents": dict.fromkeys(["v2", "v3"], "python:agent:answer")})
    release = route.submit("v3")
    [attempt] = route.stored.plan_of(route.stored.state.release(release)).attempts
    assert (attempt.baseline, len(attempt.templates)) == (route.status.evaluation, 1)


def test_prune_keeps_the_live_versions_evaluation_and_the_routes_plans(project, route):
    admitted = route.release("v2", control="v1").evaluation
    blocked = route.begin("broken").evaluation
    with project.store.engine.begin() as db:
        db.execute(update(tables.documents).values(created=0))
    assert admitted in prune(project.store, 0, 0).kept
    retention.remove_unused_documents(project.store, time.time())
    assert (project.store.has(admitted), project.store.has(blocked)) == (True, False)
    assert all(project.store.document_text(release.plan) for release in route.stored.state.releases)
    assert route.begin("v3").state == "canary"


@pytest.mark.parametrize(
    ("pattern", "version", "address"),
    [
        ("http://support-{version}.prod:8080/run", "V1.2", "http://support-v1-2.prod:8080/run"),
        ("http://support-{version}/run", "x.example.com/@", "http://support-x-example-com--/run"),
        ("https://agents.prod/{version}/run", "../admin?x", "https://agents.prod/..%2Fadmin%3Fx/run"),
        ("https://agents.prod/{version}/run", "..", "https://agents.prod/--/run"),
    ],
)
def test_a_versions_name_cannot_lead_its_address_elsewhere(pattern, version, address):
    assert DeployedVersions(url=pattern).address_of(version) == address


@pytest.mark.slow
@pytest.mark.parametrize(("fails_once", "runs"), [(False, range(10, 11)), (True, range(20, 25))])
def test_a_candidate_that_passes_is_played_on_to_be_the_next_baseline_within_its_caps(project, route, fails_once, runs):
    gate = {"metric": "success_rate", "no_worse_than_baseline_by": 0.5}
    project.write("gate.yaml", {"about": "suite", "gates": [gate]})
    route.write(profile="gate.yaml", options={"max_runs": 24, "concurrency": 1})
    route.versions.slips = lambda version, asked: fails_once and route.versions.played[version] <= 2
    begun = route.begin("v2", control="v1")
    assert (begun.state, project.store.evaluation(begun.evaluation).state) == ("canary", "finished")
    assert route.versions.played["v2"] in runs


def test_a_baseline_is_stale_once_the_code_of_a_simulated_tool_has_changed(project, route):
    def write_tool(answer):
        project.write("more.py", f"def ping():\n    return {answer!r}\n")
        world = shop_world(tools={"ping": {"python": "more:ping", "writes": False}})
        for name in ("first", "second"):
            project.scenario(name, world, request=f"This is my {name} request: please refund order o1.")

    write_tool("pong")
    route.release("v2", control="v1")
    write_tool("down")
    release = route.submit("v3")
    [attempt] = route.stored.plan_of(route.stored.state.release(release)).attempts
    assert [template.plan.agent.name for template in attempt.templates] == ["v2", "v3"]


def test_a_pipeline_that_drops_an_approval_is_refused_before_any_run_is_paid_for(route):
    route.write(rollout={"stages": [50, {"weight": 100, "approval": True}]})
    route.begin("v2", control="v1")
    route.routes.abort("support", None, None)
    route.write()
    with pytest.raises(NeedsOperator, match="asks for an approval"):
        route.submit("v3", operator=False)


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ({"rollout": {"watch": True}}, "true is no duration"),
        ({"rollout": {"watch": "999999999999d"}}, "a year at most"),
        ({"rollout": {"control": "v1"}}, "each release fills this in by itself"),
        ({"options": {"agent": "careful"}}, "`agent` goes beside `options`"),
    ],
)
def test_a_file_that_would_be_misread_is_refused_by_check(route, written, problem):
    route.write(**written)
    with pytest.raises(BadInput, match=problem):
        check([str(route.file)])
