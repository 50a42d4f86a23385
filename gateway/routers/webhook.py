"""This router moves traffic by posting the weight to a webhook."""

from ...common.digests import digest
from ..webhooks import Webhook
from .base import Split, WeightedRouter, largest


class WebhookRouter(Webhook, WeightedRouter):
    """An address that is posted `{rollout, control, candidate, slice, weight}`, and answers a GET with `{weight}`."""

    key = "webhook"

    def route(self, split: Split) -> str:
        return f"webhook {digest(self.url)[:12]}"

    def read(self, split: Split) -> float | None:
        answer = self.send("GET").json()
        ours = answer.get("candidate", split.candidate) == split.candidate
        return float(answer["weight"]) if ours and answer.get("weight") is not None else None

    def live_versions(self, split: Split) -> list[str]:
        """A webhook shows them if it answers with all that it was last posted."""
        answer = self.send("GET").json()
        if None in (answer.get("control"), answer.get("candidate"), answer.get("weight")):
            return []
        is_sliced = any((answer.get("slice") or {}).values())
        weight = 0 if is_sliced else float(answer["weight"])
        return largest({answer["candidate"]: weight, answer["control"]: 100 - weight})

    def write(self, split: Split, weight: int) -> None:
        limited_to = {f"{name}s": split.slice.get(name, []) for name in ("tenant", "task")}
        versions = {"control": split.control, "candidate": split.candidate}
        self.send("POST", {"rollout": split.rollout, **versions, "slice": limited_to, "weight": weight})
