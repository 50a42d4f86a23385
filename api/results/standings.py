"""How each run stands. A run that has not reached its end is stored as indeterminate, but is not called so."""

import time
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache

from ...activities.plan import Plan, PlanKind, owner_of_workflow
from ...evidence.findings import Code
from ...evidence.store import approvals
from ...evidence.store.evaluations import EvaluationState, RunId, Store, StoredEvaluation, result_of
from ...evidence.verdicts import RunResult, Verdict

SILENT_FOR = 5.0


class RunStanding(StrEnum):
    """A run's verdict, or else how far it has come."""

    PASS = "pass"
    FAIL = "fail"
    INDETERMINATE = "indeterminate"
    ERROR = "error"
    CUT_SHORT = "cut_short"
    """A cap or a cancellation ended it after it had begun to act. What it had done stays done."""
    NOT_MADE = "not_made"
    AWAITING_APPROVAL = "awaiting_approval"
    UNDER_WAY = "under_way"
    TO_RESUME = "to_resume"
    """It has begun, and nobody is making it now."""
    TO_COME = "to_come"

    @property
    def words(self) -> str:
        return self.replace("_", " ")

    @property
    def is_open(self) -> bool:
        return self in (
            RunStanding.AWAITING_APPROVAL,
            RunStanding.UNDER_WAY,
            RunStanding.TO_RESUME,
            RunStanding.TO_COME,
        )

    @property
    def is_a_verdict(self) -> bool:
        return self in (RunStanding.PASS, RunStanding.FAIL, RunStanding.INDETERMINATE, RunStanding.ERROR)


def is_abandoned(store: Store, stored: StoredEvaluation) -> bool:
    """Whether an evaluation counts as running, although the command that ran it has gone."""
    if stored.state != EvaluationState.RUNNING or stored.queue.startswith(store.shared_queue):
        return False
    attended = stored.attended
    if store.get(Plan, stored.plan).until_decided:
        attended = owner_of_workflow(store, stored.id).attended
    return time.time() - max(attended, stored.created) > SILENT_FOR


def standing_once_closed(run: RunResult) -> RunStanding:
    if run.verdict is not Verdict.INDETERMINATE or not run.has(Code.NOT_RUN):
        return RunStanding(run.verdict.value)
    return RunStanding.CUT_SHORT if run.calls or run.tokens else RunStanding.NOT_MADE


@dataclass(frozen=True)
class Standings:
    """How the runs of one evaluation stand now."""

    store: Store
    stored: StoredEvaluation

    def of(self, run: RunResult) -> RunStanding:
        if run.is_closed:
            return standing_once_closed(run)
        return self._begun.get(RunId.parse(run.id).number, RunStanding.TO_COME)

    def counted(self, verdicts: Counter[str | None]) -> dict[RunStanding, int]:
        """Takes the store's count of each verdict. It leaves out the standings that no run has."""
        store, stored = self.store, self.stored
        counts = Counter({RunStanding(verdict): count for verdict, count in verdicts.items() if verdict})
        if counts[RunStanding.INDETERMINATE]:
            ended = _ended_early_once(store, stored.id, stored.seal) if stored.seal else _ended_early(store, stored.id)
            counts[RunStanding.INDETERMINATE] -= ended.total()
            counts.update(ended)
        if verdicts[None]:
            counts.update(self._begun.values())
            counts[RunStanding.TO_COME] = verdicts[None] - len(self._begun)
        return {standing: counts[standing] for standing in RunStanding if counts[standing] > 0}

    @cached_property
    def _begun(self) -> dict[int, RunStanding]:
        """The runs that have begun and are not judged, by their numbers."""
        store, stored = self.store, self.stored
        is_running = stored.state == EvaluationState.RUNNING and not is_abandoned(store, stored)
        # A load test's runs are all made by its generator, and name no worker.
        is_load_test = store.get(Plan, stored.plan).kind is PlanKind.LOAD_TEST
        begun = {}
        for number, is_held in store.begun_runs(stored.id).items():
            begun[number] = RunStanding.UNDER_WAY if is_running and (is_held or is_load_test) else RunStanding.TO_RESUME
        for question in approvals.waiting(store, stored.id):
            begun[question.run] = RunStanding.AWAITING_APPROVAL
        return begun


def _ended_early(store: Store, evaluation: str) -> Counter[RunStanding]:
    rows = store.runs(evaluation, verdicts=[Verdict.INDETERMINATE], mentioning=Code.NOT_RUN.value)
    standings = (standing_once_closed(result_of(row)) for row in rows)
    return Counter(standing for standing in standings if not standing.is_a_verdict)


@lru_cache(maxsize=4096)
def _ended_early_once(store: Store, evaluation: str, seal: str) -> Counter[RunStanding]:
    """Reads a sealed evaluation only once, since its runs do not change."""
    return _ended_early(store, evaluation)
