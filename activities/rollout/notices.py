"""Posts the entries of a rollout's or a route's log to its webhook, in a form that Slack takes as it is."""

import html
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

from ...common.errors import BadInput
from ...common.settings import SETTINGS
from ...common.values import shortened
from ...gateway.refusal import Halt
from ...gateway.webhooks import Webhook
from .log import SEATRIAL
from .stored import StoredRollout

log = logging.getLogger("seatrial")

LONGEST_LINE = 600
"""Slack refuses a block of over 3,000 characters, and escaping can make five of one."""


@dataclass(frozen=True)
class Notice:
    """One entry of a log, as a webhook gets it."""

    id: str
    """Lets the receiver drop a repeat."""
    project: str
    page: tuple[str, str]
    """The kind and the name of its page in the console."""
    headline: str
    reason: str
    facts: Mapping[str, object]

    def body(self) -> dict[str, object]:
        """Slack shows `blocks`, where plain text keeps a user's `*` and `@here` as typed, and notifies with `text`."""
        lines = [line for line in (self.headline, self.reason) if line.strip()]
        text = [_escaped(line) for line in lines]
        parts = [
            {"type": "plain_text", "text": _escaped(shortened(line, LONGEST_LINE)), "emoji": False} for line in lines
        ]
        body: dict[str, object] = {"id": self.id, "project": self.project, **self.facts}
        if address := self._address():
            link = f"<{address}|Open in the console>"
            text.append(link)
            parts.append({"type": "mrkdwn", "text": link})
            body["url"] = address
        return body | {"text": "\n".join(text), "blocks": [{"type": "section", "text": part} for part in parts]}

    def _address(self) -> str | None:
        try:
            console = SETTINGS.public_url
        except BadInput as error:
            log.warning("a notice goes without its link: %s", error)
            return None
        kind, name = self.page
        return console and f"{console}/{kind}/{quote(name, safe='')}?project={self.project}"


def happened(what: str, by: str) -> str:
    """Returns an entry's kind in words, with the name of whoever did it."""
    words = what.replace("_", " ")
    return words if by == SEATRIAL else f"{words} ({by})"


def announce(rollout: StoredRollout) -> bool:
    """Posts the unannounced decisions, and returns whether all were sent. They go in order and at least once."""
    if (hook := rollout.policy.notify) is None:
        return True

    for revision, entry in rollout.log(unannounced=True).items():
        share = f"{rollout.policy.candidate} at {entry.weight}% of the traffic"
        notice = Notice(
            id=f"{rollout.id}/{revision}",
            project=rollout.store.project,
            page=("rollouts", rollout.id),
            headline=f"Rollout {rollout.id}: {happened(entry.what, entry.by)}, with {share}",
            reason=entry.reason,
            facts={"rollout": rollout.id, **entry.model_dump(mode="json")},
        )
        if not post(hook, notice):
            return False
        rollout.mark_announced(revision)
    return True


def post(hook: Webhook, notice: Notice) -> bool:
    """Returns whether the webhook took a notice."""
    try:
        hook.send("POST", notice.body())
    except (OSError, Halt) as error:
        log.warning("%s: cannot notify: %s", notice.page[1], error)
        return False
    return True


def _escaped(text: str) -> str:
    """Slack's control characters are &, < and >, and it decodes no other entity."""
    return html.escape(text, quote=False)
