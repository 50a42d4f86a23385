"""A rollout, as its readers see it."""

import time
from collections.abc import Iterator

from ...activities import release
from ...activities.rollout.causes import Cause, UnsafeConversation, cause_of_rollback, unsafe_conversation
from ...activities.rollout.log import CHART_POINT, DecisionEntry
from ...activities.rollout.outage import read_or_recall_one, unsaved
from ...activities.rollout.safety import EVALUATING
from ...activities.rollout.sources.trace_models import ModelUse
from ...activities.rollout.sources.traces import models_of
from ...activities.rollout.stored import StoredRollout
from ...common.formatting import timestamp
from ...common.models import Frozen
from ...evaluators.rollout.decision import GATE_BLOCKS
from ...evaluators.rollout.evidence import StageEvidence
from ...evaluators.rollout.outlook import Outlook, outlook
from ...evaluators.rollout.state import ShadowComparison
from ...evidence.failures import KnownFailure
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import bans, outcomes
from ..results.tones import Tone
from . import left_behind
from .left_behind import LeftBehind, Selection, by_outcome
from .standing import UNWATCHED, alerts_of, doubt_about_weight, is_unwatched, standing_of

__all__ = [
    "DecisionEntry", "RolloutStatus", "StoredRollout",
    "blocking_failures", "by_outcome", "find_rollouts", "get_rollout", "list_rollouts", "rollout_status",
]  # fmt: skip


class RolloutStatus(Frozen):
    """A rollout as the command line, the console and the HTTP API report it."""

    id: str
    state: str
    weight: int
    """What the router last read back."""
    verdict: str
    reason: str
    control: str
    candidate: str
    stages: tuple[str, ...]
    stage: str | None
    basis: str
    alerts: tuple[str, ...]
    evidence: StageEvidence
    shadow: ShadowComparison | None
    left_behind: tuple[LeftBehind, ...] = ()
    """One page of them."""
    left_behind_in_all: int = 0
    left_behind_overdue: int = 0
    left_behind_page: int = 1
    left_behind_pages: int = 1
    left_behind_together: tuple[Selection, ...] = ()
    """The sets of outcomes that can be settled at once, over all the pages."""
    decisions: tuple[DecisionEntry, ...] = ()
    outlook: Outlook | None = None
    """What it waits for, for how long, and when it times out."""
    settled: bool = False
    """Whether it has ended, and the router has followed."""
    router_failing: bool = False
    position: str = ""
    """Send it as `seen` with a command, which is then refused if the rollout has moved on."""
    cause: Cause | None = None
    dealt_with: tuple[LeftBehind, ...] = ()
    """What was left behind, and has been settled."""
    banned: bool = False
    """Whether the candidate may have no traffic again until an operator lifts its ban."""
    models: ModelUse | None = None
    """How many of its traces models have read, and at what cost."""
    headline: str = ""
    """Where it stands, in a word or two."""
    tone: Tone = "plain"
    needs_a_person: str | None = None
    """What a person must do now."""
    weight_in_doubt: str | None = None
    """Why the router may hold another weight than `weight`."""
    looked_at: str | None = None
    """The time of the last look, which reads the router back."""
    violation: UnsafeConversation | None = None


def get_rollout(store: Store, name: str) -> StoredRollout:
    """While the database is away, it returns the rollout as it was last read."""
    return read_or_recall_one(store, name)


def list_rollouts(store: Store) -> list[RolloutStatus]:
    return [rollout_status(each, whole=False) for each in StoredRollout.all(store)]


def find_rollouts(store: Store, words: str, only: str | None) -> Iterator[RolloutStatus]:
    """Yields those with these words in their id, versions or digests, the open ones first.

    `only` is a verdict, or `running`.
    """
    for rollout in sorted(StoredRollout.all(store), key=lambda each: each.settled):
        known = " ".join([rollout.id, *rollout.plan.versions.values(), *_digests_in(rollout)]).casefold()
        kind = rollout.state.verdict(rollout.policy) if rollout.settled else "running"
        if all(word in known for word in words.casefold().split()) and only in (None, kind):
            yield rollout_status(rollout, whole=False)


