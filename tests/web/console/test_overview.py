"""Routes, releases and failures, as an operator meets them in a browser."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.browser import begin, opened, problems_in_any_look, reading_problems
from kit.identity import SECRET, IdentityProvider, console
from kit.project import DONE, REFUND
from kit.rollouts import flag_weight, start
from kit.routes import Route, outcome, route_traffic
from kit.service import Served
from kit.teams import Team
from seatrial.api.feedback import waivers
from seatrial.api.feedback.failures import triage
from seatrial.evidence.store import failures

pytestmark = pytest.mark.browser

LONG = "checkout_assistant_for_returning_customers_in_europe_and_uk"


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()


def a_days_traffic(version):
    """Yields 18 hours of conversations, of which a few fail."""
    now = time.time()
    for hour in range(1, 19):
        for number in range(60 + 4 * abs(hour - 9)):
            yield outcome(version, number >= 1 + hour % 3, started_at=now - 3600 * hour, latency_ms=900 + 10 * number)


def three_releases(project, versions):
    """One is live, one was blocked, and the one that it returns is on its way."""
    route = Route(project, versions, {"watch": "1h"})
    route.release("v2", control="v1")
    route.send(*a_days_traffic("v2"))
    route.begin("broken-v3")
    release = route.begin("v4").id
    route.send(*route_traffic("v2", "v4", 50, 24))
    return release


def test_the_first_page_leads_to_a_route_and_its_releases_and_says_what_an_outage_means(project, versions, launched):
    # Playwright keeps an event loop running in this thread.
    with ThreadPoolExecutor() as pool:
        release = pool.submit(three_releases, project, versions).result()
    name = failures.listed(project.store)[0][0].id
    triage(project.store, name, "ann", "P2", "billing", [])
    waivers.wont_fix(project.store, name, "ann", "it is being replaced", time.time() + 1)
    served = Served(project)

    page = opened(launched, served.url)
    assert page.locator("main > section").first.get_attribute("id") == "routes"
    assert page.inner_text("#routes [data-name=live]") == "v2"
    assert "lapsed" in page.inner_text("#needs")
    problems = problems_in_any_look(page, "overview")
    page.locator("#routes").get_by_role("link", name="support").click()
    page.locator("#health polyline.live").first.wait_for(state="attached")
    problems += problems_in_any_look(page, "route")
    page.get_by_role("link", name=release).click()
    page.locator("#watch").get_by_text("to come").wait_for()
    problems += problems_in_any_look(page, "release")

    (project.path / "flags.json").rename(project.path / "kept.json")
    (project.path / "flags.json").mkdir()
    begin(page, "Abort", by="on-call", reason="complaints").click()
    page.locator("#now h2.bad", has_text="v4 still has 50% of the traffic").wait_for()
    assert "flags.json" in page.inner_text("#now strong")
    problems += problems_in_any_look(page, "route-failing", may_break=str(project.path / "flags.json"))
    # The watchdog also tries again, and once it has succeeded a refresh would take the form away.
    refreshed = served.url + page.get_attribute("main", "data-address")
    page.route(refreshed, lambda refresh: refresh.abort())
    again = begin(page, "Abort", by="on-call", reason="the router is back")
    (project.path / "flags.json").rmdir()
    (project.path / "kept.json").rename(project.path / "flags.json")
    again.click()
    page.unroute(refreshed)
    page.locator("#now strong").wait_for(state="detached")
    assert flag_weight(project) == 0
    page.goto(f"{served.url}/routes/support")
    page.locator("h1 .good").wait_for()

    start(project, id=LONG, control=f"{LONG}1", candidate=f"{LONG}2", router={"ofrep": {"flag": LONG}})
    project.run(project.scenario(LONG, script=[REFUND, DONE]), id=LONG)
    for kind in ("rollouts", "evaluations"):
        page.goto(f"{served.url}/{kind}/{LONG}")
        problems += reading_problems(page)
    page.goto(served.url)
    problems += problems_in_any_look(page, "long-names")
    assert problems == []

    of_the_route = opened(launched, f"{served.url}/routes/support")
    project.kill(served.process)
    page.get_by_text("The service cannot be reached.").wait_for()
    assert f"{LONG}2 keeps the traffic" in page.inner_text("#stale")
    assert "seatrial route undo support" in of_the_route.locator("#stale:not(:empty)").inner_text()


def test_a_deep_link_survives_a_token_and_a_form_stays_with_its_project(project, monkeypatch, launched):
    teams = {name: Team(project, name) for name in ("a", "b")}
    for name in teams:
        with monkeypatch.context() as patch:
            patch.setenv("SEATRIAL_PROJECT_NAME", name)
            project.run(project.scenario(script=[DONE]), id="e")
    stores = [project.store.of_project(name) for name in teams]
    [(failure, _)] = failures.listed(stores[0])

    with console(project, monkeypatch, None) as http:
        step = str(http.base_url.join("/evaluations/e/1#step-2"))
        page = opened(launched, step)
        page.get_by_label("Token").fill("a slip")
        page.get_by_role("button", name="Sign in").click()
        page.get_by_text("does not know this token").wait_for()
        sign_in(page, teams["a"].tokens["operator"])
        assert page.url == step

        page.goto(str(http.base_url.join(f"/failures/{failure.id}")))
        page.get_by_label("Severity").select_option("P0")
        page.get_by_label("Owner").fill("billing")
        second_tab = page.context.new_page()
        second_tab.goto(str(http.base_url.join("/login")))
        sign_in(second_tab, teams["b"].tokens["operator"])
        page.get_by_text("no longer signed in to this page's project").wait_for()
        page.get_by_role("button", name="Save").click()
        page.get_by_text("you are signed in to b. Nothing was done.").wait_for()
    assert [failures.get(store, failure.id).severity for store in stores] == [None, None]


def test_a_deep_link_survives_the_identity_provider(project, monkeypatch, launched):
    monkeypatch.setenv("SEATRIAL_CLIENT_SECRET", SECRET)
    project.run(project.scenario(script=[DONE]), id="e")
    with IdentityProvider() as provider, console(project, monkeypatch, provider.settings()) as http:
        step = str(http.base_url.join("/evaluations/e/1#step-2"))
        page = opened(launched, step)
        page.get_by_role("link", name="Sign in with").click()
        page.get_by_role("button", name="Sign out").wait_for()
        assert page.url == step
