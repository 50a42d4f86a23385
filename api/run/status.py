"""How an evaluation stands, without reading its runs."""

import time
from collections.abc import Iterator
from functools import lru_cache

from ...activities.plan import Plan, PlanKind, played_together
from ...common.formatting import timestamp
from ...common.inputs.declared import added_field
from ...common.models import Frozen
from ...evaluators.release.scorecard import Blocker
from ...evidence.store import audit_log
from ...evidence.store.approvals import ApprovalRequest
from ...evidence.store.approvals import answered as answered_approvals
from ...evidence.store.approvals import get as get_approval
from ...evidence.store.approvals import waiting as waiting_approvals
from ...evidence.store.evaluations import EvaluationState, Store, StoredEvaluation
from ...evidence.store.integrity import find_tampering
from ...evidence.store.leases import EXPIRY
from ...evidence.verdicts import Decision, Mode, Verdict
from ..results.standings import RunStanding, Standings, is_abandoned
from ..results.tones import Tone
from .evaluation import Evaluation, Reserved, Spent, verdict_of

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

VERDICT_TONES: dict[str | None, Tone] = {Decision.PASS: "good", Decision.FAIL: "bad", Decision.INCONCLUSIVE: "doubt"}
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
    """The tokens and the cost are those of the model calls that were answered."""
    reserved: Reserved = Reserved()
    standings: dict[RunStanding, int] = {}
    """Like `counts`, but with the runs that have not reached their end counted apart."""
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
    blocked_since: tuple[Blocker, ...] = added_field(())
    """What would now fail a gate that it has passed."""
    headline: str = ""
    """A word or two for its state, its verdict and its gates together."""
    tone: Tone = "plain"
    """It is good only if every run passed and no gate blocks it."""
    needs_a_person: str | None = None
    """What somebody must do before it can go on."""

    @property
    def summary(self) -> str:
        """How the runs that are over have ended."""
        counts = self.standings or {RunStanding(verdict): count for verdict, count in self.counts.items() if count}
        return ", ".join(f"{count:,} {each.words}" for each, count in counts.items() if not each.is_open)

    @property
    def result(self) -> str:
        """The summary, after the headline where that tells more than the state and the runs do."""
        if self.headline in ("", self.state, self.verdict):
            return self.summary
        return ": ".join(filter(None, [self.headline, self.summary]))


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

    `only` is `running`, or a verdict. One that a gate blocks is among those that failed.
    """
    for stored in sorted(store.evaluations(None), key=lambda each: each.finished is not None):
        if only == "running" and stored.finished:
            return
        known = f"{stored.id} {_names_in(store, stored.plan)}".casefold() if words else ""
        if all(word in known for word in words.casefold().split()):
            status = _status(store, stored)
            if only in (None, "running") or (status.finished and status.tone == VERDICT_TONES.get(only)):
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
    plan, counts, spent = store.get(Plan, stored.plan), store.counts(stored.id), Spent.by(stored)
    status = EvaluationStatus(
        id=stored.id,
        state="interrupted" if is_abandoned(store, stored) else stored.state,
        agent=plan.agent.name,
        mode=plan.mode,
        started=timestamp(stored.created),
        done=counts.total() - counts[None],
        total=counts.total(),
        counts={v.value: counts[v.value] for v in (Verdict.PASS, Verdict.FAIL, Verdict.INDETERMINATE, Verdict.ERROR)},
        standings=Standings(store, stored).counted(counts),
        model_calls=spent.model_calls,
        tokens=spent.tokens,
        cost=spent.cost,
        reserved=Reserved.by(stored),
        reason=NO_WORKER if _lacks_a_worker(store, stored, plan) else stored.reason,
        uploaded_by=plan.uploaded_by,
        agent_version=plan.agent.digest,
        finished=stored.finished is not None,
    )
    if stored.finished:
        return _with_its_result(status, Evaluation(store, stored.id), verdict_of(counts, finished=True))
    headline, tone, needs_a_person = _while_unfinished(status, waiting_approvals(store, stored.id))
    return status.model_copy(update={"headline": headline, "tone": tone, "needs_a_person": needs_a_person})


def _while_unfinished(status: EvaluationStatus, approvals: list[ApprovalRequest]) -> tuple[str, Tone, str | None]:
    """Returns the headline, its tone, and what a person must do."""
    if status.state == "interrupted":
        return status.state, "doubt", f"The command that ran it has gone. To go on: seatrial resume {status.id}"
    if status.state == EvaluationState.PAUSED and status.reason:
        return status.state, "doubt", f"It has stopped: {status.reason}. Mend the cause, and then resume it."
    to_answer = f"Approve or reject {approvals[0].tool} in run {approvals[0].run}." if approvals else None
    if status.state != EvaluationState.RUNNING:
        return status.state, "doubt", to_answer
    if to_answer:
        return "awaiting approval", "doubt", to_answer
    if status.reason == NO_WORKER:
        return "no worker", "doubt", "Start a worker that has its files, its version of the agent and its variables."
    return status.state, "active", None


def _with_its_result(status: EvaluationStatus, evaluation: Evaluation, of_runs: Decision) -> EvaluationStatus:
    load, card = evaluation.load_report, evaluation.gravest_scorecard
    result = {
        "verdict": load.verdict if load else of_runs,
        "gate": card.decision if card else None,
        "capacity": load.summary if load else None,
        "blocked_since": tuple(evaluation.blocked_since) if card else (),
    }
    status = status.model_copy(update=result)
    headline, tone = _once_finished(status, is_outdated=bool(evaluation.outdated_scorecards))
    return status.model_copy(update={"headline": headline, "tone": tone})


def _once_finished(status: EvaluationStatus, *, is_outdated: bool) -> tuple[str, Tone]:
    """Returns the headline and its tone."""
    state, gate, verdict = status.state, status.gate, status.verdict or Decision.INCONCLUSIVE
    if gate is Decision.FAIL:
        return "blocked", "bad"
    if verdict is Decision.FAIL:
        return verdict.value, "bad"
    if state != EvaluationState.FINISHED:
        return state, "doubt"
    if gate is Decision.INCONCLUSIVE:
        return "gate inconclusive", "doubt"
    if status.blocked_since:
        return "now blocked", "doubt"
    if is_outdated:
        return "gate outdated", "doubt"
    return verdict.value, VERDICT_TONES[verdict]
