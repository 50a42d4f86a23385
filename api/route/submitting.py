"""Puts a release on its route, or finds the one that the same command has put there before."""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from ...activities.plan import plan_of
from ...activities.rollout.start import refusals
from ...activities.rollout.stored import RolloutPlan, StoredRollout
from ...activities.route.plans import GateAttempt, ReleasePlan
from ...activities.route.status import ReleaseStatus
from ...activities.route.stored import StoredRoute
from ...activities.route.undone_code import undone_release_of
from ...common.errors import BadInput, Conflict, NeedsOperator, NotFound
from ...common.inputs.declared import Declared
from ...common.inputs.documents import Locator
from ...evaluators.route.state import Progress, Release, RouteState, Sides, code_in
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import routes
from ...evidence.store.rollout.rollouts import RouteTaken, Steering
from ...scenarios.formats.production.release import Monitoring, ReleaseRollout, VersionName
from ...scenarios.formats.profile import Profile
from ...scenarios.formats.rules import Rules
from ..rollout import requests
from ..rollout.files import in_request
from ..rollout.planning import plan_policy
from .status import releases_of


class Submission(Declared):
    """A candidate, with what its release's file says besides the rollout and the scenarios."""

    model_config = ConfigDict(defer_build=False)

    candidate: VersionName
    control: VersionName | None = None
    """The live version, which a route has to be told only the first time."""
    agent: str = Field(max_length=64)
    """The digest of the candidate, which its evaluation must have too."""
    fingerprint: str = Field(max_length=64)
    """A request with the same one attaches to the release, and begins no other."""
    covers_code: bool = False
    """Whether the fingerprint covers the candidate's code, so that it shows code which was undone."""
    profile: Profile
    rules: Rules | None = None
    """The contents of `traces.rules`."""
    monitor: Monitoring = Monitoring()
    again: bool = False
    """Whether to begin another release, although this very one has ended before."""


class ReleaseRequest(Submission):
    """A release as it is sent to the service. The sender makes its runs."""

    rollout: dict[str, Any]
    """The `rollout` of its file. The router, guards and webhook are names."""
    by: str = ""


class RunsReport(Declared):
    """What the command that makes a release's runs tells the service, at least every few minutes."""

    model_config = ConfigDict(defer_build=False)

    sides: Sides
    progress: Progress = Progress()
    uploaded: bool = False
    """Whether both evaluations have finished, and the service has them."""


def same_release(releases: Sequence[ReleaseStatus], live: str, asked: Submission) -> ReleaseStatus | None:
    """Returns the release to which a command attaches, or None if it begins a new one. The newest comes first."""
    earlier = next((each for each in releases if each.candidate == asked.candidate), None)
    if earlier is None:
        return None
    if earlier.decision == "pending":
        if earlier.fingerprint != asked.fingerprint and earlier.rollout:
            raise Conflict(f"{earlier.id} is rolling {asked.candidate} out as it was before; let it end, or abort it")
        return earlier if earlier.fingerprint == asked.fingerprint else None
    if asked.candidate == live:
        if code_in(earlier.fingerprint) != code_in(asked.fingerprint):
            raise Conflict(f"{live} is live, and has changed here since; give the new version a name of its own")
        return earlier
    is_the_same = earlier.fingerprint == asked.fingerprint and earlier.state != "refused"
    return earlier if is_the_same and not asked.again else None


