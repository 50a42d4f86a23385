"""Make the router say what the standing says."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from seatrial.activities.rollout.file_routers import FlagdFile, TraefikFile
from seatrial.activities.rollout.routers import Route
from seatrial.activities.rollout.stored import RolloutPlan, StoredRollout
from seatrial.agent.ports import digest
from seatrial.evaluators.rollout.standing import BEFORE_THE_FIRST, Standing
from seatrial.evidence.transcripts.transcript import MALFORMED
from seatrial.gateway.refusal import Halt
from seatrial.scenarios.files import BadInput

ROUTER_ERRORS = (OSError, BadInput, Halt, *MALFORMED)


def route_of(plan: RolloutPlan) -> Route | None:
    """None where the stored weight is the only one: OFREP answers from it, and another controller sets its own."""
    router, basics = plan.policy.router, (plan.policy, Path(plan.directory))
    if router.flagd:
        return FlagdFile(*basics, router.flagd)
    if router.traefik:
        return TraefikFile(*basics, router.traefik)
    from seatrial.activities.rollout.http_routers import GatewayRoute, WebhookRoute

    if router.kubernetes:
        return GatewayRoute(*basics, router.kubernetes)
    return WebhookRoute(*basics, router.webhook) if router.webhook else None


def out_of_step(rollout: StoredRollout) -> bool:
    standing = rollout.standing
    if standing.stage == BEFORE_THE_FIRST:
        return bool(standing.routed or standing.router_error)
    return (
        standing.routed != standing.weight(rollout.policy)
        or not (standing.since or standing.ending)
        or bool(standing.router_error)
    )


def move_traffic(rollout: StoredRollout) -> StoredRollout:
    """One try. It also mends a route that somebody else has changed."""
    # Two flags can share a file, and a command can act while a worker does.
    with FileLock(rollout.store.home / f"route-{digest(rollout.route.rpartition(' in ')[2])[:12]}.lock"):
        rollout = rollout.fresh()
        while not rollout.settled and (rollout.standing.stage != BEFORE_THE_FIRST or out_of_step(rollout)):
            rollout = rollout.change(
                partial(
                    _noted, rollout.standing.stage, rollout.standing.weight(rollout.policy), time.time(), _set(rollout)
                )
            )
            if rollout.standing.router_error or not out_of_step(rollout := rollout.fresh()):
                break
    return rollout


def _set(rollout: StoredRollout) -> str | None:
    route, weight = route_of(rollout.plan), rollout.standing.weight(rollout.policy)
    try:
        if route and route.read() != weight:
            route.write(weight)
            if (found := route.read()) != weight:
                return f"it reads back {found}, not {weight}"
    except ROUTER_ERRORS as error:
        return str(error) or repr(error)
    return None


def _noted(stage: int, weight: int, began: float, error: str | None, rollout: StoredRollout) -> Standing:
    standing = rollout.standing
    begins = standing.stage == stage != BEFORE_THE_FIRST and not standing.ending
    # A router that fails may still have taken the weight, so the stage's guards and timeout run meanwhile.
    since = began if begins and (not standing.since or (not error and standing.routed != weight)) else standing.since
    return replace(standing, routed=standing.routed if error else weight, since=since, router_error=error)
