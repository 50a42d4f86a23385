"""A rollout, as its readers see it."""

import json
import time
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Literal

from ...activities import release
from ...activities.rollout.causes import Cause, cause_of_rollback
from ...activities.rollout.log import CHART_POINT, DecisionEntry
from ...activities.rollout.outage import read_or_recall_one, unsaved
from ...activities.rollout.safety import UNWEIGHED_ALERT, WEIGHING
from ...activities.rollout.stored import StoredRollout
from ...activities.rollout.trace_models import ModelUse
from ...activities.rollout.traces import models_of
from ...common.digests import digest
from ...common.formatting import timestamp
from ...common.models import Frozen
from ...evaluators.rollout.evidence import StageEvidence
from ...evaluators.rollout.outlook import Outlook, outlook
from ...evaluators.rollout.state import ShadowComparison
from ...evidence.failures import KnownFailure
from ...evidence.store.evaluations import Store
from ...evidence.store.rollout import bans, outcomes

__all__ = [
    "DecisionEntry", "RolloutStatus", "StoredRollout",
    "blocking_failures", "by_outcome", "find_rollouts", "get_rollout", "list_rollouts", "rollout_status",
]  # fmt: skip

LISTED = 200
NOT_STORED = "it has been rolled back, but the database cannot store that"


class LeftBehind(Frozen):
    """Work or an effect of the candidate's that a rollback cannot undo, with who must deal with it and by when."""

    outcome: str
    what: str
    action: str
    owner: str
    deadline: str
    settled_by: str | None = None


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
    left_behind_in_all: int = 0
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
    tone: Literal["good", "bad", "doubt", "active", "plain"] = "plain"
    needs_a_person: str | None = None
    """What a person must do now."""


def by_outcome(left: Iterable[LeftBehind]) -> dict[str, list[LeftBehind]]:
    """Groups what each outcome left, under a name that changes when the outcome reports anything new."""
    groups = (list(group) for _, group in groupby(left, key=lambda each: each.outcome))
    return {digest([[each.outcome, each.what] for each in group])[:16]: group for group in groups}


def get_rollout(store: Store, name: str) -> StoredRollout:
    """While the database is away, it returns the rollout as it was last read."""
    return read_or_recall_one(store, name)


def list_rollouts(store: Store) -> list[RolloutStatus]:
    return [rollout_status(each, whole=False) for each in StoredRollout.all(store)]


def find_rollouts(store: Store, words: str, only: str | None) -> Iterator[RolloutStatus]:
    """Yields those with these words in their id or versions, the open ones first. `only` is a verdict, or `running`."""
    for rollout in sorted(StoredRollout.all(store), key=lambda each: each.settled):
        known = " ".join([rollout.id, *rollout.plan.versions.values()]).casefold()
        kind = rollout.state.verdict(rollout.policy) if rollout.settled else "running"
        if all(word in known for word in words.casefold().split()) and only in (None, kind):
            yield rollout_status(rollout, whole=False)


def blocking_failures(rollout: StoredRollout) -> list[KnownFailure]:
    """Returns the failures that keep an open rollout from its next stage."""
    scope = rollout.plan.admitting.profile.scope if rollout.plan.admitting else ()
    return [] if rollout.state.ending else release.blocking_failures(rollout.store, scope)


def rollout_status(
    rollout: StoredRollout, *, whole: bool = True, told: int | None = None, revision: str | None = None
) -> RolloutStatus:
    policy, state = rollout.policy, rollout.state
    log = [entry for entry in rollout.log().values() if entry.what != CHART_POINT] if whole else []
    stopped, which = whole and state.ending in ("rolled_back", "halted"), (rollout.store, rollout.id, policy.candidate)
    owner = policy.owner or next((entry.by for entry in log), "")
    left = _left_behind(rollout, owner, _unsettled(rollout, stopped=stopped) if whole else ())
    listed = tuple(islice(left, LISTED))
    return RolloutStatus(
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
        left_behind=listed,
        left_behind_in_all=len(listed) + sum(1 for _ in left),
        decisions=tuple(log),
        outlook=outlook(policy, state, time.time()),
        settled=rollout.settled,
        position=state.position,
        cause=cause_of_rollback(rollout) if whole and state.ending else None,
        dealt_with=tuple(_left_behind(rollout, owner, outcomes.settled(*which, LISTED) if stopped else ())),
        router_failing=bool(state.router_error),
        banned=bool(state.ending and bans.in_force(rollout.store, policy.candidate)),
        models=models_of(rollout).use() if whole else None,
        headline=state.phase(policy).replace("_", " "),
    )


def alerts_of(rollout: StoredRollout) -> tuple[str, ...]:
    """Returns the stored alerts, after the one that no process may be left to store."""
    silent = time.time() - rollout.watched > UNWEIGHED_ALERT and WEIGHING not in rollout.state.troubles
    unwatched = ("no worker is watching it: run `seatrial serve`",) if silent and not rollout.settled else ()
    not_stored = (NOT_STORED,) if rollout.id in unsaved(rollout.store) else ()
    return not_stored + unwatched + rollout.state.alerts


def _unsettled(rollout: StoredRollout, *, stopped: bool) -> Iterator[outcomes.StoredOutcome]:
    """A candidate that has been replaced under this id still leaves the writes whose fate is unknown."""
    store, candidate = rollout.store, rollout.policy.candidate
    for earlier in (each for each in rollout.state.replaced if each != candidate or not stopped):
        rows = outcomes.unsettled(store, rollout.id, earlier)
        yield from (row for row in rows if "commit_unknown" in (row.effects or ""))
    yield from outcomes.unsettled(store, rollout.id, candidate) if stopped else ()


def _left_behind(rollout: StoredRollout, owner: str, rows: Iterable[outcomes.StoredOutcome]) -> Iterator[LeftBehind]:
    """Yields the candidate's work in flight and its effects, which a rollback cannot undo."""
    since = rollout.state.ended or rollout.state.began
    duty = {"owner": owner, "deadline": timestamp(since + rollout.policy.settle_within)}
    for row in rows:
        was_never_sampled = rollout.policy.labels == "sampled" and row.started < since - rollout.policy.label_deadline
        if row.success is None and not row.run and not was_never_sampled:
            yield LeftBehind(
                outcome=row.id, what="in flight", action="drain or cancel", settled_by=row.settled_by, **duty
            )
        for effect in json.loads(row.effects or "[]"):
            what = f"{effect['status']}: {effect['tool']} {effect['detail']}".strip()
            yield LeftBehind(outcome=row.id, what=what, action="reconcile", settled_by=row.settled_by, **duty)
