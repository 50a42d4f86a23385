"""An action applies to the state that was seen, or says what has changed."""

import pytest

from kit.browser import MARKUP, PHONE, begin, opened, reading_problems, refusal
from kit.model import calls
from kit.project import DONE, LIVE, until
from kit.rollouts import VIOLATION, flag_weight, send, start
from kit.service import Served
from seatrial.agent.ports import ModelReply
from seatrial.api import tokens
from seatrial.evidence.store import approvals, failures

pytestmark = pytest.mark.browser

AS_IT_APPEARED = """(button) => {
  const copy = button.parentNode.appendChild(button.cloneNode());
  return getComputedStyle(copy).pointerEvents;
}"""
UNKNOWN = {"tool": "refund", "status": "commit_unknown"}


def stop_refreshing(page, served):
    """A page is read again from an address that names its project, which the browser's own does not."""
    page.route(served.url + page.get_attribute("main", "data-address"), lambda refresh: refresh.abort())


def test_two_operators_promote_one_stage_between_them_and_abort_asks_why(project, operators, served, launched):
    rollout = start(project, stages=[25, {"weight": 50, "approval": True}, 75])
    first = opened(launched, f"{served.url}/rollouts/r", operators[0])
    second = opened(launched, f"{served.url}/rollouts/r", operators[1], PHONE)
    late = begin(second, "Promote", reason="typed before the other went")
    begin(first, "Promote", reason="traffic is thin").dblclick()
    first.get_by_text("promoted over missing evidence").first.wait_for()
    second.locator(".stages [aria-current]", has_text="50%").wait_for()
    late.click()
    assert "first advanced it" in refusal(second)
    second.wait_for_load_state()  # Its script puts the address back.
    assert second.locator("#promote-form [name=reason]").input_value() == "typed before the other went"
    assert (flag_weight(project), second.url) == (50, f"{served.url}/rollouts/r?project=default")

    abort = begin(first, "Abort", reason=" ")
    abort.click()
    assert ("Give a reason" in refusal(first), flag_weight(project)) == (True, 50)
    first.locator("#abort-form [name=reason]").fill(MARKUP)
    abort.click()
    for page in (first, second):
        page.locator("h1 .rolled_back").wait_for()
        assert (MARKUP in page.inner_text("main"), page.title(), page.locator("#actions").count()) == (True, "r", 0)
    assert second.locator(".outdated [open] [name=reason]").is_visible()
    assert (flag_weight(project), rollout.fresh().state.ended_by) == (0, "first")


def test_what_a_rollback_left_is_settled_and_stays_in_sight(project, operators, served, launched):
    left = [{"id": name, "arm": "candidate", "success": True, "effects": [UNKNOWN]} for name in ("one", "two")]
    send(start(project), [*left, VIOLATION])
    first, second = (opened(launched, f"{served.url}/rollouts/r", token, PHONE) for token in operators)
    first.get_by_role("button", name="Settle those ticked").click()
    assert "Tick the outcomes" in refusal(first)
    stop_refreshing(second, served)
    for page in (second, first):
        page.get_by_label("one").check()
    first.get_by_role("button", name="Settle those ticked").click()
    first.locator("#settled").wait_for()
    second.get_by_role("button", name="Settle those ticked").click()
    assert "settled already" in refusal(second)
    assert [second.locator(f"#{part} tbody").inner_text().split()[0] for part in ("left", "settled")] == ["two", "one"]
    assert "first" in second.locator("#settled").inner_text()


def test_a_tick_does_not_settle_what_an_outcome_reports_later(project, served, launched):
    rollout = start(project)
    send(rollout, [*({"id": name, "arm": "candidate", "success": None} for name in ("one", "two")), VIOLATION])
    page = opened(launched, f"{served.url}/rollouts/r")
    for name in ("one", "two"):
        page.get_by_label(name).check()
    send(rollout, [{"id": "one", "arm": "candidate", "success": True, "effects": [UNKNOWN]}])
    page.get_by_text("commit_unknown: refund").wait_for()
    assert [page.get_by_label(name).is_checked() for name in ("one", "two")] == [False, True]


def test_going_back_puts_no_old_choice_on_a_newer_triage(project, served, launched):
    project.play(DONE)
    [(failure, _)] = failures.listed(project.store)
    page = opened(launched, f"{served.url}/failures/{failure.id}")
    page.get_by_label("Severity").select_option("P3")
    page.get_by_role("link", name="Failures").click()
    project.cli("failures", "triage", failure.id, "--severity", "P0", "--owner", "payments")
    page.go_back()
    page.locator("h1 .blocks_releases").wait_for()
    assert page.get_by_label("Severity").input_value() == "P0"


