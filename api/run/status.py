"""How an evaluation stands, without reading its runs."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from ...activities.plan import Plan, PlanKind, owner_of_workflow, played_together
from ...common.declared import added_field
from ...common.formatting import timestamp
from ...common.models import Frozen
from ...evidence.store import audit_log
from ...evidence.store.approvals import ApprovalRequest
from ...evidence.store.approvals import answered as answered_approvals
from ...evidence.store.approvals import get as get_approval
from ...evidence.store.approvals import waiting as waiting_approvals
from ...evidence.store.evaluations import EvaluationState, Store, StoredEvaluation
from ...evidence.store.integrity import find_tampering
from ...evidence.store.leases import EXPIRY
from ...evidence.verdicts import Decision, Mode, Verdict
from .evaluation import Evaluation, verdict_of

__all__ = [
    "ApprovalRequest",
    "EvaluationStatus",
    "Verification",
    "answered_approvals",
    "find_evaluations",
    "get_approval",
    "list_evaluations",
    "played_together",
    "status_of",
    "verify",
    "waiting_approvals",
]

SILENT_FOR = 5.0
Tone = Literal["good", "bad", "doubt", "active", "plain"]
VERDICT_TONES: dict[Decision, Tone] = {Decision.PASS: "good", Decision.FAIL: "bad", Decision.INCONCLUSIVE: "doubt"}
NO_WORKER = "it waits for a worker that has its files, its version of the agent and its variables"


class EvaluationStatus(Frozen):
    """An evaluation's state, progress and spend."""

    id: str
    state: str
    agent: str
    mode: Mode
    started: str
    done: int
    total: int
    counts: dict[str, int]
    model_calls: int
    tokens: int
    cost: float
    reason: str | None = None
    """Why it stopped itself, ended early, or is running with no worker."""
    agent_version: str = ""
    finished: bool = False
    uploaded_by: str | None = added_field()
    verdict: Decision | None = None
    """Once it has finished. A load test's is that of its objectives."""
    capacity: str | None = None
    """What a load test found."""
    gate: Decision | None = None
    """The gravest of the release decisions that stand on it."""
    headline: str = ""
    """A word or two for its state, its verdict and its gates together."""
    tone: Tone = "plain"
    """It is good only if every run passed and no gate blocks it."""
    needs_a_person: str | None = None
    """What somebody must do before it can go on."""

    @property
    def summary(self) -> str:
        return ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items() if count)


class Verification(Frozen):
    """Whether the audit log, and an evaluation's evidence if one was named, are as they were written."""

    problems: list[str]
    actions: int
    runs: int = 0
    sealed: bool = False


def verify(store: Store, name: str | None) -> Verification:
    problems = list(filter(None, [audit_log.find_tampering(store.engine, store.keys)]))
    actions = audit_log.length(store.engine, store.keys)
    if name is None:
        return Verification(problems=problems, actions=actions)
    problems, sealed = [*find_tampering(store, name), *problems], store.evaluation(name).finished is not None
    return Verification(problems=problems, actions=actions, runs=store.counts(name).total(), sealed=sealed)


def list_evaluations(store: Store) -> list[EvaluationStatus]:
    return [_status(store, stored) for stored in store.evaluations()]


def find_evaluations(store: Store, words: str, only: str | None) -> Iterator[EvaluationStatus]:
    """Yields those with these words in their id, agent, version or uploader, the unfinished first.

    `only` is a verdict, or `running`.
    """
    for stored in sorted(store.evaluations(None), key=lambda each: each.finished is not None):
        if only == "running" and stored.finished:
            return
        known = f"{stored.id} {_names_in(store, stored.plan)}".casefold() if words else ""
        if all(word in known for word in words.casefold().split()):
            status = _status(store, stored)
            if only in (None, "running", status.verdict):
                yield status


@lru_cache(maxsize=2**17)
def _names_in(store: Store, document: str) -> str:
    plan = store.get(Plan, document)
    return f"{plan.agent.name} {plan.agent.digest} {plan.uploaded_by or ''}"


def status_of(store: Store, name: str) -> EvaluationStatus:
    return _status(store, store.evaluation(name))


def _lacks_a_worker(store: Store, stored: StoredEvaluation, plan: Plan) -> bool:
    is_for_workers = stored.queue.startswith(store.shared_queue) and plan.kind not in (PlanKind.AUDIT, PlanKind.IMPORT)
    is_unattended = time.time() - max(stored.attended, stored.created) > EXPIRY
    return is_for_workers and stored.state == EvaluationState.RUNNING and is_unattended


def _status(store: Store, stored: StoredEvaluation) -> EvaluationStatus:
    plan, counts = store.get(Plan, stored.plan), store.counts(stored.id)
    ended = Evaluation(store, stored.id) if stored.finished else None
    load = ended and ended.load_report
    attended = owner_of_workflow(store, stored.id).attended if plan.until_decided else stored.attended
    silent = time.time() - max(attended, stored.created) > SILENT_FOR
    abandoned = stored.state == EvaluationState.RUNNING and not stored.queue.startswith(store.shared_queue) and silent
    state = "interrupted" if abandoned else stored.state
    verdict = load.verdict if load else ended and verdict_of(counts, finished=True)
    decisions = {card.decision for card in ended.scorecards} if ended else set()
    gate = next((each for each in (Decision.FAIL, Decision.INCONCLUSIVE, Decision.PASS) if each in decisions), None)
    approvals = [] if stored.finished else waiting_approvals(store, stored.id)
    headline, tone = _headline(state, verdict, gate, awaits_approval=bool(approvals))
    return EvaluationStatus(
        id=stored.id,
        state=state,
        agent=plan.agent.name,
        mode=plan.mode,
        started=timestamp(stored.created),
        done=counts.total() - counts[None],
        total=counts.total(),
        counts={v.value: counts[v.value] for v in (Verdict.PASS, Verdict.FAIL, Verdict.INDETERMINATE, Verdict.ERROR)},
        model_calls=stored.model_calls,
        tokens=stored.tokens,
        cost=stored.cost,
        reason=NO_WORKER if _lacks_a_worker(store, stored, plan) else stored.reason,
        uploaded_by=plan.uploaded_by,
        agent_version=plan.agent.digest,
        finished=stored.finished is not None,
        verdict=verdict,
        capacity=load.summary if load else None,
        gate=gate,
        headline=headline,
        tone=tone,
        needs_a_person=_needs_a_person(stored, state, approvals),
    )


def _headline(
    state: str, verdict: Decision | None, gate: Decision | None, *, awaits_approval: bool
) -> tuple[str, Tone]:
    if state == EvaluationState.RUNNING:
        return ("awaiting approval", "doubt") if awaits_approval else (state, "active")
    if gate is Decision.FAIL:
        return "blocked", "bad"
    if verdict is Decision.FAIL:
        return verdict.value, "bad"
    if verdict is None or state != EvaluationState.FINISHED:
        return state, "doubt"
    if gate is Decision.INCONCLUSIVE:
        return "gate inconclusive", "doubt"
    return verdict.value, VERDICT_TONES[verdict]


def _needs_a_person(stored: StoredEvaluation, state: str, approvals: list[ApprovalRequest]) -> str | None:
    if state == "interrupted":
        return f"The command that ran it has gone. To go on: seatrial resume {stored.id}"
    if stored.stopped:
        return f"It has stopped: {stored.reason}. Mend the cause, and then resume it."
    if approvals:
        return f"Approve or reject the call of {approvals[0].tool} in run {approvals[0].run}."
    return None