@dataclass(frozen=True)
class NewRelease:
    """A release that is asked for, in a store that has its router's definition."""

    store: Store
    route: str
    asked: Submission
    settings: ReleaseRollout
    directory: Path
    where: Locator
    by: str
    operator: bool = True
    check: Callable[[str], None] = lambda control: None
    """Refuses what the sender may not ask for against this control."""

    @classmethod
    def sent(cls, store: Store, route: str, request: ReleaseRequest, by: str, *, operator: bool) -> "NewRelease":
        settings = requests.read_sent(ReleaseRollout, request.rollout, store.project)

        def check(control: str) -> None:
            policy = settings.between(route, control, request.candidate)
            requests.check_sent(policy, request.profile, request.rules, store.project)

        return cls(store, route, request, settings, Path.cwd(), in_request, by, operator, check)

    def submit(self, attempts: Sequence[GateAttempt] = (), queue: str | None = None) -> str:
        """Returns the release's id. All that can be refused before its runs are paid for is refused here."""
        route = self._stored_route()
        if route and (earlier := same_release(releases_of(route), route.live, self.asked)):
            return earlier.id
        control = self.asked.control or (route.live if route else None)
        if control is None:
            raise BadInput(f"{self.route} is a new route, so name the version that is live on it with --control")
        rollout = self._rollout_against(control)
        adopted_at = self._check_route(route, rollout)
        rollouts = {control: rollout} | self._rollouts_against_others(route)
        plan = ReleasePlan(
            profile=self.asked.profile,
            monitor=self.asked.monitor,
            rollouts=rollouts,
            operator=self.operator,
            attempts=tuple(attempts),
            queue=queue,
        )
        routes.create(self.store, self.route, rollout.traffic, RouteState(adopted=control).model_dump_json())
        try:
            return self._add(StoredRoute.get(self.store, self.route), plan, adopted_at)
        except (NotFound, RouteTaken):
            raise Conflict(f"{self.where(['router'])}: another route has the {rollout.traffic}") from None

    def _stored_route(self) -> StoredRoute | None:
        with suppress(NotFound):
            return StoredRoute.get(self.store, self.route).with_all_rollouts()
        return None

    def _rollout_against(self, control: str) -> RolloutPlan:
        if control == self.asked.candidate:
            raise BadInput(f"{control} is the live version already")
        self.check(control)
        policy = self.settings.between(self.route, control, self.asked.candidate)
        plan = plan_policy(self.store, policy, self.directory, None, self.asked.rules or Rules(), self.where)
        return plan.model_copy(update={"released_on": self.route, "watch": self.settings.watch})

    def _rollouts_against_others(self, route: StoredRoute | None) -> dict[str, RolloutPlan]:
        """By its turn, the candidate that is under way may have become live, or the live version been undone."""
        if route is None:
            return {}
        others = [
            route.under_way.policy.candidate if route.under_way else None,
            route.state.evaluating.candidate if route.state.evaluating else None,
            route.state.waiting.candidate if route.state.waiting else None,
            route.promotion.policy.control if route.promotion else None,
        ]
        rollouts = {}
        for control in filter(None, others):
            with suppress(BadInput):
                rollouts[control] = self._rollout_against(control)
        return rollouts

    def _check_route(self, route: StoredRoute | None, rollout: RolloutPlan) -> float | None:
        """Returns the time from which the control is taken to be live, or None if the route knows that already."""
        control, has_moved = rollout.policy.control, route is not None and route.row.traffic != rollout.traffic
        refusals.refuse_banned(self.store, rollout, "candidate", self.where)
        if not self.operator and not (route and route.under_way):
            # Behind a rollout that is under way, an operator may yet act before this one's turn.
            unnamed = rollout.policy.model_copy(update={"id": ""})
            refusals.refuse_getting_around_an_operator(self.store, unnamed, rollout.traffic)
        if route and not has_moved and control == route.live:
            refusals.check_sources(rollout, self.where)
            return None
        if route and (route.under_way or route.state.evaluating):
            change = "has another router" if has_moved else f"has {route.live} live, and not {control}"
            raise Conflict(f"{self.route} {change}, and a release is under way on it")
        if route and route.rollouts and not self.operator:
            change = "give it another router" if has_moved else f"say that {control} is; leave out --control"
            raise NeedsOperator(f"{route.live} is live on {self.route}, and only an operator can {change}")
        refusals.check_sources(rollout, self.where)
        refusals.refuse_wrong_control(self.store, rollout, rollout.traffic, self.where)
        return StoredRollout.next_start(self.store)

    def _add(self, route: StoredRoute, plan: ReleasePlan, adopted_at: float | None) -> str:
        stored_plan, asked = self.store.put(plan), self.asked

        def added(now: StoredRoute) -> RouteState:
            if same_release(releases_of(now), now.live, asked):
                return now.state
            state = now.state
            if adopted_at:
                state = state.model_copy(update={"adopted": plan.rollout.policy.control, "adopted_at": adopted_at})
            return state.with_new_release(self._release(now, stored_plan), has_rollout=now.under_way is not None)

        steering = Steering(self.by, "started release", asked.candidate)
        releases = route.change(added, steering, plan.rollout.traffic).state.releases
        return next(each.id for each in reversed(releases) if each.candidate == asked.candidate)

    def _release(self, route: StoredRoute, plan: str) -> Release:
        asked, state, now = self.asked, route.state, time.time()
        undone = undone_release_of(code_in(asked.fingerprint), releases_of(route)) if asked.again else None
        release = Release(
            # Its evaluations are named after it, also in a pipeline's store, which may have seen another service.
            id=f"{self.route}-{state.releases_in_all + 1}-{secrets.token_hex(2)}",
            candidate=asked.candidate,
            agent=asked.agent,
            fingerprint=asked.fingerprint,
            plan=plan,
            by=self.by,
            created=now,
            attended=now,
            covers_code=asked.covers_code,
            despite_undoing=undone.id if undone else None,
        )
        for earlier in [each for each in state.releases if each.fingerprint == asked.fingerprint][-1:]:
            has_its_runs = earlier.ending == "refused" and earlier.is_evaluated
            if has_its_runs and earlier.candidate == asked.candidate and not asked.again:
                # Nothing was wrong with its runs, so they are not paid for again.
                return release.model_copy(update={"sides": earlier.sides, "is_evaluated": True})
        return release


def note_runs(route: StoredRoute, name: str, report: RunsReport | None) -> StoredRoute:
    """Records that a release's command is alive, and what it says of the runs that it makes in a store of its own."""
    told: dict[str, object] = {"attended": time.time()}
    if report:
        _check_report(route, route.state.release(name), report)
        stopped = report.progress.stopped and route.redacted(report.progress.stopped[:500])
        progress = report.progress.model_copy(update={"stopped": stopped})
        told |= {"sides": report.sides, "progress": progress, "is_evaluated": report.uploaded}
    return route.change_release(
        name, lambda now: now.model_copy(update=told) if now.is_before_its_rollout and not now.is_evaluated else now
    )


def _check_report(route: StoredRoute, release: Release, report: RunsReport) -> None:
    if route.plan_of(release).queue is not None:
        raise Conflict(f"the runs of {release.id} are made beside the service, and not by a pipeline")
    if not report.uploaded:
        return
    for name in filter(None, [report.sides.evaluation, report.sides.baseline]):
        if not route.store.evaluation(name).finished:
            raise BadInput(f"{name} has not been uploaded whole")
    agent = plan_of(route.store, report.sides.evaluation).agent
    if (agent.name, agent.digest) != (release.candidate, release.agent):
        raise BadInput(f"{report.sides.evaluation} evaluated {agent.name} ({agent.digest}), and not this candidate")
    baseline = report.sides.baseline
    if baseline and plan_of(route.store, baseline).agent.name == release.candidate:
        raise BadInput(f"{baseline} evaluated {release.candidate} too, and so is no baseline for it")