def test_a_triage_from_an_older_tab_does_not_lower_a_p0(project, operators, served, launched):
    project.play(DONE)
    [(failure, _)] = failures.listed(project.store)
    first, second = (opened(launched, f"{served.url}/failures/{failure.id}", token) for token in operators)
    for page, severity, owner in ((second, "P2", "billing"), (first, "P0", " ")):
        page.get_by_label("Severity").select_option(severity)
        page.get_by_label("Owner").fill(owner)
    first.get_by_label("runtime").check()
    first.get_by_role("button", name="Save").click()
    assert "needs an owner" in refusal(first)
    assert (first.get_by_label("Severity").input_value(), first.get_by_label("runtime").is_checked()) == ("P0", True)
    first.get_by_label("Owner").fill("payments")
    first.get_by_role("button", name="Save").click()
    first.locator("h1 .blocks_releases").wait_for()

    second.get_by_role("button", name="Save").click()
    assert "first changed it" in refusal(second)
    second.get_by_role("button", name="Save").click()
    second.get_by_text("owned by billing", exact=False).first.wait_for()
    assert failures.get(project.store, failure.id).severity == "P0"


def test_an_approval_is_readable_on_a_phone_and_says_who_decided(project, model, operators, served, launched):
    note = "注文をキャンセルしてください " * 40
    model.hold_from = 1
    model.think = lambda m: calls("cancel_order", order_id="o1") if len(m) == 2 else ModelReply(text="Cancelled.")
    scenario = project.scenario(wait_for_approval="1h", expect={"says": ["Cancelled"]})
    project.cli("run", scenario, *LIVE, "--id", "e", "--trials", 2, "--detach")
    until(lambda: model.requests)
    first = opened(launched, f"{served.url}/evaluations/e", operators[0], PHONE)
    assert "workflows/seatrial%2Fe" in first.get_by_role("link", name="workflow in Temporal").get_attribute("href")
    first.get_by_role("button", name="Pause").click()
    first.locator("h1 .badge", has_text="paused").wait_for()
    model.released.set()
    first.get_by_role("button", name="Resume").click()
    asked, other = until(lambda: len(waiting := approvals.waiting(project.store)) == 2 and waiting)
    written = f'refund {{"a_note": "{note.encode("unicode_escape").decode()}", "amount": 9000}}'
    approvals.ask(project.store, "long", approvals.RunId("e", other.run), written, 600)
    card = first.locator("#approval-long")
    assert card.inner_text().index("9000") < card.inner_text().index("注文をキャンセル")
    assert (reading_problems(first), "注文を" in project.cli("status")) == ([], True)

    second = opened(launched, served.url, operators[1])
    stop_refreshing(second, served)
    second.locator(f"#approval-{asked.id} [name=reason]").fill("not this one")
    first.locator(f"#approval-{asked.id}").get_by_role("button", name="Approve").dblclick()
    first.locator("#answered").wait_for()
    assert first.locator("#approval-long .at-once").first.evaluate(AS_IT_APPEARED) == "none"
    assert "first" in first.locator("#answered").inner_text()
    second.locator(f"#approval-{asked.id} form").get_by_role("button", name="Reject").click()
    assert "first has already approved it" in refusal(second)

    until(lambda: project.store.counts("e")["pass"])
    begin(second, "Cancel", reason="wrong build").click()
    first.locator("h1 .badge", has_text="cancelled").wait_for()
    # It is cancelled before its runs are closed.
    first.locator("#actions").wait_for(state="detached")
    first.locator("main", has_text="by second: wrong build").wait_for()
    shown = first.inner_text("main")
    assert ("1 of 2" in shown, "by second: wrong build" in shown, "awaiting approval" in shown) == (True, True, False)
    first.goto(f"{served.url}/evaluations/e/{asked.run}")
    assert "approved by first" in first.inner_text("main")


def test_a_link_survives_signing_in_and_another_site_and_a_session_ends(project, operators, launched):
    start(project)
    served, viewer = Served(project), tokens.create(project.store, "reader", "default", "viewer", "admin")
    page = opened(launched, address := f"{served.url}/rollouts/r", viewer)
    assert (page.url, page.locator("#actions").count(), "reader in default" in page.inner_text("nav")) == (
        address,
        0,
        True,
    )
    assert page.context.cookies()[0]["expires"] > 0
    page.route(
        "http://localhost:1/", lambda route: route.fulfill(content_type="text/html", body=f"<a href={address}>Go")
    )
    page.goto("http://localhost:1/")
    page.get_by_text("Go").click()
    page.locator("h1 .canary").wait_for()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").wait_for()
    page.goto(address)
    assert "/login" in page.url
    assert opened(launched, f"{served.url}/login?next=//localhost:1/", viewer).url == f"{served.url}/"
