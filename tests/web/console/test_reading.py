"""From a symptom to its cause, on pages that can be read at any width."""

import pytest

import seatrial
from kit.browser import MARKUP, opened, problems_in_any_look
from kit.otlp import RULES, TRACED, agent_trace, export
from kit.project import DONE, DOWN, KEYED, LOST, READ, REFUND, until
from kit.service import traffic
from seatrial.api.feedback.failures import list_failures, triage

pytestmark = pytest.mark.browser

LONG = f"{DONE['say']}\n\nSecond paragraph. {'And so on. ' * 400}{MARKUP}"
AGENT = f"""
import openai

def agent(request, tools):
    print("thinking it over")
    openai.OpenAI().chat.completions.create(model="m", messages=[{{"role": "user", "content": "The whole prompt."}}])
    tools["refund"](order_id="o1", amount=50, key="a key that is a good deal longer than forty characters are")
    return {LONG!r}
"""


def roll_back_on_a_trace(project, served):
    project.write("rules.yaml", RULES)
    served.start(id="unsafe", **TRACED, router={"ofrep": {"flag": "unsafe"}})
    served.post("/v1/traces", json=export(agent_trace("refund", "wipe"))).raise_for_status()
    served.reaches("unsafe", state="rolled_back")
    until(lambda: any(failure.in_production for failure in list_failures(project.store)))


def two_versions(project):
    for name, retry in (("before", KEYED), ("after", REFUND)):
        project.run(project.scenario("reply-lost", script=[READ, KEYED, retry, DONE], faults=[LOST]), id=name)


@pytest.mark.parametrize("where", ["service", "file"])
def test_a_step_opens_in_full_and_markup_stays_text(project, model, served, launched, where):
    project.write("mine.py", AGENT)
    project.run(project.scenario(), agent="python:mine:agent", id="e", html="report.html")
    page = opened(
        launched, f"{served.url}/evaluations/e" if where == "service" else (project.path / "report.html").as_uri()
    )
    page.get_by_role("link", name="case").click()
    page.locator(".steps").wait_for()
    page.wait_for_load_state()
    for summary in page.locator("summary").all():
        summary.click()
    shown = page.inner_text("main")
    for part in (LONG, "longer than forty characters are", "The whole prompt.", "thinking it over", ", after"):
        assert part in shown
    assert (page.locator("main img, main script").count(), page.title() == "1") == (0, False)


def test_a_rollback_leads_to_its_conversation_and_its_failure_which_outranks_a_tests(project, served, launched):
    project.run(project.scenario(script=[DONE]), trials=3)
    roll_back_on_a_trace(project, served)
    page = opened(launched, f"{served.url}/rollouts/unsafe")
    assert "forbidden_request in wipe" in page.inner_text("#now h2")
    page.get_by_role("link", name="Read the conversation").click()
    assert ("wipe(" in page.inner_text(".wrong"), page.get_by_text("workflow in Temporal").count()) == (True, 0)
    page.go_back()
    page.locator("#now").get_by_role("link", name="Failure").click()
    page.locator("h1", has_text="forbidden_request in wipe").wait_for()

    page.goto(f"{served.url}/failures")
    live, tested = list_failures(project.store)
    rows = page.locator("tbody tr")
    assert (rows.first.inner_text().split()[0], "in production" in rows.first.inner_text()) == (live.id, True)
    triage(project.store, tested.id, "first", "P0", "billing", [])
    rows.first.get_by_text("blocks releases").wait_for()


def test_a_comparison_leads_to_both_runs_from_where_they_part(project, served, launched):
    two_versions(project)
    page = opened(launched, f"{served.url}/compare?baseline=before&candidate=after&level=run")
    page.get_by_role("link", name="reply-lost").click()
    before, after = (page.locator(f"#{side} .steps").inner_text() for side in ("baseline", "candidate"))
    assert ("duplicate_suppressed" in before, "duplicate_effect" in after, "get_order" in after) == (True, True, False)


def test_every_page_can_be_read_at_both_widths_light_and_dark(project, operators, served, launched):
    served.http.headers["Authorization"] = f"Bearer {operators[0]}"
    two_versions(project)
    gates = [{"metric": "success_rate", "at_least": 0.9}, {"metric": "success_rate", "no_worse_than_baseline_by": 0.05}]
    seatrial.gate("after", project.write("gate.yaml", {"gates": gates}), baseline="before")
    project.run("support-desk", agent="careless", sweep=True, limit=3, seed=3, id="swept-support-desk")
    project.scenario(script=[REFUND, DONE])
    load = {"mix": "case.yaml", "profile": "failover", "load": 10, "duration": "1s", "warm_up": 0, "faults": [DOWN]}
    project.cli("load", project.write("load.yaml", load), "--id", "failover", "--in-process", code=1)
    roll_back_on_a_trace(project, served)
    stages = [25, 50, {"weight": 75, "approval": True}]
    served.start(id="support-v43", candidate="v3", stages=stages, cooldown="3s")
    for weight, n in ((25, 300), (25, 3000), (50, 120)):
        served.reaches("support-v43", weight=weight)
        served.send(traffic(weight, n, candidate_fails=1, control_fails=1), "support-v43")
        until(lambda: served.status("support-v43")["evidence"]["pairs"] or served.status("support-v43")["weight"] > 25)
    failure = list_failures(project.store)[0].id
    compared = "compare?baseline=before&candidate=after"
    paths = {
        "home": "",
        "scorecard": "evaluations/after",
        "run": "evaluations/after/1",
        "load": "evaluations/failover",
        "sweep": "evaluations/swept-support-desk",
        "comparison": compared,
        "failures": "failures",
        "runs": f"{compared}&scenario=reply-lost",
        "failure": f"failures/{failure}",
        "login": "login",
        "canary": "rollouts/support-v43",
        "rollback": "rollouts/unsafe",
        "refused": "rollouts/none",
    }
    page, problems = opened(launched, served.url, operators[0]), []
    for name, path in paths.items():
        page.goto(f"{served.url}/{path}")
        problems += problems_in_any_look(page, name)
    assert problems == []
    page.goto(f"{served.url}/evaluations/failover")
    assert len({point.split(",")[0] for point in page.locator("polyline.success").get_attribute("points").split()}) == 3
    page.locator("td div", has_text="such as").get_by_role("link").click()
    page.locator("h1 .fail").wait_for()
