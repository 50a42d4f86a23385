"""What is fixed when a release is asked for, and which evaluations it makes."""

from collections.abc import Sequence
from typing import Self

from ...common.digests import digest
from ...common.inputs.declared import NeededForRollback
from ...common.models import Frozen
from ...evaluators.route.state import Progress, Sides
from ...evidence.store.evaluations import EvaluationState, Store
from ...evidence.verdicts import Decision
from ...scenarios.formats.production.release import Monitoring
from ...scenarios.formats.profile import Profile
from ..plan import EvaluationTemplate, named_sides
from ..release import scorecard
from ..rollout.stored import RolloutPlan


class GateAttempt(Frozen):
    """One way to get the gate's evidence: the candidate alone against a stored baseline, or both versions played."""

    control: str
    templates: tuple[EvaluationTemplate, ...]
    """The candidate's is the last."""
    baseline: str | None = None
    """The stored one."""

    def sides(self, release: str) -> Sides:
        name = f"{release}-{digest([self.control, self.baseline])[:4]}"
        *played, _ = named_sides(self.templates, name)
        return Sides(evaluation=name, baseline=played[0] if played else self.baseline, control=self.control)

    def evaluations(self, release: str) -> dict[str, EvaluationTemplate]:
        return named_sides(self.templates, self.sides(release).evaluation)

    def against(self, control: str, baseline: str | None) -> "GateAttempt":
        """Returns the candidate's part alone, for a version that has become live since it was planned."""
        template = self.templates[-1]
        if rule := template.plan.until_decided:
            rule = rule.model_copy(update={"baseline": baseline, "baseline_is_live": False})
            template = template.with_plan(until_decided=rule)
        return GateAttempt(control=control, templates=(template,), baseline=baseline)

    def is_finished(self, store: Store, release: str) -> bool:
        return all(store.has(name) and store.evaluation(name).finished for name in self.evaluations(release))


class ReleasePlan(NeededForRollback):
    """A release's file with all that it refers to, as they were when the release was asked for."""

    profile: Profile
    monitor: Monitoring
    rollouts: dict[str, RolloutPlan]
    """Its rollout against each version that may be live when its turn comes."""
    operator: bool
    attempts: tuple[GateAttempt, ...] = ()
    queue: str | None = None
    """Where its runs are made. With none, a pipeline makes them in a store of its own and uploads them."""

    @property
    def rollout(self) -> RolloutPlan:
        """Any of them, for the settings that they share."""
        return next(iter(self.rollouts.values()))

    def read_without(self, keys: tuple[str, ...]) -> Self:
        """A skipped key may be a gate, so no rollout that is begun from this reading gets traffic."""
        rollouts = {control: plan.read_without(keys) for control, plan in self.rollouts.items()}
        return self.model_copy(update={"unknown_keys": keys, "rollouts": rollouts})


def current_attempt(store: Store, release: str, attempts: Sequence[GateAttempt], profile: Profile) -> GateAttempt:
    """Returns the attempt that is to be made or gated. A later one is made only where the baseline was too thin."""
    for attempt in attempts[:-1]:
        if not attempt.is_finished(store, release) or not _lacks_baseline_runs(store, attempt.sides(release), profile):
            return attempt
    return attempts[-1]


def _lacks_baseline_runs(store: Store, sides: Sides, profile: Profile) -> bool:
    if store.evaluation(sides.evaluation).state != EvaluationState.FINISHED:
        return False
    card = scorecard(store, sides.evaluation, profile, sides.baseline)
    return card.decision is Decision.INCONCLUSIVE and all(check.is_paired for check in card.gates if check.blocks)


def progress_of(store: Store, sides: Sides) -> Progress | None:
    """Returns None where the runs are not made in this store."""
    if not store.has(sides.evaluation):
        return None
    stored = [store.evaluation(name) for name in (sides.evaluation, sides.baseline) if name and store.has(name)]
    counts = store.counts(sides.evaluation)
    stopped = next((each.reason for each in stored if each.stopped), None)
    return Progress(runs_done=counts.total() - counts[None], stopped=stopped)
