"""Answers Argo Rollouts and Flagger, which own the weights and ask for verdicts."""

import time

from ...activities.rollout.commands import carry_out
from ...activities.rollout.outage import read_or_recall, with_unsaved_rollback
from ...activities.rollout.stored import StoredRollout
from ...common.errors import BadInput, NotFound
from ...evaluators.rollout import commands, flagger
from ...evaluators.rollout.state import CommandRefused, RolloutState
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import bans
from ...evidence.store.rollout.rollouts import Steering
from ...gateway.routers.external import canary_route


def tell_weight(
    store: Store, name: str, weight: int | None, revision: str | None = None, by: str | None = None
) -> StoredRollout:
    """Records which weight a controller has set, and which revision it is rolling out, as far as it says."""

    def told(now: StoredRollout) -> RolloutState:
        state = commands.told_revision(now.policy, now.state, revision, time.time()) if revision else now.state
        return state if weight is None else commands.told_weight(now.policy, state, weight, time.time())

    rollout = StoredRollout.get(store, name)
    said = " ".join(filter(None, [None if weight is None else f"{weight}%", revision]))
    steering = Steering(by or rollout.policy.controller or "", "told a controller's weight", said)
    return carry_out(rollout, told, "tell a weight to", steering)


def rollout_of_canary(store: Store, canary: str, hook: flagger.Hook, revision: str, phase: str) -> StoredRollout:
    """Returns the latest rollout that names this Flagger canary, unless it has ended and was about another revision."""
    rollouts = read_or_recall(store, route=canary_route(canary))
    if rollouts and flagger.asks_to_begin(hook, phase):
        return rollouts[0]
    if not revision:
        raise BadInput("the hook has no checksum, so one revision cannot be told from the next")
    tested = [rollout for rollout in rollouts if rollout.state.revision == revision]
    if tested and _keeps_its_revision(tested[0], rollouts[0]):
        return tested[0]
    for rollout in rollouts[:1]:
        if not rollout.state.ending or rollout.state.revision == revision:
            return rollout
    raise NotFound(f"no rollout has been started for this revision of the canary {canary!r}")


def _keeps_its_revision(tested: StoredRollout, latest: StoredRollout) -> bool:
    """A revision stays with the rollout that stopped it until Flagger has rolled it back, and while it is banned."""
    if tested.state.ending == "promoted":
        return False
    if tested is latest or not latest.state.confirmed:
        return True
    return tested.state.faulted and bool(bans.in_force(tested.store, tested.policy.candidate))


def ask_for_flagger(
    rollout: StoredRollout, hook: flagger.Hook, revision: str, phase: str, by: str | None = None
) -> tuple[StoredRollout, bool]:
    known = with_unsaved_rollback(rollout)
    if known.state != rollout.state:
        return known, hook == "rollback"
    yes = False

    def answered(now: StoredRollout) -> RolloutState:
        nonlocal yes
        if now.policy.controller != "flagger":
            raise CommandRefused("that takes router: {external: flagger}")
        state, yes = flagger.answer(now.policy, now.state, hook, revision, phase, time.time())
        return state

    return carry_out(
        rollout, answered, "answer Flagger for", Steering(by or "flagger", "called a Flagger hook", hook)
    ), yes