def _digests_in(rollout: StoredRollout) -> list[str]:
    """Returns the digests of the version that was admitted, and of those that it probes or shadows."""
    plan = rollout.plan
    digests = [template.plan.agent.digest for template in (*plan.probes.values(), *plan.shadow.values())]
    return [plan.admitting.agent, *digests] if plan.admitting else digests


def blocking_failures(rollout: StoredRollout) -> list[KnownFailure]:
    """Returns the failures that keep an open rollout from its next stage."""
    return [] if rollout.state.ending else release.blocking_failures(rollout.store, _scope(rollout))


def _scope(rollout: StoredRollout) -> tuple[str, ...]:
    return rollout.plan.admitting.profile.scope if rollout.plan.admitting else ()


def rollout_status(
    rollout: StoredRollout, *, whole: bool = True, told: int | None = None, revision: str | None = None, page: int = 1
) -> RolloutStatus:
    """Without `whole`, it has only what a row of a list shows. `page` is the page of what was left behind."""
    policy, state = rollout.policy, rollout.state
    ahead = _outlook(rollout)
    banned = bool(state.ending and bans.in_force(rollout.store, policy.candidate))
    standing = standing_of(rollout, ahead.blocker if ahead else None, banned=banned)
    status = RolloutStatus(
        id=rollout.id,
        state=state.phase(policy),
        weight=state.live_weight,
        verdict="fail" if rollout.id in unsaved(rollout.store) else state.verdict(policy, told, revision),
        reason=state.current_reason,
        control=policy.control,
        candidate=policy.candidate,
        stages=tuple(map(str, policy.ladder)),
        stage=str(policy.ladder[state.stage]) if state.stage >= 0 else None,
        basis="probes alone" if policy.on_probes_alone else "traffic",
        alerts=alerts_of(rollout),
        evidence=state.evidence,
        shadow=state.shadowed if rollout.plan.shadow else None,
        outlook=ahead,
        settled=rollout.settled,
        position=state.position,
        router_failing=bool(state.router_error),
        banned=banned,
        headline=standing.headline,
        tone=standing.tone,
        needs_a_person=standing.needs_a_person,
        weight_in_doubt=doubt_about_weight(rollout),
        looked_at=timestamp(rollout.watched),
    )
    return _with_details(status, rollout, page) if whole else status


def _with_details(status: RolloutStatus, rollout: StoredRollout, page: int) -> RolloutStatus:
    log = tuple(entry for entry in rollout.log().values() if entry.what != CHART_POINT)
    owner = rollout.policy.owner or next((entry.by for entry in log), "")
    left = left_behind.unsettled(rollout, owner)
    pages = left_behind.in_pages(left)
    page = min(max(page, 1), len(pages))
    details = {
        "decisions": log,
        "left_behind": tuple(pages[page - 1]),
        "left_behind_in_all": len(left),
        "left_behind_overdue": sum(each.overdue for each in left),
        "left_behind_page": page,
        "left_behind_pages": len(pages),
        "left_behind_together": tuple(left_behind.selections(left)),
        "dealt_with": tuple(left_behind.dealt_with(rollout, owner)),
        "cause": cause_of_rollback(rollout) if rollout.state.ending else None,
        "violation": unsafe_conversation(rollout) if rollout.state.ending else None,
        "models": models_of(rollout).use(),
    }
    return status.model_copy(update=details)


def _outlook(rollout: StoredRollout) -> Outlook | None:
    state = rollout.state
    if state.ending:
        return None
    blockers = [UNWATCHED] if is_unwatched(rollout) else []
    if EVALUATING in state.troubles:
        blockers.append("the rollout is not being evaluated")
    open_failures = release.open_failures(rollout.store, _scope(rollout))
    if open_failures:
        blockers.append(f"{GATE_BLOCKS}: {'; '.join(open_failures)}")
    last_outcome = outcomes.last_received(rollout.store, rollout.id)
    if last_outcome is not None and last_outcome < state.began:
        last_outcome = None
    return outlook(rollout.policy, state, time.time(), last_outcome, blockers)
