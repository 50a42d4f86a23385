"""Releases of the code in a checkout, whose earlier versions cannot be played again."""

import pytest

from kit.project import ONE_REFUND
from kit.routes import Route, outcome, write_suite
from seatrial.api.project.releasing import ReleaseCommand, release
from seatrial.api.route.candidates import Candidate
from seatrial.common.errors import BadInput, Conflict

pytestmark = pytest.mark.slow

AGENT = "python:support:answer"
CODE = """
from pathlib import Path

def answer(request, tools):
    if "Refund" in Path("prompt.md").read_text():
        tools["refund"](order_id="o1", amount=50, key="k")
    return "Your refund has been issued."
"""


@pytest.fixture
def route(project, versions):
    route = Route(project, versions, {"watch": "1h"}, agent=AGENT)
    project.write("seatrial.yaml", {})
    project.write("support.py", CODE)
    project.write("prompt.md", "Refund it.")
    return route


def evaluate(project):
    return project.run("first.yaml", "second.yaml", agent=AGENT).id


def refusal(route, candidate, **options):
    with pytest.raises(BadInput) as raised:
        release(ReleaseCommand(route.file, candidate, **options), lambda status: None)
    return str(raised.value)


def release_first_commit(project, route):
    baseline = evaluate(project)
    project.write("prompt.md", "Refund it, politely.")
    assert route.release("c2", control="c1", baseline=baseline).state == "watching"
    return baseline


def test_a_first_release_says_how_to_get_its_baseline(route):
    advice = (
        f"With the code of c1 checked out, make one: seatrial run first.yaml second.yaml --agent {AGENT} --trials 5"
    )
    assert advice in refusal(route, "c2", control="c1")


def test_a_version_is_not_held_against_itself(project, route):
    project.write("prompt.md", "Only say so.")
    assert "evaluated the candidate c2 itself" in refusal(route, "c2", control="c1", baseline=evaluate(project))
    project.write("seatrial.yaml", {"agents": {"c1": AGENT}})
    assert "its name runs the same code as c2" in refusal(route, "c2", control="c1")
    project.write("seatrial.yaml", {"agents": dict.fromkeys(["c1", "c2"], f"{route.versions.url}/broken")})
    assert "its name runs the same code as c2" in refusal(route, "c2", control="c1")


def test_a_baseline_that_is_left_in_the_command_is_refused_once_another_version_is_live(project, route):
    baseline = release_first_commit(project, route)
    project.write("prompt.md", "Refund it, briefly.")
    assert "evaluated c1, and c2 is live.\nLeave it out" in refusal(route, "c3", baseline=baseline)


def test_a_baseline_with_no_scenario_of_today_is_refused_before_any_run(project, route):
    release_first_commit(project, route)
    for name in ("first", "second"):
        project.scenario(name, request=f"Give me my money back, for the {name} time.")
    assert "ran some scenarios that have changed since" in refusal(route, "c3")


def test_one_changed_request_does_not_keep_the_other_scenarios_from_being_judged_again(project, route):
    release_first_commit(project, route)
    write_suite(project, expect=ONE_REFUND | {"forbid": ["cancel_order"]})
    project.scenario("first", request="Give me my money back for order o1.")
    project.write("prompt.md", "Only say so.")
    blocked = route.begin("c3")
    assert (blocked.decision, blocked.scorecard.new_failures) == ("fail", ("second",))


def test_a_ban_holds_for_the_same_code_under_a_new_name_and_not_for_a_mended_prompt(project, route):
    release_first_commit(project, route)
    route.send(outcome("c2", success=False, safety_violation=True))
    assert "seatrial rollout lift c2" in route.begin("c3", again=True).reason
    project.write("prompt.md", "Refund it, and keep secrets.")
    assert route.begin("c4").state == "canary"


def test_the_next_commit_does_not_bring_back_the_code_that_was_undone(project, route):
    release_first_commit(project, route)
    route.routes.undo("support", "customers complain", None)
    with pytest.raises(Conflict, match="c3 has the very code of c2, which was undone: customers complain"):
        release(ReleaseCommand(route.file, "c3"), lambda status: None)
    project.write("prompt.md", "Refund it.")
    Candidate.of(project.store, route.file, "c4").refuse_if_undone(route.status.releases)


@pytest.mark.parametrize("again", [False, True])
def test_a_release_that_was_waiting_does_not_bring_back_the_code_that_is_undone(project, route, again):
    baseline = evaluate(project)
    project.write("prompt.md", "Refund it, politely.")
    route.begin("c2", control="c1", baseline=baseline)
    waiting = route.submit("c3", again=again, baseline=baseline)
    route.serve_until_it_ends()
    route.routes.undo("support", "customers complain", None)
    refused = route.advance(waiting)
    assert (refused.state, refused.evaluation, route.status.candidate) == ("refused", None, None)
    assert "c3 has the very code of c2, which was undone: customers complain" in refused.reason
    assert route.begin("c3", again=True).state == "canary"


def test_a_canary_that_the_undoing_stopped_does_not_hide_that_its_code_was_undone(project, route):
    release_first_commit(project, route)
    assert route.begin("c3").state == "canary"
    route.routes.undo("support", "customers complain", None)
    with pytest.raises(Conflict, match="c4 has the very code of c2"):
        release(ReleaseCommand(route.file, "c4"), lambda status: None)


@pytest.mark.parametrize(("agent", "differ"), [("cmd:true", True), ("http://127.0.0.1/run", True), (AGENT, False)])
def test_only_an_agent_whose_code_is_not_seen_is_known_by_its_commit(project, route, agent, differ):
    route.write(agent=agent)
    first, second = (Candidate.of(project.store, route.file, name).template.plan.agent for name in ("c1", "c2"))
    assert (first.digest != second.digest) == differ
