"""The comparison that a gate links to agrees with that gate. These need no browser."""

import html
import re

import pytest

import seatrial
from kit.project import DONE, REFUND
from kit.routes import Route
from kit.teams import client


@pytest.fixture
def http(project):
    """The candidate has lost one scenario of two, and that one is not tagged `billing`."""
    for name, script in (("old", [REFUND, DONE]), ("new", [DONE])):
        project.scenario("kept", script=[REFUND, DONE], tags=["billing"])
        project.scenario("lost", script=script, request="Please refund order o1 today.")
        project.run([project.path / "kept.yaml", project.path / "lost.yaml"], id=name)
    return client(project)


def verdict_on(page):
    return re.sub("<[^>]*>", "", re.search("<h1>.*?</h1>", page)[0]).removeprefix("new against old").strip()


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ({"no_worse_than_baseline_by": 0.6}, "pass"),
        ({"no_worse_than_baseline_by": 0.05}, "fail"),
        ({"no_worse_than_baseline_by": 0.05, "slice": "billing"}, "pass"),
        ({"no_worse_than_baseline_by": 0.6, "min_scenarios": 9}, "inconclusive"),
        ({"metric": "broken_scenarios", "at_most": 0}, "fail"),
        ({"at_least": 0.1}, ""),
    ],
)
def test_every_link_from_a_gated_evaluation_leads_to_the_gates_own_verdict(project, http, rule, verdict):
    seatrial.gate("new", project.write("gate.yml", {"gates": [{"metric": "success_rate"} | rule]}), baseline="old")
    [link] = set(re.findall(r'href="(/compare\?baseline=[^"]*)"', http.get("/evaluations/new").text))
    assert verdict_on(http.get(html.unescape(link)).text) == verdict
    assert verdict_on(http.get("/compare?baseline=old&candidate=new").text) == "inconclusive"


def test_a_gate_that_was_never_decided_is_not_replaced_by_other_rules(http):
    assert http.get("/compare?baseline=old&candidate=new&gate=none").status_code == 404


@pytest.mark.slow
@pytest.mark.parametrize(("candidate", "verdict"), [("v2", "pass"), ("broken", "fail")])
def test_a_release_links_to_its_gates_comparison(project, versions, candidate, verdict):
    release, http = Route(project, versions).begin(candidate, control="v1"), client(project)
    link = re.search(r'href="([^"]*)">Compare the two', http.get(f"/routes/support/releases/{release.id}").text)[1]
    page = http.get(html.unescape(link)).text
    assert (verdict_on(page).split()[-1], "By the rules of" in page) == (verdict, True)
