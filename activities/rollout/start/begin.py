"""Stores a new rollout."""

from ....common.errors import BadInput, NotFound
from ....common.inputs.documents import Locator
from ....evidence.store.evaluations import Store
from ....evidence.store.rollout.rollouts import RouteTaken
from ..sources.traces import judge_last_traces
from ..stored import RolloutPlan, StoredRollout
from . import refusals


def begin(
    store: Store,
    plan: RolloutPlan,
    where: Locator,
    by: str,
    *,
    replace: bool,
    take_over: bool = False,
    operator: bool = True,
) -> StoredRollout:
    """Stores a new rollout, or returns the existing one if it is the same. It has no traffic until it is admitted."""
    policy, route = plan.policy, plan.traffic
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
    if earlier:
        refusals.refuse_other_route(earlier, route)
        judge_last_traces(earlier)
    if not operator:
        refusals.refuse_getting_around_an_operator(store, policy, route)
    refusals.check_sources(plan, where)
    refusals.refuse_banned(store, plan, "candidate", where)
    if take_over:
        refusals.refuse_banned(store, plan, "control", where)
    else:
        refusals.refuse_wrong_control(store, plan, route, where)
    try:
        StoredRollout.begin(store, plan, route, by, earlier)
    except RouteTaken:
        driver = next((other.id for other in StoredRollout.active(store) if other.route == route), policy.id)
        if driver != policy.id:
            raise BadInput(f"the rollout {driver} drives the {route}; let it end, or abort it") from None
    return StoredRollout.get(store, policy.id)
