"""What evaluations use up. Caps hold across workers and restarts, since spend is reserved first and settled after."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Double, Executable, Update, bindparam, case, func, select, update

from ...common.formatting import format_number
from ...common.models import Frozen
from .evaluations import EvaluationState, Store, StoredEvaluation
from .tables import evaluations, runs

E = evaluations.c
OPEN_STATES = (EvaluationState.RUNNING, EvaluationState.PAUSED)
SHORTEST_TICK = 0.1
LONGEST_TICK = 3.0
"""A longer silence was downtime, and is not counted."""


class Caps(Frozen):
    """The most that an evaluation may use. None means that there is no cap."""

    runs: int | None = None
    model_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    duration: float | None = None
    requests_per_minute: float | None = None


def reached_cap(stored: StoredEvaluation) -> str | None:
    """Returns the name of the cap that ended an evaluation, if one did."""
    reason = stored.reason or "" if stored.state == EvaluationState.CAPPED else ""
    return next((cap for cap in Caps.model_fields if reason.endswith(_was_reached(cap))), None)


def _was_reached(cap: str) -> str:
    return f"on {cap.replace('_', ' ')} was reached"


class Amount(NamedTuple):
    """An amount of model calls, tokens and cost that is reserved or spent."""

    model_calls: int = 0
    tokens: int = 0
    cost: float = 0.0


def reserved_by(stored: StoredEvaluation) -> Amount:
    """Returns what is set aside for requests that have had no whole answer."""
    if not stored.reserved_calls:
        return Amount()
    return Amount(stored.reserved_calls, stored.reserved_tokens, _rounded(stored.reserved_cost))


def spent_by(stored: StoredEvaluation) -> Amount:
    """Returns all the requests that were made, and what the answered ones used."""
    return Amount(
        stored.model_calls, stored.tokens - stored.reserved_tokens, _rounded(stored.cost - stored.reserved_cost)
    )


def _rounded(cost: float) -> float:
    """Drops what adding and taking away leaves over in floating point."""
    return max(0.0, round(cost, 12))


NOW, GAP, UNTIL = (bindparam(name, type_=Double) for name in ("now", "gap", "until"))
TOTALS = {name: E[name] + bindparam(f"more_{name}") for name in Amount._fields}
RESERVED_COLUMNS = ("reserved_calls", "reserved_tokens", "reserved_cost")
RESERVED = {name: E[name] + bindparam(f"more_{name}") for name in RESERVED_COLUMNS}
FITS = [total <= func.coalesce(bindparam(f"cap_{name}", type_=Double), total) for name, total in TOTALS.items()]
PASSED = case((E.ticked.between(NOW - LONGEST_TICK, NOW), NOW - E.ticked), else_=0.0)

CHANGE = update(evaluations).where(E.id == bindparam("e")).returning(E.seconds, E.not_before)
ADD = CHANGE.values(TOTALS | RESERVED)
RESERVE = ADD.where(E.state.in_(OPEN_STATES), *FITS)
TICK = CHANGE.where(E.state == EvaluationState.RUNNING).values(seconds=E.seconds + PASSED, ticked=NOW)
TAKE_TURN = CHANGE.values(not_before=case((E.not_before > NOW, E.not_before), else_=NOW) + GAP)
MARK_RESERVING = CHANGE.values(reserving=NOW)
BACK_OFF = CHANGE.where(E.not_before < UNTIL).values(not_before=UNTIL)


@dataclass
class Budget:
    """An evaluation's spend against its caps, which all workers share through the database."""

    store: Store
    evaluation: str
    caps: Caps
    _ticked: float = 0.0
    _read: tuple[float, StoredEvaluation] | None = None

    def read(self, *, max_age: float = 0.0) -> StoredEvaluation:
        """Returns the evaluation's row. Many runs that poll it can share one reading, by `max_age`."""
        if self._read is None or time.monotonic() - self._read[0] >= max_age:
            self._read = time.monotonic(), self.store.evaluation(self.evaluation)
        return self._read[1]

    def mark_reserving(self) -> None:
        """Tells the other workers that part of what is counted against the caps may yet be given back."""
        self._update(MARK_RESERVING, now=time.time())

    def reserve(self, amount: Amount) -> bool:
        """Counts an amount against the caps until it is settled, if all of it fits."""
        caps = {f"cap_{name}": getattr(self.caps, name) for name in Amount._fields}
        return self._update(RESERVE, **_more(amount, reserved=amount), **caps) is not None

    def settle(self, reserved: Amount, spent: Amount) -> None:
        difference = Amount(0, spent.tokens - reserved.tokens, spent.cost - reserved.cost)
        released = Amount(-reserved.model_calls, -reserved.tokens, -reserved.cost)
        self._update(ADD, **_more(difference, reserved=released))

    def has_room_for(self, made: int, in_all: int) -> bool:
        """Whether so many runs would stay within every cap, if each costs what those that are made did."""
        stored, caps = self.read(), self.caps
        used = [
            (made, caps.runs),
            (stored.model_calls, caps.model_calls),
            (stored.tokens, caps.tokens),
            (stored.cost, caps.cost),
            (stored.seconds, caps.duration),
        ]
        return all(cap is None or spent * in_all <= cap * made for spent, cap in used)

    def exhaust(self, cap: str) -> str:
        reason = f"the cap of {format_number(getattr(self.caps, cap), 10, commas=True)} {_was_reached(cap)}"
        self.store.move(self.evaluation, EvaluationState.CAPPED, start=OPEN_STATES, reason=reason)
        return reason

    def stop(self, reason: str) -> None:
        """Pauses the evaluation for a trouble that would otherwise turn all its runs into errors."""
        # The reason may quote a program's output, and PostgreSQL cannot store a NUL.
        reason = reason.replace("\0", "\ufffd")
        self.store.move(self.evaluation, EvaluationState.PAUSED, start=[EvaluationState.RUNNING], reason=reason)

    def tick(self) -> None:
        """Count the time since any worker last did, which leaves out pauses and downtime."""
        if time.monotonic() - self._ticked < SHORTEST_TICK:
            return
        self._ticked = time.monotonic()
        row = self._update(TICK, now=time.time())
        if row and self.caps.duration is not None and row.seconds >= self.caps.duration:
            self.exhaust("duration")

    def take_turn(self) -> float:
        """Book the next free moment for a request, and return the seconds until then."""
        now = time.time()
        if not self.caps.requests_per_minute:
            return max(self.read().not_before - now, 0)
        gap = 60 / self.caps.requests_per_minute
        row = self._update(TAKE_TURN, now=now, gap=gap)
        return max(float(row.not_before) - gap - now, 0)

    def back_off(self, seconds: float) -> None:
        """Makes all of the evaluation's runs wait, because one of them was told to retry later."""
        self._update(BACK_OFF, until=time.time() + seconds)

    def _update(self, change: Update, **values: float | None) -> Any:
        with self.store.engine.begin() as db:
            return db.execute(change, {"e": self.evaluation, **values}).first()


