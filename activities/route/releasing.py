"""Takes a release through its turn, its evaluation and its gate, to the start of its rollout.

Each step reads where the release stands from the store, and so is safe to repeat.
"""

import time

from ...common.errors import BadInput, NotFound
from ...evaluators.route.state import Release, RouteState, Sides
from ...evidence.store.evaluations import EvaluationState, StoredEvaluation
from ...evidence.store.rollout.rollouts import Steering
from ...evidence.verdicts import Decision
from ...scenarios.formats.production.rollout import Admission
from ..plan import owner_of_workflow
from ..release import gate
from ..rollout.outage import Rollback
from ..rollout.safety import roll_back
from ..rollout.start.begin import begin
from ..rollout.stored import AdmissionEvidence, RolloutPlan
from .plans import current_attempt
from .status import is_stalled
from .stored import StoredRoute


def take_turn(route: StoredRoute) -> StoredRoute:
    """Lets the waiting release begin once nothing is under way, or in place of one whose evaluation has stalled."""

    def with_turn(now: StoredRoute) -> RouteState:
        state, evaluating, waiting = now.state, now.state.evaluating, now.state.waiting
        if evaluating and waiting and is_stalled(now, evaluating):
            state = state.with_release(evaluating.superseded_by(waiting))
        return state.with_turn_taken(time.time(), has_rollout=now.under_way is not None)

    return route.change(with_turn)


def evaluate(route: StoredRoute, release: Release) -> list[StoredEvaluation]:
    """Creates the evaluations that are due, and returns those that are to be running."""
    store, plan = route.store, route.plan_of(release)
    if plan.queue is None:
        return []
    attempts = plan.attempts
    if attempts[0].control != route.live:
        attempts = (attempts[0].against(route.live, route.baseline),)
    attempt = current_attempt(store, release.id, attempts, plan.profile)
    for name, template in attempt.evaluations(release.id).items():
        template.create(store, name, plan.queue, release.by)
    owners = {owner_of_workflow(store, name).id for name in attempt.evaluations(release.id)}
    running = [stored for stored in map(store.evaluation, sorted(owners)) if not stored.finished]
    # One that has finished since it was chosen may yet call for the next.
    is_evaluated = not running and current_attempt(store, release.id, attempts, plan.profile) == attempt
    found = {"sides": attempt.sides(release.id), "is_evaluated": is_evaluated}
    route.change_release(release.id, lambda now: now.model_copy(update=found))
    return running


def gate_and_roll_out(route: StoredRoute, release: Release) -> None:
    """Holds the evaluation against the version that is live by now, and begins the rollout if it passes."""
    assert release.sides is not None
    store, plan, sides = route.store, route.plan_of(release), release.sides
    if sides.control != route.live:
        sides = Sides(evaluation=sides.evaluation, baseline=route.baseline, control=route.live)
    try:
        card = gate(store, sides.evaluation, plan.profile, sides.baseline, release.by)
        route = route.change(lambda now: _with_baselines(now, release, sides, card.decision))
        if card.decision is not Decision.PASS:
            reason = route.redacted("; ".join(card.reasons))
            route.change_release(release.id, lambda now: now.ended("blocked", card.decision, reason))
            return
        if route.state.release(release.id).ending is None:
            rollout = _rollout_plan(route, release, sides)
            begin(store, rollout, lambda place: _in_the_file(*place), release.by, replace=False, operator=plan.operator)
    except (BadInput, NotFound) as refusal:
        reason = route.redacted(str(refusal))
        if route.fresh().under_way is None:
            route.change_release(release.id, lambda now: now.ended("refused", Decision.INCONCLUSIVE, reason))


def note_rollout(route: StoredRoute, release: Release) -> None:
    """Records that its rollout has begun. If the release was ended at that very moment, so is the rollout."""
    rollout = route.rollout_of(release)
    if rollout is None or release.step == "rolling_out":
        return
    changed = route.change_release(release.id, lambda now: now.model_copy(update={"step": "rolling_out"}))
    if reason := changed.state.release(release.id).reason:
        roll_back(Rollback(rollout, reason))


def abort(route: StoredRoute, release: Release, by: str, reason: str | None) -> None:
    why = route.redacted(f"aborted: {reason or f'by {by}'}")
    rollout = route.rollout_of(release)
    if rollout is None:
        steering = Steering(by, "aborted release", reason or "")
        route = route.change_release(release.id, lambda now: now.ended("aborted", Decision.FAIL, why), steering)
        rollout = route.rollout_of(route.state.release(release.id))
    if rollout:
        roll_back(Rollback(rollout, why, by=by))


def abandoned_evaluations(route: StoredRoute, release: Release) -> list[str]:
    """Returns the unfinished evaluations that the release has no more use for."""
    if route.plan_of(release).queue is None:
        return []
    sides = release.sides
    wanted = (sides.evaluation, sides.baseline) if sides and not release.ending else ()
    return [name for name in route.store.unfinished(f"{release.id}-") if name not in wanted]


def _with_baselines(route: StoredRoute, release: Release, sides: Sides, decision: Decision) -> RouteState:
    """Keeps the evaluations that the next release can be held against. One that was cut short is not among them."""
    previous = route.promotion.policy.control if route.promotion else None
    baselines = {version: name for version, name in route.state.baselines.items() if version in (route.live, previous)}
    if decision is Decision.PASS:
        baselines[release.candidate] = sides.evaluation
    if sides.baseline:
        stored = route.store.evaluation(sides.baseline)
        if stored.state == EvaluationState.FINISHED and stored.reason is None:
            baselines[sides.control] = sides.baseline
    gated = route.state.release(release.id).model_copy(update={"sides": sides})
    return route.state.with_release(gated).model_copy(update={"baselines": baselines})


def _rollout_plan(route: StoredRoute, release: Release, sides: Sides) -> RolloutPlan:
    plan = route.plan_of(release)
    if sides.control == release.candidate:
        raise BadInput(f"{release.candidate} has become the live version meanwhile")
    if sides.control not in plan.rollouts:
        raise BadInput(f"{sides.control} has become the live version since this was planned; repeat the command")
    drafted = plan.rollouts[sides.control]
    admission = Admission(evaluation=sides.evaluation, profile=plan.profile.name or "", baseline=sides.baseline)
    policy = drafted.policy.model_copy(update={"id": release.id, "admission": admission})
    admitting = AdmissionEvidence(
        evaluation=sides.evaluation, profile=plan.profile, baseline=sides.baseline, agent=release.agent
    )
    return drafted.model_copy(update={"policy": policy, "admitting": admitting})


def _in_the_file(*place: str | int) -> str:
    return ".".join(map(str, ("rollout", *place)))
