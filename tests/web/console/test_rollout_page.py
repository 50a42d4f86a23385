"""A rollout's page tells a paged operator what is true, and what to do."""

import pytest

from kit.browser import begin, opened, problems_in_any_look
from kit.project import until
from kit.rollouts import VIOLATION, flag_weight, look, promote, send, set_flag_weight, start, steer
from kit.service import Served, traffic

pytestmark = pytest.mark.browser

OTHER_FLAG = {"flagd": {"file": "other.json", "flag": "agent"}}


def check_its_looks(page, name, folder_shown):
    """A file's path has to be broken somewhere on a phone."""
    assert problems_in_any_look(page, name, may_break=f"{folder_shown}/flags.json/other.json") == []


def test_a_rollout_in_trouble_is_shown_as_it_is(project, launched):
    rollout, flags = start(project, cooldown="9m"), project.path / "flags.json"
    set_flag_weight(project, 5)
    steer(look(rollout), "resume")
    set_flag_weight(project, 90)
    look(rollout)
    for tenant, fails in (("acme", 1), ("globex", 0)):
        details = {"tenant": tenant, "signals": {"gave_up": False, "turns": 3}}
        send(rollout, [each | details for each in traffic(50, 60, candidate_fails=fails)])
    look(rollout)
    late = promote(start(project, id="late", candidate="v3", stages=[100], settle_within="0s", router=OTHER_FLAG))
    turn = {"arm": "candidate", "success": True, "conversation": "chat-9", "effects": [{"tool": "refund"}]}
    mails = [turn | {"id": f"mail-{n}", "effects": [{"tool": "mail"}]} for n in range(260)]
    send(late, [*mails, turn | {"id": "first"}, turn | VIOLATION | {"tenant": "acme", "task": "returns"}])
    served = Served(project)

    page = opened(launched, f"{served.url}/rollouts/r")
    assert page.inner_text("h1 .badge") == "held"
    assert "It is held, since the split is off" in page.inner_text("#now")
    assert "should take" not in page.inner_text("#now")
    assert "The last outcome came" in page.inner_text("#now")
    assert "acme" in page.locator("#groups tbody tr").first.inner_text()
    assert "gave_up" in page.inner_text("#signals")
    heights = [point.split(",")[1] for point in page.locator("polyline.weight").get_attribute("points").split()]
    assert ([100 - float(height) for height in dict.fromkeys(heights)], heights[-1]) == ([0, 25, 5, 90], "75.0")
    check_its_looks(page, "held", project.path)

    sound = flags.read_text()
    flags.write_text("{")
    begin(page, "Abort", by="on-call", reason="complaints").click()
    page.locator("h1 .bad", has_text="rollback failing").wait_for()
    assert "Set its weight to 0 by hand in the flag agent" in page.inner_text("#to-do")
    assert page.locator("#actions summary").all_inner_texts() == ["Abort…"]
    assert "v2 keeps its 25% of the traffic" in page.get_attribute("#now", "data-if-unreachable")
    check_its_looks(page, "rollback-failing", project.path)
    project.write("mended.json", sound).replace(flags)
    until(lambda: flag_weight(project) == 0)
    page.locator("h1 .bad", has_text="rolled back").wait_for()

    page.goto(f"{served.url}/rollouts/late")
    assert page.inner_text("h1 .bad") == "violation after promotion"
    assert page.locator("#violation dd").all_inner_texts() == ["unsafe", "chat-9", "acme", "returns"]
    assert ("262 overdue" in page.inner_text("#left h2"), page.locator("tr.overdue").count()) == (True, 200)
    page.get_by_role("link", name="Next").click()
    page.get_by_text("Page 2 of 2 lists 62").wait_for()
    check_its_looks(page, "late-violation", project.path)
    page.get_by_label("All 260 outcomes").check()
    page.locator("#settle-form [name=by]").fill("on-call")
    page.get_by_role("button", name="Settle those ticked").click()
    page.locator("#settled").wait_for()
    assert page.locator("#left tbody tr").count() == 2
