"""What a rollout tells its webhook and the service's log."""

import ast
import logging
from pathlib import Path

import pytest

from kit.model import Server
from kit.rollouts import VIOLATION, send, start, steer
from seatrial.activities.rollout import notices
from seatrial.common import logs


def notices_of_a_pause(project, reason):
    posted = []
    with Server(lambda request: posted.append(request.body) or {}) as hook:
        rollout = start(project, notify=hook.url)
        steer(rollout, "pause", reason)
        assert notices.announce(rollout.fresh())
    return posted


def test_a_notice_keeps_its_fields_and_a_persons_words_and_links_to_its_page(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_PUBLIC_URL", "https://seatrial.example/")
    notice = notices_of_a_pause(project, "<!channel> *a* & 'b'")[-1]
    assert set(notice) >= {"id", "rollout", "text", "at", "what", "by", "reason", "weight", "evidence"}
    assert notice["url"] == "https://seatrial.example/rollouts/r?project=default"
    headline, reason, link = notice["text"].splitlines()
    assert headline == "Rollout r: paused (operator), with v2 at 25% of the traffic"
    assert reason.endswith("&lt;!channel&gt; *a* &amp; 'b'")
    assert notice["reason"].endswith("<!channel> *a* & 'b'")
    assert link == f"<{notice['url']}|Open in the console>"
    shown = [(block["text"]["type"], block["text"]["text"]) for block in notice["blocks"]]
    assert shown == [("plain_text", headline), ("plain_text", reason), ("mrkdwn", link)]


@pytest.mark.parametrize("address", ["", "https://a|b>"])
def test_a_notice_goes_out_within_slacks_limits_and_without_a_usable_address(project, monkeypatch, address):
    monkeypatch.setenv("SEATRIAL_PUBLIC_URL", address)
    for notice in notices_of_a_pause(project, "&& " * 300):
        assert "url" not in notice
        assert all(0 < len(block["text"]["text"]) <= 3000 for block in notice["blocks"])


def test_a_rollback_is_logged_as_an_error_and_a_start_as_routine(project, caplog, monkeypatch):
    monkeypatch.setattr(logs.EVENTS, "propagate", True)
    with caplog.at_level(logging.INFO, logs.EVENTS.name):
        send(start(project), [VIOLATION])
    levels = {record.fields["what"]: record.levelname for record in caplog.records if record.msg == "decision"}
    assert levels.items() >= {"advanced": "INFO", "rolled_back": "ERROR"}.items()


def test_every_event_has_been_given_a_level():
    root, events = Path(logs.__file__).parents[1], set()
    for folder in ("activities", "api", "cli", "evidence", "gateway", "web"):
        sources = (file.read_text() for file in (root / folder).rglob("*.py"))
        for node in (node for source in sources if "log_event(" in source for node in ast.walk(ast.parse(source))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "log_event":
                events |= {part.value for part in ast.walk(node.args[0]) if isinstance(part, ast.Constant)}
    assert events == {*logs.LEVELS, *logs.LEVELS_BY_FIELD}
