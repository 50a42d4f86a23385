"""Posts a rollout's decisions to its webhook."""

import html
import logging
from collections.abc import Mapping

from ...gateway.refusal import Halt
from ...gateway.webhooks import Webhook
from .stored import StoredRollout


def announce(rollout: StoredRollout) -> bool:
    """Posts the unannounced decisions, and returns whether all were sent. They go in order and at least once."""
    if (hook := rollout.policy.notify) is None:
        return True

    for revision, entry in rollout.log(unannounced=True).items():
        text = f"{rollout.id}: {entry.what} at {entry.weight}%: {entry.reason}"
        if not post(hook, f"{rollout.id}/{revision}", text, {"rollout": rollout.id, **entry.model_dump(mode="json")}):
            return False
        rollout.mark_announced(revision)
    return True


def post(hook: Webhook, name: str, text: str, facts: Mapping[str, object]) -> bool:
    """Returns whether the webhook took a notice. Its name lets the receiver drop a repeat."""
    try:
        hook.send("POST", {"id": name, "text": html.escape(text, quote=False), **facts})
    except (OSError, Halt) as error:
        logging.getLogger("seatrial").warning("%s: cannot notify: %s", name.rpartition("/")[0], error)
        return False
    return True
