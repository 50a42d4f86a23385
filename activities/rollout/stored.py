"""A rollout in the store. Its standing changes only here, together with the log entry that says why."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, insert, select, update

from seatrial.activities.plan import AgentVersion, Template
from seatrial.agent.ports import Frozen
from seatrial.evaluators.rollout.evidence import StageEvidence
from seatrial.evaluators.rollout.standing import Standing
from seatrial.evidence.redaction import Redactor
from seatrial.evidence.store import NotFound, Store
from seatrial.evidence.tables import decisions, rollouts
from seatrial.scenarios.profile import Profile
from seatrial.scenarios.rollout import Rollout
from seatrial.scenarios.rules import Rules

R, D = rollouts.c, decisions.c
SEATRIAL = "seatrial"
LOOK = "look"
"""An entry that only records the evidence, for the chart."""


class Admitting(Frozen):
    evaluation: str
    profile: Profile
    baseline: str | None
    agent: str
    """The digest of the version that was evaluated."""


class RolloutPlan(Frozen):
    """The file with all that it refers to, as it was at the start."""

    policy: Rollout
    directory: str
    admitting: Admitting | None = None
    rules: Rules = Rules()
    probes: dict[str, Template] = {}
    shadow: dict[str, Template] = {}

    @property
    def versions(self) -> dict[str, str]:
        return {"control": self.policy.control, "candidate": self.policy.candidate}


class Entry(Frozen):
    at: float
    what: str
    by: str
    reason: str
    weight: int
    evidence: StageEvidence


@dataclass(frozen=True)
class StoredRollout:
    store: Store
    id: str
    plan: RolloutPlan
    route: str
    revision: int
    standing: Standing
    watched: float
    """When a worker last said that it was watching."""

    @classmethod
    def get(cls, store: Store, name: str) -> "StoredRollout":
        for found in cls.all(store, R.id == name):
            return found
        raise NotFound(f"there is no rollout {name!r}; `seatrial rollout status` lists them")

    @classmethod
    def all(cls, store: Store, *where: ColumnElement[bool]) -> list["StoredRollout"]:
        """The newest first."""
        with store.engine.connect() as db:
            rows = db.execute(select(rollouts).where(*where).order_by(R.created.desc())).all()
        return [
            cls(
                store,
                r.id,
                store.get(RolloutPlan, r.plan),
                r.route,
                r.revision,
                _adapter().validate_json(r.standing),
                r.watched,
            )
            for r in rows
        ]

    @classmethod
    def active(cls, store: Store) -> list["StoredRollout"]:
        return cls.all(store, R.driving.is_not(None))

    @classmethod
    def begin(cls, store: Store, plan: RolloutPlan, route: str, by: str, replacing: "StoredRollout | None") -> None:
        """Raises `IntegrityError` where another rollout drives the route."""
        name, now, revision = plan.policy.id, time.time(), replacing.revision + 1_000 if replacing else 0
        standing = Standing(began=now, routed=replacing.standing.routed if replacing else None)
        row = {
            "plan": store.put(plan),
            "route": route,
            "driving": route,
            "created": now,
            "watched": now,
            "revision": revision,
        }
        row["standing"] = _adapter().dump_json(standing).decode()
        reason = f"{plan.policy.candidate} against {plan.policy.control}"
        entry = Entry(
            at=now,
            what="replaced" if replacing else "started",
            by=by,
            reason=reason,
            weight=0,
            evidence=StageEvidence(),
        )
        with store.engine.begin() as db:
            db.execute(
                update(rollouts).where(R.id == name).values(row)
                if replacing
                else insert(rollouts).values(id=name, **row)
            )
            db.execute(
                insert(decisions).values(
                    rollout=name, revision=revision, entry=entry.model_dump_json(), announced=False
                )
            )

    @property
    def policy(self) -> Rollout:
        return self.plan.policy

    @property
    def settled(self) -> bool:
        """Whether it has ended, and the router has followed."""
        return _settled(self.policy, self.standing)

    @property
    def workflow_id(self) -> str:
        return f"seatrial/rollout/{self.id}/{self.store.keys.sign('id')[:8]}"

    def is_of(self, agent: AgentVersion) -> bool:
        admitted = self.plan.admitting is not None and self.plan.admitting.agent == agent.digest
        return admitted and agent.name == self.policy.candidate

    def watching(self) -> None:
        with self.store.engine.begin() as db:
            db.execute(update(rollouts).where(R.id == self.id).values(watched=time.time()))

    def fresh(self) -> "StoredRollout":
        return self.get(self.store, self.id)

    def change(
        self, how: Callable[["StoredRollout"], Standing], by: str = SEATRIAL, note: tuple[str, str] | None = None
    ) -> "StoredRollout":
        """Apply a change to the latest standing, again if another came first."""
        current = self
        while (new := how(current)) != current.standing or note:
            what, reason = note or _noteworthy(current.policy, current.standing, new) or (None, "")
            if current._commit(new, what, reason, by):
                return replace(current, revision=current.revision + 1, standing=new)
            current = self.fresh()
        return current

    def log(self, *where: ColumnElement[bool], after: int = -1) -> dict[int, Entry]:
        with self.store.engine.connect() as db:
            rows = db.execute(
                select(decisions).where(D.rollout == self.id, D.revision > after, *where).order_by(D.revision)
            )
            return {row.revision: Entry.model_validate_json(row.entry) for row in rows}

    def unannounced(self) -> dict[int, Entry]:
        return self.log(D.announced.is_(False))

    def announced(self, revision: int) -> None:
        with self.store.engine.begin() as db:
            db.execute(update(decisions).where(D.rollout == self.id, D.revision == revision).values(announced=True))

    def _commit(self, new: Standing, what: str | None, reason: str, by: str) -> bool:
        redactor, revision = Redactor(self.store.keys), self.revision + 1
        row = {"revision": revision, "standing": redactor.json(_adapter().dump_json(new).decode())}
        row |= {"driving": None} if _settled(self.policy, new) else {}
        with self.store.engine.begin() as db:
            if not db.execute(
                update(rollouts).where(R.id == self.id, R.revision == self.revision).values(row)
            ).rowcount:
                return False
            if what:
                evidence = new.evidence if new.stage == self.standing.stage else new.led_here
                entry = Entry(
                    at=time.time(), what=what, by=by, reason=reason, weight=new.weight(self.policy), evidence=evidence
                )
                text, quiet = redactor.json(entry.model_dump_json()), what == LOOK or not self.policy.notify
                db.execute(insert(decisions).values(rollout=self.id, revision=revision, entry=text, announced=quiet))
        return True


def _settled(policy: Rollout, standing: Standing) -> bool:
    return (
        standing.ending is not None and standing.routed in (None, standing.weight(policy)) and not standing.router_error
    )


def _noteworthy(policy: Rollout, old: Standing, new: Standing) -> tuple[str, str] | None:
    if new.ending != old.ending or new.stage != old.stage:
        return new.ending or "advanced", new.reason
    if new.paused != old.paused:
        return "paused" if new.paused else "resumed", ""
    if bool(new.router_error) != bool(old.router_error):
        return (
            ("alert", f"the router is failing: {new.router_error}")
            if new.router_error
            else ("recovered", "the router answers again")
        )
    if new.alert and new.alert != old.alert:
        return "alert", new.alert
    if new.cleared and not old.cleared:
        return "cleared", new.reason
    # The chart gets a point each time that the evidence has grown by about a tenth.
    grown = [int(10 * math.log1p(standing.evidence.candidate.of)) for standing in (old, new)]
    return (LOOK, "") if grown[0] != grown[1] else None


@cache
def _adapter() -> TypeAdapter[Standing]:
    return TypeAdapter(Standing)
