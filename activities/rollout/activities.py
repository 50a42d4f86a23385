"""The activities of a rollout."""

import asyncio
import html
import logging
import time

from temporalio import activity

from seatrial.activities.evaluation import Evaluating, EvaluationActivities
from seatrial.activities.failures import observe_rollout
from seatrial.activities.heartbeat import heartbeating
from seatrial.activities.plan import AUDIT, plan_of
from seatrial.activities.rollout import rounds, traffic
from seatrial.activities.rollout.looking import AdmissionGate, check_safety, look
from seatrial.activities.rollout.stored import StoredRollout
from seatrial.activities.rollout.traces import judge_traces
from seatrial.evidence import inbox
from seatrial.evidence.spend import OPEN
from seatrial.evidence.store import Phase, Store
from seatrial.gateway.refusal import Halt

POLL = 0.2
READ_BACK_EVERY = 30.0
ROUTER_RETRY, WEBHOOK_RETRY = 1.0, 5.0


class RolloutActivities:
    def __init__(self, store: Store, evaluations: EvaluationActivities) -> None:
        self._store, self._evaluations = store, evaluations

    @activity.defn
    async def await_new_weight(self, name: str) -> None:
        """Returns when the router is to be told something, or is due to be read back. It watches for violations."""
        began = time.monotonic()
        StoredRollout.get(self._store, name).watching()
        with heartbeating():
            while (waited := time.monotonic() - began) < READ_BACK_EVERY:
                rollout = check_safety(StoredRollout.get(self._store, name))
                patience = ROUTER_RETRY if rollout.standing.router_error else 0
                if rollout.settled or (traffic.out_of_step(rollout) and waited >= patience):
                    return
                await asyncio.sleep(POLL)

    @activity.defn
    async def move_traffic(self, name: str) -> bool:
        """Whether the rollout is over."""
        with heartbeating():
            return (await asyncio.to_thread(traffic.move_traffic, StoredRollout.get(self._store, name))).settled

    @activity.defn
    async def weigh_evidence(self, name: str, started: list[str]) -> list[Evaluating]:
        """Looks and decides, again and again. It returns when there are evaluations to start."""
        gate, announce_at = AdmissionGate(), 0.0
        ours = f"{rounds.prefix(StoredRollout.get(self._store, name))}."
        under_way = {*self._store.unfinished(f"{ours}probe-"), *self._store.unfinished(f"{ours}shadow-")}
        with heartbeating():
            while True:
                began = time.monotonic()
                under_way = await asyncio.to_thread(
                    rounds.note_violations, StoredRollout.get(self._store, name), under_way
                )
                await judge_traces(StoredRollout.get(self._store, name))
                wanted = await asyncio.to_thread(rounds.due, StoredRollout.get(self._store, name))
                if {stored.id for stored in wanted} - set(started):
                    return [Evaluating.of(self._store, stored) for stored in wanted]
                rollout = await asyncio.to_thread(look, StoredRollout.get(self._store, name), gate)
                # A large stage takes long to weigh, and must leave the database time for intake.
                rest = min(max(POLL, 2 * (time.monotonic() - began)), READ_BACK_EVERY)
                if began >= announce_at and not await asyncio.to_thread(_announce, rollout):
                    announce_at = time.monotonic() + WEBHOOK_RETRY
                await asyncio.sleep(rest)

    @activity.defn
    async def wind_up(self, name: str) -> None:
        """Raises while the last decisions cannot be announced, so that Temporal tries again."""
        store, rollout = self._store, StoredRollout.get(self._store, name)
        if not rollout.settled:
            return
        with heartbeating():
            observe_rollout(rollout)
            inbox.discard(store, name)
            for stored in store.unfinished(f"{rounds.prefix(rollout)}."):
                if plan_of(store, stored).agent.form != AUDIT:
                    store.move(stored, Phase.CANCELLED, start=OPEN, reason="its rollout has ended")
                await self._evaluations.finish(stored)
            if not await asyncio.to_thread(_announce, rollout):
                raise OSError("the notification webhook is failing")


def _announce(rollout: StoredRollout) -> bool:
    """In order, and at least once. The id lets the receiver drop a repeat."""
    if (hook := rollout.policy.notify) is None:
        return True
    from seatrial.activities.rollout.http_routers import send

    for revision, entry in rollout.unannounced().items():
        text = f"{rollout.id}: {entry.what} at {entry.weight}%: {entry.reason}"
        try:
            send(
                hook,
                "POST",
                {
                    "id": f"{rollout.id}/{revision}",
                    "rollout": rollout.id,
                    "text": html.escape(text, quote=False),
                    **entry.model_dump(mode="json"),
                },
            )
        except (OSError, Halt) as error:
            logging.getLogger("seatrial").warning("%s: cannot notify: %s", rollout.id, error)
            return False
        rollout.announced(revision)
    return True
