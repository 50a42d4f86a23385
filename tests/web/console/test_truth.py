"""A page shows what is true now, or says that it cannot."""

import re
from urllib.parse import urlsplit

import pytest

import seatrial
from kit.browser import PHONE, begin, opened
from kit.project import DONE, LIVE, REFUND, until
from kit.rollouts import VIOLATION, send, start
from kit.service import Served, traffic
from kit.teams import Team, configure
from kit.tls import Nginx
from seatrial.api import tokens
from seatrial.api.feedback.failures import triage
from seatrial.api.temporal import embedded
from seatrial.evidence.store import failures

pytestmark = pytest.mark.browser


def test_a_page_says_when_the_service_or_its_token_is_gone_and_goes_on_under_typed_text(project, operators, launched):
    rollout, served = start(project), Served(project)
    page = opened(launched, f"{served.url}/rollouts/r", operators[0], PHONE)
    begin(page, "Abort", reason="half typ")
    project.kill(served.process)
    page.get_by_text("The service cannot be reached.").wait_for()
    Served(project, urlsplit(served.url).port)
    send(rollout, traffic(25))
    page.locator(".stages [aria-current]", has_text="50%").wait_for()
    assert (page.inner_text("#stale"), page.locator("#abort-form [name=reason]").input_value()) == ("", "half typ")
    send(rollout, [VIOLATION])
    page.locator("h1 .rolled_back").wait_for()
    rollout.note("alert", "this came after the end")
    page.get_by_text("this came after the end").wait_for()
    tokens.revoke(project.store, "first", None, "admin")
    page.get_by_text("You are signed out.").wait_for()


def test_a_running_evaluations_figures_are_of_what_has_run_and_it_is_never_paged_away(project, model, served, launched):
    model.hold_from = 7
    project.cli("run", project.scenario(), *LIVE, "--id", "long", "--trials", 16, "--concurrency", 1, "--detach")
    until(lambda: project.store.counts("long")["pass"] == 2)
    page = opened(launched, f"{served.url}/evaluations/long")
    assert re.search(r"success_rate\s+100.0%", page.inner_text("#metrics"))
    assert "14 of 16 runs have not finished yet" in page.inner_text("#progress")

    project.run(project.scenario("lie", script=[DONE]), id="oldest-bad")
    for number in range(26):
        project.run(project.scenario("fine", script=[REFUND, DONE]), id=f"good-{number}")

    def listed():
        return page.locator("#evaluations td:first-child").all_inner_texts()

    page.goto(served.url)
    assert (listed()[:2], len(listed())) == (["long", "good-25"], 25)
    page.get_by_role("link", name="Older").click()
    page.get_by_role("link", name="oldest-bad").wait_for()
    tones = [page.locator(f".badge.{v}").first.evaluate("e => getComputedStyle(e).color") for v in ("good", "bad")]
    assert tones[0] != tones[1]
    for query, found in {"only=fail": ["oldest-bad"], "only=running": ["long"], "q=STAND-in": ["long"]}.items():
        page.goto(f"{served.url}/?{query}")
        assert listed() == found


def test_a_rollout_says_what_it_waits_for_and_draws_each_stage_afresh(project, served, launched):
    served.start(id="calm", cooldown="9m", router={"ofrep": {"flag": "calm"}})
    served.start(stages=[25, 50])
    served.send(traffic(25))
    served.reaches(weight=50)
    served.send(traffic(50, 20))
    served.send([{"id": "open", "arm": "control", "success": None}])
    project.play(DONE)
    triage(project.store, failures.listed(project.store)[0][0].id, "first", "P0", "billing", [])
    page = opened(launched, f"{served.url}/rollouts/r")
    page.get_by_text("A label is missing for 1 conversation").wait_for()
    assert "It cannot advance until the P0 false_success" in page.inner_text("#now")
    earlier, now = (line.get_attribute("points").split() for line in page.locator("polyline.difference").all())
    assert float(earlier[-1].split(",")[0]) <= float(now[0].split(",")[0])
    ticks = [chart.locator(".tick").all_text_contents() for chart in page.locator(".chart").all()]
    assert ticks[0] == ticks[1] and re.fullmatch(r"\d\d:\d\d(:\d\d)?", ticks[0][0])

    page.goto(f"{served.url}/rollouts/calm")
    left = re.search(r"cooldown to end in ([\w ]+)\.", page.inner_text("#now"))[0]
    until(lambda: left not in page.inner_text("#now"))


def test_each_gates_scorecard_stays_under_its_profiles_name(project, served, launched):
    evaluation = project.run(project.scenario(script=[REFUND, DONE]), id="e")
    for name, most in (("smoke.yaml", 100), ("release.yaml", 0), ("smoke.yaml", 100)):
        gates = [{"metric": "success_rate", "at_least": 1, "min_runs": 0 if most else 200}]
        seatrial.gate(evaluation, project.write(name, {"gates": gates}))
    assert sorted(opened(launched, f"{served.url}/evaluations/e").locator(".scorecard h2").all_inner_texts()) == [
        "Release decision by release.yaml inconclusive",
        "Release decision by smoke.yaml pass",
    ]


def test_an_outside_controller_follows_what_an_operator_does(project, served, launched):
    def argo(weight):
        return served.post("/v1/rollouts/r/weight", json={"weight": weight}).json()["verdict"]

    served.start(router={"external": "argo"})
    assert argo(25) == "pending"
    page = opened(launched, f"{served.url}/rollouts/r", width=PHONE)
    assert "as argo last said" in page.inner_text("#now")
    begin(page, "Promote", by="on-call", reason="traffic is thin").click()
    until(lambda: argo(25) == "pass")
    page.get_by_text("promoted over missing evidence").first.wait_for()
    begin(page, "Abort", by="on-call", reason="complaints").click()
    page.get_by_text("Argo owns the weights, and takes the traffic away").wait_for()
    assert argo(50) == "fail"


def test_on_postgresql_and_an_outside_temporal_behind_a_tls_proxy(project, postgres, monkeypatch, launched):
    (home := project.path / "cluster").mkdir()
    with embedded.leased_if_needed(home) as temporal, monkeypatch.context() as patch:
        patch.setenv("SEATRIAL_DATABASE_URL", postgres)
        patch.setenv("TEMPORAL_ADDRESS", temporal.address)
        configure(project, "a")
        served = Served(project)
        team = Team(project, "a", served.url)
        team.cli("rollout", "start", team.rollout(), "--detach")
        address = f"https://localhost:{Nginx(project, f'location / {{ proxy_pass {served.url}; }}').port}/rollouts/r"
        page = opened(launched, address, team.tokens["operator"], ignore_https_errors=True)
        assert (page.url, page.context.cookies()[0]["secure"]) == (address, True)
        begin(page, "Abort", reason="complaints").click()
        page.locator("h1 .rolled_back").wait_for()
        assert (team.flag_weight(), team.status()["decisions"][-1]["by"]) == (0, "a-operator")
        project.store.engine.dispose()
