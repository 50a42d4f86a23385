"""The activities of a rollout. Each is short, is safe to repeat, and reads the rollout from the store by its name."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ...common.errors import BadInput
from ...evaluators.rollout.state import RolloutState
from ...evidence.store.evaluations import EvaluationState, Store
from ...evidence.store.rollout import inbox
from ...evidence.store.spend import OPEN_STATES
from ..failures import record_rollback
from ..messages import EvaluationInput
from ..plan import PlanKind, plan_of
from ..run.runner import EvaluationRunner
from ..threads import in_thread
from . import commands, notices, stages, traffic
from .messages import Chore, ChoreResult, Command, RolloutStep, SteeringRequest
from .safety import EVALUATING, not_evaluated_alert
from .sources import guards, rounds, traces
from .steps import step_of
from .stored import StoredRollout
from .troubles import cause_of, reporting_trouble

T = TypeVar("T")
BENIGN = ApplicationErrorCategory.BENIGN
"""Keeps a failure that the rollout reports itself out of the worker's log."""


class RolloutActivities:
    """The activities that `RolloutWorkflow` calls."""

    def __init__(self, store: Store, evaluations: EvaluationRunner) -> None:
        self._store, self._evaluations = store, evaluations
        self._readers = defaultdict[str, stages.EvidenceReader](stages.EvidenceReader)

    @activity.defn(name="admit")
    async def admit(self, name: str) -> RolloutStep:
        """Asks the release gate, and proves that this worker can drive the router."""
        return await self._on(name, self._look)

    @activity.defn(name="evaluate_stage")
    async def evaluate_stage(self, name: str) -> RolloutStep:
        """Reads the router back, evaluates the evidence, and advances, holds or rolls back."""
        return await self._on(name, self._look)

    @activity.defn(name="set_weight")
    async def set_weight(self, name: str) -> ChoreResult:
        """Raises until the router reads back the stage's weight, or the rollout has ended."""
        state = await self._on(name, lambda rollout: traffic.move_traffic(rollout).fresh().state)
        if state.router_error and not state.ending:
            raise ApplicationError(f"the router is failing: {state.router_error}", category=BENIGN)
        return ChoreResult(news=True)

    @activity.defn(name="judge_traces")
    async def judge_traces(self, name: str) -> ChoreResult:
        """Only a workflow from an earlier release asks for this. The watchdog judges the traces."""
        return ChoreResult()

    @activity.defn(name="read_guards")
    async def read_guards(self, name: str) -> ChoreResult:
        return await self._chore(name, Chore.GUARDS, guards.read_due_guards)

    @activity.defn(name="plan_probes")
    async def plan_probes(self, name: str) -> ChoreResult:
        """Takes in the rounds of probes and shadow runs that have finished, and creates those that are due."""

        def plan(rollout: StoredRollout) -> ChoreResult:
            began = time.time()
            wanted, before, after = rounds.due(rollout), rollout.state, rollout.fresh()
            probes_rest = began < rounds.next_probe(after) < math.inf
            return ChoreResult(
                news=_rounds_done(before) != _rounds_done(after.state),
                again_in=max(rounds.next_probe(after) - time.time(), 0.01) if probes_rest else None,
                evaluations=tuple(EvaluationInput.of(self._store, stored) for stored in wanted),
            )

        return await self._chore(name, Chore.PROBES, plan)

    @activity.defn(name="announce")
    async def announce(self, name: str) -> ChoreResult:
        """Raises while the webhook does not take the decisions."""
        if not await self._on(name, notices.announce):
            raise ApplicationError("the notification webhook is failing", category=BENIGN)
        return ChoreResult()

    @activity.defn(name="steer")
    async def steer(self, name: str, command: Command, request: SteeringRequest) -> RolloutStep:
        try:
            return await self._on(name, lambda rollout: step_of(commands.steer(rollout, command, request).fresh()))
        except BadInput as refusal:
            raise ApplicationError(str(refusal), non_retryable=True, category=BENIGN) from None

    @activity.defn(name="wind_up")
    async def finalize(self, name: str) -> None:
        """Enters a rollback in the failure registry, and closes the evaluations that the rollout began."""
        store, rollout = self._store, await self._on(name, lambda rollout: rollout)
        if not rollout.settled:
            return
        await in_thread(traces.judge_last_traces, rollout)
        record_rollback(rollout)
        inbox.discard(store, name)
        for stored in store.unfinished(f"{rounds.prefix(rollout)}."):
            if plan_of(store, stored).kind is not PlanKind.AUDIT:
                store.move(stored, EvaluationState.CANCELLED, start=OPEN_STATES, reason="its rollout has ended")
            await self._evaluations.finish(stored)
        self._readers.pop(name, None)
        await self.announce(name)
        rollout.mark_finalized()

    def _look(self, rollout: StoredRollout) -> RolloutStep:
        """A look that fails is reported and not raised, so that the chores still learn what is due."""
        began = time.time()
        try:
            if not traffic.out_of_step(rollout):
                rollout = traffic.move_traffic(rollout)
            rollout = stages.evaluate_stage(stages.admit(rollout), self._readers[rollout.id])
        except Exception as error:
            rollout.troubled(EVALUATING, not_evaluated_alert(rollout, cause_of(rollout, error)))
        else:
            rollout.troubled(EVALUATING, None).mark_evaluated(began)
        return step_of(rollout.fresh())

    async def _chore(self, name: str, chore: Chore, work: Callable[[StoredRollout], T]) -> T:
        return await self._on(name, lambda rollout: reporting_trouble(rollout, chore, work))

    async def _on(self, name: str, work: Callable[[StoredRollout], T]) -> T:
        return await in_thread(lambda: work(StoredRollout.get(self._store, name)))


def _rounds_done(state: RolloutState) -> tuple[int, int]:
    return state.rounds, state.shadowed.requests
