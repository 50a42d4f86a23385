"""Stores a route's outcomes where they count: with the rollout that their version is in, or else with the route."""

import time
from collections import defaultdict
from collections.abc import Sequence

from ...evaluators.route.state import RouteState
from ...evidence.outcomes import Outcome, RouteOutcome
from ...evidence.store.rollout import news, outcomes, production
from ..failures import record_reasons
from ..rollout.outage import Rollback
from ..rollout.safety import roll_back
from ..rollout.sources.intake import IgnoredOutcome, record_outcomes
from ..rollout.stored import StoredRollout
from . import watching
from .stored import StoredRoute

IGNORED_NOTED_EVERY = 600.0


def record_route_outcomes(
    route: StoredRoute, batch: Sequence[RouteOutcome], run: str | None = None
) -> list[IgnoredOutcome]:
    """Returns the outcomes that do not count. A violation has been acted on by then."""
    violations = [each for each in batch if each.safety_violation]
    _record_violations_of_candidates(route, violations, run)
    _stop_a_candidate_in_doubt(route, violations)
    stored = production.stored_under(route.store, route.owners, [each.id for each in batch])
    by_owner = defaultdict(list)
    for outcome in batch:
        if not (outcome.safety_violation and _rollout_of_candidate(route, outcome.version)):
            # An id stays where it first came, so that its label or its repeat is not counted a second time.
            earlier = stored.get((outcome.id, outcome.version))
            by_owner[earlier.rollout if earlier else _owner_for(route, outcome)].append(outcome)

    ignored = []
    for rollout in route.rollouts:
        if rollout.id in by_owner:
            ignored += record_outcomes(rollout, [_in_its_arm(rollout, each) for each in by_owner[rollout.id]], run)
    own = [each.in_arm("control") for each in by_owner[route.owner]]
    outcomes.record(route.store, route.owner, {}, own, run)
    news.tell(route.store)
    record_reasons(route.store, route.name, own, {})
    ignored += _of_unknown_versions(route, own)
    if violations:
        watching.check(route.fresh())
    return ignored


def _record_violations_of_candidates(route: StoredRoute, violations: Sequence[RouteOutcome], run: str | None) -> None:
    """These come first, since a rollout takes the traffic away even while the database cannot be read."""
    for version in dict.fromkeys(each.version for each in violations):
        if rollout := _rollout_of_candidate(route, version):
            record_outcomes(rollout, [each.in_arm("candidate") for each in violations if each.version == version], run)


def _stop_a_candidate_in_doubt(route: StoredRoute, violations: Sequence[RouteOutcome]) -> None:
    unknown = next((each for each in violations if each.version not in route.known_versions), None)
    if unknown and route.under_way:
        doubt = f"the unknown version {unknown.version!r} may be the candidate"
        roll_back(Rollback(route.under_way, f"safety violation in {unknown.id}, and {doubt}"))


def _rollout_of_candidate(route: StoredRoute, version: str) -> StoredRollout | None:
    return next((rollout for rollout in route.rollouts if rollout.policy.candidate == version), None)


def _owner_for(route: StoredRoute, outcome: RouteOutcome) -> str:
    under_way = route.under_way
    if under_way and outcome.version in under_way.plan.versions.values():
        is_of_its_time = outcome.version != route.live or (outcome.started or time.time()) >= under_way.state.began
        return under_way.id if is_of_its_time and under_way.policy.slice.holds(vars(outcome)) else route.owner
    # What a candidate still did after its rollback belongs on the list of what it left behind.
    rollout = _rollout_of_candidate(route, outcome.version)
    return (
        rollout.id if rollout and rollout.state.ending != "promoted" and outcome.version != route.live else route.owner
    )


def _in_its_arm(rollout: StoredRollout, outcome: RouteOutcome) -> Outcome:
    return outcome.in_arm("candidate" if outcome.version == rollout.policy.candidate else "control")


def _of_unknown_versions(route: StoredRoute, batch: Sequence[Outcome]) -> list[IgnoredOutcome]:
    known = route.known_versions
    unknown = [each for each in batch if each.version not in known]
    ignored = [
        IgnoredOutcome(id=each.id, reason=f"its version is {each.version!r}, and {route.live!r} is live")
        for each in unknown
    ]
    if ignored:
        note_ignored(route, f"the outcome {ignored[0].id!r}: {ignored[0].reason}")
    return ignored


def note_ignored(route: StoredRoute, example: str) -> None:
    """Raises an alert, which stands until no evidence has been ignored for an hour."""
    alert = route.redacted(f"evidence is being ignored, such as {example}")

    def noted(now: StoredRoute) -> RouteState:
        if time.time() - now.state.ignored_at < IGNORED_NOTED_EVERY:
            return now.state
        return now.state.with_alert("ignored", alert).model_copy(update={"ignored_at": time.time()})

    route.change(noted)
