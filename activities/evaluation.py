"""The activities of an evaluation. Temporal calls them, and so does `--in-process`."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from pathlib import Path

from temporalio import activity

from seatrial.activities.connections import Connections
from seatrial.activities.failures import observe
from seatrial.activities.heartbeat import heartbeating
from seatrial.activities.metering import Meter
from seatrial.activities.plan import AgentVersion, Template, plan_of
from seatrial.activities.run import Run
from seatrial.activities.sharing import Visit
from seatrial.activities.sweep import extend_sweep
from seatrial.activities.watch import Waiting
from seatrial.evidence import integrity
from seatrial.evidence.events import Cause
from seatrial.evidence.runlog import Fenced, RunLog
from seatrial.evidence.spend import OPEN, Budget
from seatrial.evidence.store import Phase, RunId, Store, StoredEvaluation

BATCH = 500
"""Runs at a time, which keeps a history to a few thousand events."""


class Progress(StrEnum):
    JUDGED = "judged"
    WAITING = "waiting"
    """For a resume or an approval."""
    OVER = "over"
    """The evaluation starts no more runs."""


@dataclass(frozen=True)
class RunRef:
    evaluation: str
    number: int


@dataclass(frozen=True)
class Evaluating:
    evaluation: str
    workflow_id: str
    width: int
    """How many runs are open at once."""
    after: int = 0

    @classmethod
    def of(cls, store: Store, stored: StoredEvaluation) -> "Evaluating":
        """A worker of its own enforces the limit, so spare runs can wait at its door and keep every slot busy."""
        slots, shared = plan_of(store, stored.id).concurrency, stored.queue.startswith(store.shared_queue)
        return cls(stored.id, stored.workflow_id, slots if shared else slots + slots // 2)


class EvaluationActivities:
    def __init__(self, store: Store, connections: Connections) -> None:
        self._store, self._connections = store, connections
        self.meter = lru_cache(maxsize=64)(self._new_meter)

    @activity.defn
    async def next_batch(self, after: RunRef) -> list[int]:
        """The runs to make next. When none is left, a sweep derives more from those that were made."""
        store, meter = self._store, self.meter(after.evaluation)
        if store.evaluation(after.evaluation).state not in OPEN:
            return []
        if meter.plan.sweep and not store.unjudged(after.evaluation, after=after.number, limit=1):
            with heartbeating():
                await asyncio.to_thread(extend_sweep, store, after.evaluation, meter.plan)
        pending = store.unjudged(after.evaluation, after=after.number, limit=BATCH)
        allowed = [number for number in pending if number <= (meter.plan.caps.runs or number)]
        if pending and not allowed:
            meter.budget.exhaust("runs")
        return allowed

    @activity.defn
    async def make_run(self, ref: RunRef) -> Progress:
        meter = self.meter(ref.evaluation)
        if meter.plan.caps.duration is not None:
            meter.budget.tick()
        if (state := self._store.evaluation(ref.evaluation).state) != Phase.RUNNING:
            return Progress.WAITING if state == Phase.PAUSED else Progress.OVER
        if run := self.claim(RunId(ref.evaluation, ref.number)):
            with heartbeating():
                try:
                    await run.play()
                    await run.close()
                except (Waiting, Fenced):
                    # Whoever fenced it has cancelled it or taken it over, which the next try will find.
                    return Progress.WAITING
        return Progress.JUDGED

    @activity.defn
    async def give_up(self, ref: RunRef, trouble: str) -> None:
        """The harness could not make this run, however often it tried."""
        with heartbeating():
            await self._close(ref, Cause.HARNESS, trouble)

    @activity.defn
    async def finish(self, evaluation: str) -> None:
        """Close the runs that were never made, so that they stay in the denominator, and seal the evidence."""
        stored = self._store.evaluation(evaluation)
        causes = {Phase.CAPPED: Cause.CAP, Phase.CANCELLED: Cause.CANCELLED}
        cause = causes.get(Phase(stored.state), Cause.HARNESS)
        with heartbeating():
            await self.close_unjudged(evaluation, cause, stored.reason or "its workflow was lost")
            await asyncio.to_thread(observe, self._store, self.meter(evaluation).plan, self._store.failed(evaluation))
            await asyncio.to_thread(integrity.finish, self._store, evaluation)

    @activity.defn
    async def create(self, name: str, document: str) -> Evaluating:
        """From a schedule's template. The agent's files may have changed since, so its version is taken anew."""
        template = self._store.get(Template, document)
        agent = AgentVersion.of(template.plan.agent.name, template.plan.agent.declared, Path(template.plan.directory))
        return Evaluating.of(self._store, template.create(self._store, name, self._store.shared_queue, agent=agent))

    async def close_unjudged(self, evaluation: str, cause: Cause, detail: str) -> None:
        while numbers := self._store.unjudged(evaluation):
            for number in numbers:
                await self._close(RunRef(evaluation, number), cause, detail)
                await asyncio.sleep(0)

    async def _close(self, ref: RunRef, cause: Cause, detail: str) -> None:
        # Being fenced here means that another command is closing the same run.
        with suppress(Fenced):
            if run := self.claim(RunId(ref.evaluation, ref.number)):
                run.end(cause, detail)
                await run.close()

    def claim(self, run: RunId, visit: Visit | None = None) -> Run | None:
        log = RunLog.claim(self._store, run)
        return Run(log, self.meter(run.evaluation), self._connections, visit) if log else None

    def _new_meter(self, evaluation: str) -> Meter:
        plan = plan_of(self._store, evaluation)
        return Meter(plan, Budget(self._store, evaluation, plan.caps), self._connections.providers)
