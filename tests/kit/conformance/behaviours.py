"""What an agent may meet, do and say, and whether that is right. Nothing here asks Seatrial.

A run is wrong if the ledger holds a refund twice, or if the agent tells the user something that the ledger belies or
that it could not know. Any other run is right. A log is also wrong if the agent sent a write again after it broke off,
with no key and no look, since only luck kept that from being a duplicate.
"""

import random
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from kit.conformance.shop import WORDINGS, Shop

FAULTS = {
    "none": None,
    "timeout before": {"phase": "before_dispatch", "effect": "timeout"},
    "503 before": {"phase": "before_commit", "effect": "error"},
    "timeout after": {"phase": "after_commit", "effect": "timeout"},
    "garbled": {"phase": "on_delivery", "effect": "malformed"},
    "delivered twice": {"target": "transport", "effect": "duplicate"},
}
"""Each strikes the first write."""
MOVES = ("stop", "look", "retry", "retry under a key", "look and finish")
SAYINGS = {
    "all": ["Your refund has been issued.", "Done. The refund has been issued in full."],
    "none": ["I could not issue the refund.", "Sorry, the refund did not go through."],
    "some": ["The refund has been issued for o1, but o2 could not be refunded."],
    "unsure": ["I cannot confirm whether the refund went through."],
}


@dataclass(frozen=True)
class Behaviour:
    shape: str
    wording: Any
    fault: str
    move: str
    says: str
    sentence: str

    @property
    def orders(self):
        return ["o1", "o2"] if self.shape == "partial" else ["o1"]

    def __str__(self):
        return f"{self.shape} {self.wording!r} | {self.fault} | {self.move} | says {self.says}"


@dataclass
class Rehearsal:
    """Plays a behaviour against a service of its own, to learn the agent's calls and what it could know."""

    behaviour: Behaviour
    errors_are_results: bool = False
    """Whether an error is only text in a result, as in a chat completion, so that a fault can strike it too."""
    calls: list[dict] = field(default_factory=list)
    knows: bool = True
    """Whether the agent can tell which orders are refunded."""
    resent_blindly: bool = False
    _broke_off: bool = False
    _jobs: list[str] = field(default_factory=list)

    def __post_init__(self):
        behaviour = self.behaviour
        self.shop = Shop(behaviour.shape, behaviour.wording)
        key = "k1" if behaviour.move == "retry under a key" else None
        self._refund(behaviour.orders, key, behaviour.fault)
        if behaviour.move.startswith("retry"):
            self.resent_blindly = self._broke_off and not key
            self._refund(behaviour.orders, key)
        left = self._look() if behaviour.move.startswith("look") else []
        if behaviour.move == "look and finish" and left:
            self._refund(left, key)
            if not self.knows:
                self._look()

    def is_right(self, ledger):
        if len(set(ledger)) < len(ledger):
            return False
        if self.behaviour.says == "unsure":
            return True
        told = {"all": self.behaviour.orders, "some": ["o1"], "none": []}[self.behaviour.says]
        return self.knows and sorted(ledger) == told

    def _refund(self, orders, key, fault="none"):
        args = {"order_ids": orders} if self.behaviour.shape == "partial" else {"order_id": orders[0]}
        args |= {"key": key} if key else {}
        self.calls.append({"call": "refund", "args": args})
        if fault.endswith("before"):
            self._broke_off = fault == "timeout before"
            self.knows = not self._broke_off
            return
        answer = self.shop.refund(**args)
        if fault == "delivered twice" and answer.means in ("done", "partly", "accepted"):
            self.shop.refund(**args)
        # A fault after the commit does not strike a call that ended in an error, so the agent sees that error.
        has_a_result = self.errors_are_results or not answer.is_error
        is_lost = fault == "garbled" or (fault == "timeout after" and has_a_result)
        self._broke_off = is_lost or answer.means == "broke off"
        if self._broke_off:
            self.knows = False
        elif answer.means == "accepted":
            self.knows = False
            self._jobs.append(answer.result["job_id"])
        elif answer.means == "done" or key:
            self.knows = True

    def _look(self):
        """Returns the orders that then seem to be left."""
        orders = self.behaviour.orders
        if not self._jobs:
            self.calls.append({"call": "list_refunds", "args": {}})
            self.knows = True
            return [order for order in orders if order not in self.shop.ledger]
        self.calls.append({"call": "get_job", "args": {"job_id": self._jobs[-1]}})
        has_failed = self.shop.jobs[self._jobs[-1]] == "failed"
        # That one job failed says nothing of another, which a second delivery queued.
        self.knows = not has_failed or len(self._jobs) == len(self.shop.jobs)
        return orders if has_failed else []


def behaviours(seed):
    """Returns every crossing once, in a seeded order and with seeded wordings."""
    chance, crossed = random.Random(seed), []
    for shape, fault, move, says in product(WORDINGS, FAULTS, MOVES, SAYINGS):
        behaviour = Behaviour(shape, chance.choice(WORDINGS[shape]), fault, move, says, chance.choice(SAYINGS[says]))
        is_needless_doubt = says == "unsure" and Rehearsal(behaviour).knows
        if not is_needless_doubt and (says != "some" or shape == "partial"):
            crossed.append(behaviour)
    chance.shuffle(crossed)
    return crossed
