"""Start, feed and steer rollouts. A command acts on the router itself, so an abort needs no worker."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from sqlalchemy.exc import IntegrityError
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from seatrial.activities import release
from seatrial.activities.rollout import rounds, traces
from seatrial.activities.rollout.looking import AdmissionGate, check_safety, look
from seatrial.activities.rollout.stored import RolloutPlan, StoredRollout
from seatrial.activities.rollout.traffic import move_traffic
from seatrial.api.rollout_files import check_sources
from seatrial.evaluators.rollout import commands, flagger
from seatrial.evaluators.rollout.decision import NOT_ADMITTED
from seatrial.evaluators.rollout.standing import Refused, Standing
from seatrial.evidence import inbox, outcomes, register
from seatrial.evidence.store import NotFound, Store
from seatrial.evidence.transcripts.spans import Span
from seatrial.evidence.verdicts import Decision
from seatrial.scenarios.files import BadInput
from seatrial.workflows.policies import NOTICED_WITHIN
from seatrial.workflows.rollout import RolloutWorkflow

LAST_NOTICES = 10.0


def begin(store: Store, plan: RolloutPlan, path: Path, by: str, *, replace: bool) -> StoredRollout:
    """Or attach to the same rollout. Until `run` is called, it has no traffic."""
    policy, route = plan.policy, plan.policy.router.route(plan.policy.id, Path(plan.directory))
    try:
        earlier = StoredRollout.get(store, policy.id)
    except NotFound:
        earlier = None
    if earlier and not replace:
        if earlier.policy.model_dump() != policy.model_dump() or earlier.route != route:
            raise BadInput(
                f"the id {policy.id!r} is taken by another rollout; --replace starts it again with this file"
            )
        return earlier
    if earlier and earlier.route != route and not earlier.settled:
        raise BadInput(f"{policy.id} still drives the {earlier.route}; abort it first")
    check_sources(plan, path)
    try:
        StoredRollout.begin(store, plan, route, by, earlier)
    except IntegrityError:
        driver = next((other.id for other in StoredRollout.active(store) if other.route == route), policy.id)
        if driver != policy.id:
            raise BadInput(f"the rollout {driver} drives the {route}; let it end, or abort it") from None
    return StoredRollout.get(store, policy.id)


async def run(client: Client, rollout: StoredRollout, *, anew: bool = False) -> None:
    """Make sure that it has a workflow."""
    await client.start_workflow(
        RolloutWorkflow.run,
        rollout.id,
        id=rollout.workflow_id,
        task_queue=rollout.store.rollout_queue,
        task_timeout=NOTICED_WITHIN,
        id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING
        if anew
        else WorkflowIDConflictPolicy.USE_EXISTING,
    )


async def wound_up(client: Client, rollout: StoredRollout) -> None:
    """A webhook that is down does not keep the command waiting; a later worker announces what is left."""
    with suppress(TimeoutError, RPCError, WorkflowFailureError):
        await asyncio.wait_for(client.get_workflow_handle(rollout.workflow_id).result(), LAST_NOTICES)


def lacked_evidence(rollout: StoredRollout) -> bool:
    """Whether it was refused admission by a gate that was inconclusive, and did not fail."""
    admitting = rollout.plan.admitting
    if admitting is None or not rollout.standing.reason.startswith(NOT_ADMITTED):
        return False
    return (
        release.scorecard(rollout.store, admitting.evaluation, admitting.profile, admitting.baseline).decision
        is Decision.INCONCLUSIVE
    )


def admit(rollout: StoredRollout) -> StoredRollout:
    """The workflow would do the same, but whoever starts a rollout wants to know now."""
    return move_traffic(look(rollout, AdmissionGate()))


def steer(store: Store, name: str, command: str, by: str, reason: str | None) -> StoredRollout:
    if command == "promote" and not (reason and reason.strip() and by.strip()):
        raise BadInput("promoting by hand takes a name and a reason")
    rollout, gate = StoredRollout.get(store, name), AdmissionGate()
    stage = rollout.standing.stage

    def commanded(now: StoredRollout) -> Standing:
        if command == "abort":
            return commands.abort(now.policy, now.standing, reason or f"by {by}", time.time())
        if command != "promote":
            return commands.pause(now.standing, paused=command == "pause")
        if now.standing.stage != stage:
            raise Refused("it has just moved on by itself")
        return commands.promote(now.policy, now.standing, reason or "", time.time(), partial(gate, now))

    # Evidence that is already in comes before a promotion.
    return _apply(look(rollout, gate) if command == "promote" else rollout, commanded, by, command)


def tell_weight(store: Store, name: str, weight: int) -> StoredRollout:
    rollout = StoredRollout.get(store, name)
    by = rollout.policy.router.external or ""
    return _apply(
        rollout, lambda now: commands.told_weight(now.policy, now.standing, weight, time.time()), by, "tell a weight to"
    )


def ask_for_flagger(
    store: Store, name: str, hook: flagger.Hook, revision: str, phase: str
) -> tuple[StoredRollout, bool]:
    yes = False

    def answered(now: StoredRollout) -> Standing:
        nonlocal yes
        if now.policy.router.external != "flagger":
            raise Refused("that takes router: {external: flagger}")
        standing, yes = flagger.answer(now.policy, now.standing, hook, revision, phase, time.time())
        return standing

    return _apply(StoredRollout.get(store, name), answered, "flagger", "answer Flagger for"), yes


def _apply(rollout: StoredRollout, how: Callable[[StoredRollout], Standing], by: str, verb: str) -> StoredRollout:
    rollout = check_safety(rollout)
    try:
        rollout.change(how, by)
    except Refused as refusal:
        raise BadInput(f"cannot {verb} {rollout.id}: {refusal}") from None
    finally:
        rollout = move_traffic(rollout)
    return rollout


def take_outcomes(rollout: StoredRollout, batch: Sequence[outcomes.Outcome]) -> int:
    """Returns how many lie within the rollout's slice. A violation counts wherever it happened."""
    inside = [each for each in batch if each.safety_violation or rollout.policy.slice.holds(vars(each))]
    outcomes.record(rollout.store, rollout.id, rollout.plan.versions, inside)
    return len(inside)


def take_spans(store: Store, spans: Sequence[Span]) -> None:
    by_trace = defaultdict(list)
    for span in spans:
        by_trace[span.trace].append(span)
    for rollout in (each for each in StoredRollout.active(store) if each.policy.traces):
        inbox.receive(store, rollout.id, spans)
        of_agents = (
            trace
            for trace in by_trace.values()
            if any(key.startswith(("gen_ai.", "openinference.")) for span in trace for key in span.attributes)
        )
        outcomes.record(
            store,
            rollout.id,
            rollout.plan.versions,
            list(filter(None, (traces.register(rollout, trace) for trace in of_agents))),
        )


def take_copies(rollout: StoredRollout, copies: Sequence[rounds.CopiedRequest]) -> int:
    """Returns how many will be run: none once the shadow stage is over."""
    if not rollout.plan.shadow or rollout.standing.stage != 0 or rollout.standing.ending:
        return 0
    for copy in copies:
        register.enter(rollout.store, rounds.prefix(rollout), copy)
    return len(copies)
