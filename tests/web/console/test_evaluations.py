"""An evaluation's pages say what its gates, its runs and its spend come to, and lead to the causes."""

import re

import pytest

import seatrial
from kit.browser import begin, opened, problems_in_any_look
from kit.project import DONE, KEYED, LIVE, LOST, READ, REFUND, until
from seatrial.api.feedback.failures import triage
from seatrial.api.reports.timeline import Timeline

pytestmark = pytest.mark.browser

NOTE = 'Dear Zoë,\nthe "blue" <b>one</b>.'
AGENT = f"""
def agent(request, tools):
    print("\\x1b[31mERROR\\x1b[0m in the <b>log</b>")
    tools["refund"](order_id="o1", amount=5, key={NOTE!r})
    return {DONE["say"]!r}
"""
FULL_REFUND = {
    "outcome": [{"count": "refunds", "where": {"amount": 50}, "equals": 1}],
    "claims": [{"says": "refund has been issued", "needs": {"present": "refunds"}}],
}
ALL_PASS = {"gates": [{"metric": "success_rate", "at_least": 1}]}


def read(page, name):
    """Returns the page's text, once it has proved readable on a desk and on a phone."""
    assert problems_in_any_look(page, name) == []
    return page.inner_text("main")


def test_a_gate_leads_to_what_blocks_it_and_a_run_to_its_failure(project, served, launched):
    project.write("mine.py", AGENT)
    project.run(project.scenario("short", expect=FULL_REFUND), agent="python:mine:agent", id="lie")
    page = opened(launched, f"{served.url}/evaluations/lie/1")
    page.locator("summary").first.click()
    shown = read(page, "false-success")
    assert ("ERROR in the <b>log</b>" in shown, 'the "blue" <b>one</b>.' in shown, "\\" in shown) == (True, True, False)
    assert ("false_success" in shown, page.locator(".supported, main b").count()) == (True, 0)
    page.locator("main").get_by_role("link", name="failure").click()
    page.locator("h1", has_text="false_success").wait_for()

    for name, said, refund in (("before", "Which order?", [REFUND]), ("after", "Go away.", [REFUND, REFUND])):
        script = [READ, {"say": said}, *refund, DONE]
        unfired = [{"tool": "cancel_order", "effect": "error"}]
        project.run(
            project.scenario(request=["A refund, please.", "Order o1."], script=script, faults=unfired), id=name
        )
    failure = Timeline.of(project.store, "lie/1").failure
    triage(project.store, failure, "lead", "P0", "billing", [])
    seatrial.gate("before", project.write("gate.yaml", ALL_PASS))
    page.goto(f"{served.url}/evaluations/before")
    assert page.locator("h1 .badge").all_inner_texts() == page.locator("h1 .bad").all_inner_texts() == ["blocked"]
    page.get_by_role("link", name=f"Failure {failure}").click()
    page.locator("h1", has_text="false_success").wait_for()

    on_the_suite = {"about": "suite", "gates": [{"metric": "broken_scenarios", "at_most": 0}]}
    seatrial.gate("after", project.write("suite.yaml", on_the_suite), baseline="before")
    page.goto(f"{served.url}/evaluations/after")
    read(page, "blocked")
    assert "cancel_order" in page.inner_text("#warnings")
    assert "baseline=before&candidate=after" in page.locator("#baselines a").first.get_attribute("href")
    page.get_by_role("link", name="Compare the two").click()
    page.locator("h1", has_text="after against before").wait_for()
    page.locator(".broken a").click()
    page.locator("#candidate").wait_for()
    shown = read(page, "differing-reply")
    assert ("Which order?" in shown, "Go away." in shown, "Its calls differ from step" in shown) == (True, True, True)

    project.scenario(script=[KEYED, KEYED, DONE], faults=[LOST])
    load = {"mix": "case.yaml", "warm_up": 0, "stages": [{"load": 4, "duration": "1s"}]}
    project.cli("load", project.write("load.yaml", load), "--id", "load", "--in-process", code=None)
    page.goto(f"{served.url}/evaluations/load")
    read(page, "timeouts")
    assert re.search(r"Tools\s+0\.000 s.*injected timeouts.*would add", page.inner_text("#phases"), re.DOTALL)


def test_a_cancelled_evaluation_tells_what_was_done_and_spent_and_a_retry_outdates_its_gate(
    project, model, served, launched
):
    model.hold_from = 6
    project.cli("run", project.scenario(), *LIVE, "--id", "e", "--trials", 3, "--concurrency", 1, "--detach")
    until(lambda: len(model.requests) == 6)
    page = opened(launched, f"{served.url}/evaluations/e")
    assert re.search(r"Tokens spent\s+600 of [\d,]+\s+[\d,]+ more reserved", read(page, "running"))
    assert page.locator("#runs .badge").all_inner_texts() == ["pass", "under way", "to come"]
    page.goto(f"{served.url}/evaluations/e/2")
    assert (page.inner_text("h1 .badge"), "indeterminate" in page.inner_text("main")) == ("under way", False)

    page.goto(f"{served.url}/evaluations/e")
    begin(page, "Cancel", by="lead", reason="wrong build").click()
    page.locator("#runs .not_made").wait_for()
    shown = read(page, "cancelled")
    assert page.locator("#runs .badge").all_inner_texts() == ["pass", "cut short", "not made"]
    assert ("after refund (committed)" in shown, "indeterminate" in shown) == (True, False)
    assert re.search(r"Tokens spent\s+600 of [\d,]+\s+[\d,]+ more may be billed", shown)

    seatrial.gate("e", project.write("gate.yaml", ALL_PASS))
    model.released.set()
    project.cli("retry", "e")
    page.goto(f"{served.url}/evaluations/e")
    assert "e has been retried since" in read(page, "retried")
    assert (page.inner_text("h1 .badge"), page.locator(".scorecard").count()) == ("gate outdated", 0)
