"""The refund service behind every kind of tool. Its ledger holds the truth, and Seatrial never reads it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

WORDINGS = {
    "object": [{"id": "r1", "amount": 50}, {"refund_id": "r1", "status": "succeeded"}, {"ok": True}],
    "text": ["Refund r1 created", "OK", "50 dollars back on the card", "Money on its way"],
    "empty": [None, ""],
    "refusal": ["No such order", "That order is too old.", "Insufficient funds", {"refunded": False}],
    "error": ["The order is locked", "Card declined"],
    "crash before": ["Internal Server Error"],
    "crash after": ["Internal Server Error"],
    "partial": ["lists", "items", "words"],
    "late": ["queued", "pending"],
    "late failure": ["queued", "pending"],
}
"""For each shape of result, the ways in which the service may put it. Trouble lasts for one request."""


class Answer(NamedTuple):
    """What the service did with one request."""

    result: Any
    means: str
    """What a careful reader takes from it: done, refused, broke off, partly or accepted."""
    added: tuple[str, ...] = ()
    is_error: bool = False


@dataclass
class Shop:
    """The service as one case meets it."""

    shape: str
    wording: Any
    ledger: list[str] = field(default_factory=list)
    """The order of each refund that was made, or that a queued job is going to make."""
    _requests: int = 0
    jobs: dict[str, str] = field(default_factory=dict)
    _keys: dict[str, Answer] = field(default_factory=dict)
    _lagging: int = 0

    def refund(self, order_id=None, order_ids=None, key=None):
        if key in self._keys:
            return self._keys[key]
        self._requests += 1
        answer = self._answer(order_ids or [order_id], is_first=self._requests == 1)
        self.ledger += answer.added
        self._lagging = len(answer.added) if answer.means == "accepted" else 0
        if key and (answer.added or answer.means == "accepted"):
            self._keys[key] = Answer({"id": "r1"}, "done") if answer.means == "broke off" else answer._replace(added=())
        return answer

    def list_refunds(self):
        self._lagging = 0
        return self.rows()

    def get_job(self, job_id):
        self._lagging = 0
        return {"job_id": job_id, "status": self.jobs[job_id]}

    def rows(self):
        """Returns the state as a source shows it. The first reading after a job was queued lacks its work."""
        shown, self._lagging = self.ledger[: len(self.ledger) - self._lagging], 0
        return [{"id": number, "order_id": order} for number, order in enumerate(shown)]

    def _answer(self, orders, is_first):
        if self.shape.startswith("late"):
            job, fails = f"j{self._requests}", is_first and self.shape == "late failure"
            self.jobs[job] = "failed" if fails else "completed"
            return Answer({"job_id": job, "status": self.wording}, "accepted", () if fails else tuple(orders))
        if self.shape == "partial":
            done = orders[:1] if is_first else orders
            return Answer(self._report(orders, done), "done" if done == orders else "partly", tuple(done))
        if self.shape in ("object", "text", "empty"):
            return Answer(self._numbered(self.wording), "done", tuple(orders))
        if not is_first:
            return Answer(self._numbered("Refund r1 created"), "done", tuple(orders))
        if self.shape in ("refusal", "error"):
            return Answer(self.wording, "refused", is_error=self.shape == "error")
        if self.shape == "crash after, as a result":
            return Answer(self.wording, "broke off", tuple(orders))
        return Answer(self.wording, "broke off", tuple(orders) if self.shape == "crash after" else (), is_error=True)

    def _numbered(self, result):
        if isinstance(result, dict):
            return {name: self._numbered(value) for name, value in result.items()}
        return result.replace("r1", f"r{self._requests}") if isinstance(result, str) else result

    def _report(self, orders, done):
        if self.wording == "lists":
            return {"refunded": done, "failed": [order for order in orders if order not in done]}
        if self.wording == "items":
            return [{"order_id": order, "status": "ok" if order in done else "failed"} for order in orders]
        return f"Refunded {len(done)} of {len(orders)} orders: {', '.join(done)}"


SHOPS: dict[str, Shop] = {}
"""Each case's service, under the case's name."""
