import shutil

import pytest

from kit.model import calls
from kit.project import DONE, LIVE, REFUND, until
from kit.service import Served, traffic
from seatrial.agent.ports import ModelReply

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
def page(project):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page()
        browser.close()


@pytest.mark.parametrize("where", ["service", "file"])
def test_from_an_evaluation_to_the_step_that_failed_where_markup_stays_text(project, page, where):
    path = project.scenario(script=[{"say": f"{DONE['say']} {MARKUP}"}])
    project.cli(
        "run",
        path,
        project.scenario("fine", script=[REFUND, DONE]),
        "--id",
        "e",
        "--in-process",
        "--html",
        "report.html",
        code=1,
    )
    if where == "service":
        page.goto(Served(project, SEATRIAL_TOKEN="operator-token").url)
        page.get_by_label("Token").fill("operator-token")
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="e", exact=True).click()
    else:
        page.goto((project.path / "report.html").as_uri())
    page.get_by_role("link", name="case").click()
    step = page.locator("tr.wrong")
    step.wait_for()
    assert (MARKUP in step.inner_text(), "false_success" in step.inner_text()) == (True, True)
    assert (page.locator("main img, main script").count(), page.title() == "1") == (0, False)


def test_pause_resume_and_approve(project, model, served, page):
    model.hold_from = 1
    model.think = lambda m: calls("cancel_order", order_id="o1") if len(m) == 2 else ModelReply(text="Cancelled.")
    project.cli(
        "run", project.scenario(wait_for_approval="1h", expect={"says": ["Cancelled"]}), *LIVE, "--id", "e", "--detach"
    )
    until(lambda: model.requests)
    page.goto(f"{served.url}/evaluations/e")
    assert "/namespaces/default/workflows/seatrial%2Fe" in page.get_by_role(
        "link", name="workflow in Temporal"
    ).get_attribute("href")
    page.get_by_role("button", name="Pause").click()
    page.locator("h1 .paused").wait_for()
    model.released.set()
    page.get_by_role("button", name="Resume").click()
    page.get_by_label("Your name").fill("team-lead")
    page.get_by_role("button", name="Approve").click()
    page.locator("h1 .pass").wait_for()
    assert project.events("e/1")[2].authorization.approved_by == "team-lead"


def test_promote_and_abort_a_rollout(served, page):
    served.start()
    served.send(traffic(25, 40))
    page.goto(served.url)
    page.get_by_role("link", name="r", exact=True).click()
    page.get_by_role("button", name="Promote").click()
    page.get_by_text("takes a name and a reason").wait_for()
    page.go_back()
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_role("button", name="Abort").click()
    page.locator("h1 .rolled_back").wait_for()
    assert (served.status()["weight"], MARKUP in page.inner_text("main")) == (0, True)