def _more(total: Amount, *, reserved: Amount) -> dict[str, float]:
    changes = total._asdict() | dict(zip(RESERVED_COLUMNS, reserved, strict=True))
    return {f"more_{name}": more for name, more in changes.items()}


class Totals(NamedTuple):
    """How much the store holds, and how much its evaluations have spent."""

    runs: dict[tuple[str, str | None], int]
    """By the digest of their plan, and by verdict."""
    evaluations: dict[str, int]
    """By state."""
    spent: Amount
    reserved: Amount


def totals(store: Store) -> Totals:
    verdicts = select(E.plan, runs.c.verdict, func.count()).join(evaluations, E.id == runs.c.evaluation)
    spent = _sums(E.model_calls, E.tokens - E.reserved_tokens, E.cost - E.reserved_cost)
    reserved = _sums(E.reserved_calls, E.reserved_tokens, E.reserved_cost)
    with store.engine.connect() as db:
        return Totals(
            {(plan, verdict): count for plan, verdict, count in db.execute(verdicts.group_by(E.plan, runs.c.verdict))},
            dict(db.execute(select(E.state, func.count()).group_by(E.state)).all()),
            Amount(*db.execute(spent).one()),
            Amount(*db.execute(reserved).one()),
        )


def _sums(*columns: ColumnElement[Any]) -> Executable:
    return select(*(func.coalesce(func.sum(column), 0) for column in columns))
