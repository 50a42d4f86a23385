"""Refuses a start that would give traffic to the wrong version, or get around an operator."""

from ....common.errors import BadInput, Conflict, NeedsOperator
from ....common.inputs.documents import Locator
from ....evaluators.rollout.state import NOT_STARTED
from ....evidence.store.evaluations import Store
from ....evidence.store.rollout import bans
from ....gateway.routers.base import ROUTER_ERRORS, WeightedRouter
from ....gateway.routers.ofrep import Ofrep
from ....scenarios.formats.production.rollout import RolloutPolicy
from ..sources.guards import NoData, query
from ..stored import RolloutPlan, StoredRollout


def check_sources(plan: RolloutPlan, where: Locator) -> None:
    """Try the router and each guard now, while nothing depends on them."""
    try:
        plan.policy.router.check()
        if isinstance(router := plan.policy.router.chosen, WeightedRouter):
            router.read(plan.split)
    except ROUTER_ERRORS as error:
        raise BadInput(f"{where(['router'])}: cannot use the router: {error}") from None
    for i, guard in enumerate(plan.policy.guards):
        try:
            series = query(guard, plan.policy.control)
            if guard.is_ratio and len(series) > 1:
                raise NoData(f"a ratio needs one series, and its query matches {len(series)}; put sum() around it")
            if not series:
                raise NoData("its query matches no series for the control; is a metric misspelt?")
        except NoData as error:
            raise BadInput(f"{where(['guards', i, 'query'])}: {guard.name}: {error}") from None


def refuse_banned(store: Store, plan: RolloutPlan, arm: str, where: Locator) -> None:
    """Refuses an arm whose version is banned under any name that the router has for it."""
    version = plan.versions[arm]
    for name in (version, *plan.policy.router.chosen.other_names(plan.split, version)):
        for ban in bans.in_force(store, name):
            same = "" if name == version else f"to the router, {version} is {name}, and "
            raise Conflict(
                f"{where([arm])}: {same}{name} is banned from traffic, after the rollout {ban.rollout} ({ban.reason}). "
                f"Give a fixed version a name of its own, or have an operator run `seatrial rollout lift {name}`"
            )


def refuse_other_route(earlier: StoredRollout, route: str) -> None:
    """Refuses to start an id again on another route while its own route still depends on it."""
    if earlier.route == route:
        return
    if not earlier.settled:
        raise BadInput(f"{earlier.id} still drives the {earlier.route}; abort it first")
    if isinstance(earlier.policy.router.chosen, Ofrep) and earlier.state.stage != NOT_STARTED:
        raise BadInput(f"{earlier.id} still answers for the {earlier.route}; give this rollout another id")


def refuse_wrong_control(store: Store, plan: RolloutPlan, route: str, where: Locator) -> None:
    """The control gets all the other traffic from the start, so it must be the version that has it now."""
    control = plan.policy.control
    if not plan.policy.router.chosen.sends_traffic_by_version:
        return
    try:
        live = _live_versions(store, plan, route)
    except ROUTER_ERRORS as error:
        raise BadInput(f"{where(['router'])}: cannot use the router: {error}") from None
    if not live:
        refuse_banned(store, plan, "control", where)
    elif control not in live:
        raise Conflict(
            f"{where(['control'])}: {' and '.join(live)} has the traffic of the {route}, and {control} does not. "
            f"Correct it, or have an operator start with --take-over, which gives {control} that traffic at once"
        )


def _live_versions(store: Store, plan: RolloutPlan, route: str) -> list[str]:
    """The router knows best, except under a rollout that is being replaced, whose candidate may have most traffic."""
    on_route = StoredRollout.all(store, route=route)
    if on_route and not on_route[0].settled:
        return [on_route[0].version_left_live]
    shown = plan.policy.router.chosen.live_versions(plan.split)
    return shown or [last.version_left_live for last in on_route[:1]]


def refuse_getting_around_an_operator(store: Store, policy: RolloutPolicy, route: str) -> None:
    """What an unfinished rollout left to an operator, no pipeline can drop by starting again or under a new id."""
    rollouts = StoredRollout.all(store)
    with_this_id = [each for each in rollouts if each.id == policy.id]
    on_this_route = [each for each in rollouts if each.route == route]
    of_this_version = [each for each in rollouts if each.policy.candidate == policy.candidate]
    for earlier in rollouts:
        if policy.candidate in earlier.state.left_to_an_operator and not _started_since(earlier, of_this_version):
            waited = f"{earlier.id} had {policy.candidate} paused or over its budget"
            raise NeedsOperator(f"{waited}, so only an operator can start this rollout")
    for earlier in (*with_this_id, *on_this_route[:1], *of_this_version[:1]):
        reason = _left_to_an_operator(earlier, policy, route)
        if reason:
            raise NeedsOperator(f"{earlier.id} {reason}, so only an operator can start this rollout")


def _started_since(earlier: StoredRollout, rollouts: list[StoredRollout]) -> bool:
    return any(each.state.began > earlier.state.began for each in rollouts)


def _left_to_an_operator(earlier: StoredRollout, policy: RolloutPolicy, route: str) -> str | None:
    state = earlier.state
    if state.ending == "promoted":
        return None
    kept = {stage.weight for stage in policy.stages if stage.approval}
    for stage in earlier.policy.stages:
        if stage.approval and stage.weight not in kept:
            return f"asks for an approval at {stage}, which this one drops"
        # A route knows its approvals only from its last rollout, which a replacement overwrites.
        if stage.approval and earlier.id == policy.id and earlier.route != route:
            return f"asks for an approval at {stage}, and this one takes its id to another route"
    if state.ending and earlier.policy.candidate != policy.candidate:
        return None
    if state.paused:
        return "was paused" if state.ending else "is paused"
    if state.over_budget and earlier.policy.candidate == policy.candidate:
        return f"found {policy.candidate} over its budget"
    return None
