"""An evaluation's caps, held across workers and restarts: spend is reserved first, and settled after."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import case, update

from seatrial.agent.ports import Frozen
from seatrial.evidence.store import Phase, Store
from seatrial.evidence.tables import evaluations

E = evaluations.c
OPEN = (Phase.RUNNING, Phase.PAUSED)
LONGEST_TICK = 3.0
"""A longer silence was downtime, and is not counted."""


class Caps(Frozen):
    runs: int | None = None
    model_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    duration: float | None = None
    requests_per_minute: float | None = None


class Amount(NamedTuple):
    model_calls: int = 0
    tokens: int = 0
    cost: float = 0.0


@dataclass(frozen=True)
class Budget:
    store: Store
    evaluation: str
    caps: Caps

    def reserve(self, amount: Amount) -> bool:
        """Count an amount as spent, if all of it fits."""
        fits = [
            E[name] + more <= cap
            for name, more in amount._asdict().items()
            if (cap := getattr(self.caps, name)) is not None
        ]
        return self._update(*fits, E.state.in_(OPEN), **_added(amount)) is not None

    def settle(self, reserved: Amount, spent: Amount) -> None:
        self._update(**_added(Amount(0, spent.tokens - reserved.tokens, spent.cost - reserved.cost)))

    def exhaust(self, cap: str) -> str:
        reason = f"the cap of {getattr(self.caps, cap):,.10g} on {cap.replace('_', ' ')} was reached"
        self.store.move(self.evaluation, Phase.CAPPED, start=OPEN, reason=reason)
        return reason

    def tick(self) -> None:
        """Count the time since any worker last did, which leaves out pauses and downtime."""
        now = time.time()
        passed = case((E.ticked.between(now - LONGEST_TICK, now), now - E.ticked), else_=0.0)
        row = self._update(E.state == Phase.RUNNING, seconds=E.seconds + passed, ticked=now)
        if row and self.caps.duration is not None and row.seconds >= self.caps.duration:
            self.exhaust("duration")

    def take_turn(self) -> float:
        """Book the next free moment for a request, and return the seconds until then."""
        now, gap = time.time(), 60 / self.caps.requests_per_minute if self.caps.requests_per_minute else 0
        row = self._update(not_before=case((E.not_before > now, E.not_before), else_=now) + gap)
        return max(float(row.not_before) - gap - now, 0)

    def back_off(self, seconds: float) -> None:
        """One run was told to retry later, so all of them wait."""
        until = time.time() + seconds
        self._update(E.not_before < until, not_before=until)

    def _update(self, *conditions: Any, **values: Any) -> Any:
        change = update(evaluations).where(E.id == self.evaluation, *conditions).values(**values)
        with self.store.engine.begin() as db:
            return db.execute(change.returning(E.seconds, E.not_before)).first()


def _added(amount: Amount) -> dict[str, Any]:
    return {name: E[name] + more for name, more in amount._asdict().items()}
