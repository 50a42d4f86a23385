"""Starts and steers rollouts."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from temporalio.client import Client, WorkflowFailureError
from temporalio.service import RPCError

from ...activities import release
from ...activities.rollout import commands
from ...activities.rollout.messages import Command, SteeringRequest
from ...activities.rollout.outage import read_or_recall_one
from ...activities.rollout.stages import NO_ROUTER
from ...activities.rollout.start.begin import begin
from ...activities.rollout.stored import StoredRollout
from ...activities.route import watching
from ...activities.route.stored import StoredRoute
from ...activities.threads import in_thread
from ...common.errors import BadInput, NotFound
from ...common.formatting import plural
from ...evaluators.rollout.decision import NOT_ADMITTED
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import bans, outcomes
from ...evidence.verdicts import Decision
from . import left_behind

__all__ = ["Command", "SteeringRequest", "begin", "lift", "settle", "steer"]

ADMISSION, LAST_NOTICES = 60.0, 10.0


async def wait_until_finalized(client: Client, rollout: StoredRollout) -> None:
    """Waits briefly for the workflow to end. If the webhook is down, a later worker announces what is left."""
    with suppress(TimeoutError, RPCError, WorkflowFailureError):
        await asyncio.wait_for(client.get_workflow_handle(rollout.workflow_id).result(), LAST_NOTICES)


def _lacked_evidence(rollout: StoredRollout) -> bool:
    """Whether it was refused admission by a gate that was inconclusive, and did not fail."""
    admitting = rollout.plan.admitting
    if admitting is None or not rollout.state.reason.startswith(NOT_ADMITTED):
        return False
    return (
        release.scorecard(rollout.store, admitting.evaluation, admitting.profile, admitting.baseline).decision
        is Decision.INCONCLUSIVE
    )


def decision_on(rollout: StoredRollout) -> Decision:
    """Returns what `rollout start` exits with. A rollout that is under way has started well."""
    if rollout.state.reason.startswith(f"{NOT_ADMITTED}: {NO_ROUTER}"):
        raise BadInput(f"{rollout.id} was {rollout.state.reason}; mend that, and start it again with --replace")
    verdict = rollout.state.verdict(rollout.policy) if rollout.state.ending else "pass"
    return Decision.INCONCLUSIVE if verdict == "pending" or _lacked_evidence(rollout) else Decision(verdict)


async def wait_until_admitted(rollout: StoredRollout) -> None:
    """Waits briefly for a worker to admit or refuse the candidate, and to give it its first traffic."""
    with suppress(TimeoutError):
        async with asyncio.timeout(ADMISSION):
            while not ((s := (await in_thread(rollout.fresh)).state).since or s.cleared or s.paused or s.ending):
                await asyncio.sleep(0.05)


def steer(
    store: Store,
    name: str,
    command: Command,
    by: str,
    reason: str | None,
    from_weight: int | None = None,
    seen: str | None = None,
) -> StoredRollout:
    request = SteeringRequest(by=by, reason=reason, from_weight=from_weight, seen=seen)
    return commands.steer(read_or_recall_one(store, name), command, request)


def settle(store: Store, name: str, which: Sequence[str], by: str) -> int:
    """Records that the effects of these outcomes, or of all, have been dealt with. Returns how many there were."""
    rollout = StoredRollout.get(store, name)
    if not which and left_behind.is_live_after_a_violation(rollout):
        # Its other effects are a live version's ordinary work, which an undo would still have to list.
        which = list(dict.fromkeys(each.outcome for each in left_behind.unsettled(rollout, owner="")))
        if not which:
            return 0
    count = outcomes.settle(store, name, which, by)
    if count:
        rollout.note("settled", f"the effects of {plural(count, 'outcome')}", by)
    return count


def lift(store: Store, version: str, by: str, reason: str | None) -> None:
    """Lets a banned version have traffic and pass gates again, and ends its routes' alerts about it."""
    if not (by.strip() and reason and reason.strip()):
        raise BadInput("lifting a ban takes a name and a reason")
    if not bans.lift(store, version, by, reason.strip()):
        banned = ", ".join(dict.fromkeys(ban.version for ban in bans.in_force(store))) or "none"
        raise NotFound(f"{version!r} is not banned; the banned versions are: {banned}")
    for route in StoredRoute.all(store):
        if route.live == version:
            watching.check(route)
