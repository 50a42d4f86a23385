"""Every request to a live model is paid for in advance, from the evaluation's budget."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from ...agent.dialects import CHAT, MESSAGES
from ...agent.dialects.base import Provider, ReferenceDialect
from ...agent.ports import Usage
from ...agent.providers import Providers
from ...evidence.events import EndCause, Reading
from ...evidence.secrets.redaction import Redactor
from ...evidence.store.database import DatabaseError
from ...evidence.store.evaluations import StoredEvaluation
from ...evidence.store.spend import OPEN_STATES, Amount, Budget, Caps
from ...evidence.verdicts import Mode
from ...gateway.refusal import Halt
from ..plan import Plan
from .prices import Tariff, no_list_price, tariff_in

PROVIDER_DIALECTS: dict[str, ReferenceDialect] = {"openai": CHAT, "anthropic": MESSAGES}
ALLOWANCE, LARGEST_ALLOWANCE = 4096, 262_144
"""The tokens set aside for the reply to a request that sets no limit, at first and at most."""
MARKED_EVERY, QUIET_POLLS = 0.5, 6


@dataclass
class Meter:
    """Reserves budget for the model requests that this worker makes for one evaluation."""

    plan: Plan
    budget: Budget
    providers: Providers
    tokens_per_byte: float = 0.5
    """About twice the usual rate, and raised by any request that costs more."""
    least_reply: int = 64
    allowance: int = ALLOWANCE
    """Raised by any reply that needs more."""
    in_flight: set[asyncio.Future[None]] = field(default_factory=set)
    shared: bool = False
    """Whether other workers may hold reservations too."""
    can_stop: bool = False
    """Whether trouble pauses the evaluation. Nobody would resume a rollout's probes, or a stage of a load test."""
    optional: bool = False
    """Whether its requests can be done without, so that one which does not fit the caps ends no evaluation."""
    errors_in_a_row: int = 0
    readings: dict[str, Reading] = field(default_factory=dict)
    """The latest answers of readers, by their questions, so that runs which say the same share one."""
    exams_begun: dict[str, float] = field(default_factory=dict)
    """When each reader last began its exam."""
    _tariffs: dict[tuple[Provider, str], Tariff | None] = field(default_factory=dict)
    _locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    _marking: asyncio.Task[None] | None = None

    def one_at_a_time(self, name: str) -> asyncio.Lock:
        """Returns a lock for a request that several runs may want, and that only one is to pay for."""
        return self._locks.setdefault(name, asyncio.Lock())

    @contextmanager
    def requesting(self) -> Iterator[None]:
        """Marks the time between a reservation and its settlement, for which others wait before they give up."""
        self.in_flight.add(settled := asyncio.Future[None]())
        if self.shared and (self._marking is None or self._marking.done()):
            self._marking = asyncio.create_task(self._keep_marking())
        try:
            yield
        finally:
            self.in_flight.discard(settled)
            settled.set_result(None)

    async def _keep_marking(self) -> None:
        while self.in_flight:
            with suppress(DatabaseError):
                self.budget.mark_reserving()
            await asyncio.sleep(MARKED_EVERY)

    def keep_real_runs_open(self, reason: str) -> None:
        """Stops an evaluation on real tools at once, before any of its runs is closed as an error.

        Closing a run cleans up its real state, and if it has written by then, it can never be made again.
        """
        if self.can_stop and self.plan.mode is Mode.SYSTEM:
            self.budget.stop(Redactor(self.budget.store.keys).text(reason))

    def price(self, provider: Provider, model: str) -> Tariff | None:
        if (provider, model) not in self._tariffs:
            store, evaluation = self.budget.store, self.budget.evaluation
            self._tariffs[provider, model] = tariff_in(store, evaluation, self.plan.prices, provider, model)
        return self._tariffs[provider, model]

    def can_afford_any_reply(self, provider: Provider, model: str, choices: int) -> bool:
        """Whether the caps would hold even if every request in flight brought the longest reply that a model writes."""
        caps, spent, price = self.budget.caps, self.budget.read(max_age=MARKED_EVERY), self.price(provider, model)
        requests = self.plan.concurrency + len(self.in_flight)
        most = Usage(output_tokens=LARGEST_ALLOWANCE * choices * requests)
        tokens_hold = caps.tokens is None or spent.tokens + most.tokens <= caps.tokens
        return tokens_hold and (caps.cost is None or bool(price and spent.cost + price.most_for(most) <= caps.cost))

    async def reserve(
        self, provider: Provider, model: str, size: int, wanted: int, least: int, choices: int
    ) -> tuple[Amount, int]:
        """Reserves budget for a request. Returns the amount, and the longest reply in tokens that it covers."""
        caps, price = self.budget.caps, self.price(provider, model)
        if caps.cost is not None and price is None:
            lack = no_list_price(self.plan.prices)
            raise Halt(EndCause.HARNESS, f"a cost cap needs the price of {model!r} in seatrial.yaml, as it has {lack}")
        allowance, least, marked, quiet = wanted, max(least, self.least_reply), 0.0, 0
        while True:
            usage = Usage(input_tokens=math.ceil(size * self.tokens_per_byte), output_tokens=allowance * choices)
            if self.budget.reserve(amount := Amount(1, usage.tokens, price.most_for(usage) if price else 0)):
                return amount, allowance
            if self.in_flight:
                await asyncio.wait(self.in_flight, return_when=asyncio.FIRST_COMPLETED)
                continue
            spent = self.budget.read()
            if spent.state not in OPEN_STATES:
                raise Halt(EndCause.CAP, spent.reason or "the evaluation has ended")
            if self.shared and spent.model_calls != caps.model_calls:
                # Another worker's request may give back most of what it reserved.
                quiet = 0 if spent.reserving != marked else quiet + 1
                marked = spent.reserving
                if quiet < QUIET_POLLS:
                    await asyncio.sleep(MARKED_EVERY)
                    continue
            cannot_shrink = allowance <= least or spent.model_calls == caps.model_calls
            if cannot_shrink and (cap := _cap_passed(spent, amount, caps)):
                reason = f"the cap on {cap} has no room for it" if self.optional else self.budget.exhaust(cap)
                raise Halt(EndCause.CAP, reason)
            allowance = min(max(allowance // 2, least), wanted)


def _cap_passed(spent: StoredEvaluation, amount: Amount, caps: Caps) -> str | None:
    """Returns the first cap that has no room for this amount."""
    for name, more in amount._asdict().items():
        if getattr(spent, name) + more > (getattr(caps, name) or math.inf):
            return name
    return None
