"""Takes an evaluation's runs from assigned to judged, and closes the evaluation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path

from ...common.errors import BadInput
from ...evidence.events import EndCause, Ended, Retried
from ...evidence.findings import VIOLATIONS
from ...evidence.store import approvals, integrity
from ...evidence.store.database import DatabaseError, is_damage, trouble_with_database
from ...evidence.store.evaluations import EvaluationState, RunId, Store, result_of
from ...evidence.store.leases import process_name
from ...evidence.store.runlog import Fenced, RunLog
from ...evidence.store.spend import OPEN_STATES, Budget
from ...evidence.verdicts import Mode, RunResult, Verdict
from ...scenarios.users.rewordings import MARK as REWORDED
from ..connections import Connections
from ..failures import record_failures
from ..messages import EvaluationInput, RunProgress, RunRef
from ..models.metering import Meter
from ..plan import AgentVersion, EvaluationTemplate, Plan, PlanKind, plan_of, played_together
from ..threads import in_thread
from .approvals import others_could_run
from .execution import RunExecution
from .monitor import RunSuspended
from .trials.sweep import extend_sweep
from .world.shared_world import SharedWorldSession

BATCH = 500
"""Runs at a time, or twice the concurrency if that is more. It keeps a history to some thousands of events."""
ERRORS_IN_A_ROW = 3


class EvaluationRunner:
    """Executes the runs of any evaluation in one store, on one worker's connections."""

    def __init__(self, store: Store, connections: Connections) -> None:
        self.store, self.connections = store, connections
        self._meter = lru_cache(maxsize=64)(self._new_meter)

    def meter(self, evaluation: str) -> Meter:
        return self._meter(evaluation, self.store.evaluation(evaluation).raised_caps)

    def next_batch(self, after: RunRef) -> list[int]:
        """Returns the runs to make next. When none is left, a sweep derives more from those that were made."""
        store, name, meter = self.store, after.evaluation, self.meter(after.evaluation)
        if store.evaluation(name).state not in OPEN_STATES:
            return []
        size, last = max(BATCH, 2 * meter.plan.concurrency), meter.plan.caps.runs or math.inf
        answered = approvals.answered_runs(store, name)
        waiting = {question.run for question in approvals.waiting(store, name)}
        # Earlier runs are left where they waited for a person or have been opened again.
        resume_after = None if answered or waiting else after.number
        pending = self._pending(name, meter.plan, resume_after, limit=size + len(waiting))
        allowed = [number for number in dict.fromkeys([*answered, *pending]) if number <= last]
        if pending and not allowed:
            meter.budget.exhaust("runs")
        ready = [number for number in allowed if number not in waiting]
        return (ready or allowed)[:size]

    def _pending(self, evaluation: str, plan: Plan, after: int | None, limit: int) -> list[int]:
        """Returns unjudged runs: those behind `after` that the cap allows, or else any from the start."""
        unjudged = partial(self.store.unjudged, evaluation, limit=limit)
        last = plan.caps.runs or math.inf
        pending = []
        if after is not None:
            pending = [number for number in unjudged(after=after) if number <= last]
        if not pending:
            pending = unjudged()
        if not pending and plan.sweep and not plan.rejudged:
            extend_sweep(self.store, evaluation, plan)
            pending = unjudged()
        if self.store.has_scenarios_with(evaluation, REWORDED):
            # A rewording may be held to what its first wording did.
            first_wordings = [number for number in unjudged(without=REWORDED) if number <= last]
            return first_wordings or pending
        return pending

    async def execute_run(self, ref: RunRef) -> RunProgress:
        """Plays a run and judges it. Any earlier attempt that is still under way is fenced."""
        with self._stopping_for_damage(ref.evaluation):
            return await self.connections.loop.run(self._execute(RunId(ref.evaluation, ref.number)))

    @contextmanager
    def _stopping_for_damage(self, evaluation: str) -> Iterator[None]:
        """Pauses the evaluation if its database is damaged, since Temporal would retry for hours and say nothing."""
        try:
            yield
        except DatabaseError as error:
            if is_damage(error) and (meter := self.meter(evaluation)).can_stop:
                meter.budget.stop(trouble_with_database(error))
            raise

    async def _execute(self, run: RunId) -> RunProgress:
        meter = self.meter(run.evaluation)
        if meter.plan.caps.duration is not None:
            meter.budget.tick()
        state = meter.budget.read().state
        if state == EvaluationState.RUNNING and not self._waits_for_a_person(run):
            judged = await self._play(run, meter)
        else:
            # The worker that had it before may have been killed.
            self.store.forget_claims(run.evaluation, run.number)
            judged = False
        if state != EvaluationState.RUNNING:
            return RunProgress.WAITING if state == EvaluationState.PAUSED else RunProgress.OVER
        if set(approvals.answered_runs(self.store, run.evaluation)) - {run.number}:
            return RunProgress.OVER
        if judged and meter.plan.until_decided and result_of(self.store.run(run)).has(*VIOLATIONS):
            # The gate looks at a violation before another run starts.
            return RunProgress.OVER
        # Runs that are made one at a time on a real system may share its state, so they must not overlap.
        alone = meter.plan.mode is Mode.SYSTEM and meter.plan.concurrency == 1
        gives_way = not (judged or alone) and self._waits_for_a_person(run) and others_could_run(meter.budget)
        return RunProgress.DONE if judged or gives_way else RunProgress.WAITING

    async def _play(self, run: RunId, meter: Meter) -> bool:
        """Returns whether the run is judged. If not, it waits for something, or a later attempt has taken it over."""
        log = RunLog.claim(self.store, run, process_name())
        if log is None:
            return True
        execution, result = RunExecution(log, meter, self.connections), None
        try:
            with suppress(RunSuspended, Fenced):
                await execution.play()
                result = await execution.close()
        finally:
            if result is None:
                log.release()
        if result:
            self._count_errors(execution, result)
        return result is not None

    def _waits_for_a_person(self, run: RunId) -> bool:
        return any(question.run == run.number for question in approvals.waiting(self.store, run.evaluation))

    def _count_errors(self, execution: RunExecution, result: RunResult) -> None:
        """Stops an evaluation whose runs end in errors one after another, unless few are left to lose.

        A run that errs a second time does not count, or a broken scenario would stop every resume.
        """
        meter = execution.meter
        if result.verdict is not Verdict.ERROR:
            meter.errors_in_a_row = 0
        elif not any(isinstance(e, Retried) and e.verdict == Verdict.ERROR for e in execution.log.events):
            meter.errors_in_a_row += 1
        if meter.errors_in_a_row >= ERRORS_IN_A_ROW and meter.can_stop and others_could_run(meter.budget):
            last = next(finding.message for finding in result.findings if finding.severity == "error")
            meter.budget.stop(f"{meter.errors_in_a_row} runs in a row ended in errors, the last with: {last}")
            meter.errors_in_a_row = 0

    async def cancel(self, evaluation: str, reason: str, by: str) -> None:
        """Cancels an evaluation and closes its runs, which fences whoever was executing them."""
        for side in await in_thread(played_together, self.store, evaluation):
            await in_thread(self.store.move, side, EvaluationState.CANCELLED, start=OPEN_STATES, reason=reason, by=by)
        await self.finish(evaluation)

    async def finish(self, evaluation: str) -> None:
        """Closes the runs that were never made, so that they stay in the denominator, and seals the evidence."""
        for side in await in_thread(played_together, self.store, evaluation):
            await self._finish_one(side)

    async def _finish_one(self, evaluation: str) -> None:
        stored = await in_thread(self.store.evaluation, evaluation)
        causes = {EvaluationState.CAPPED: EndCause.CAP, EvaluationState.CANCELLED: EndCause.CANCELLED}
        cause = causes.get(EvaluationState(stored.state), EndCause.HARNESS)
        with self._stopping_for_damage(evaluation):
            await self.close_unjudged(evaluation, cause, stored.reason or "its workflow was lost")
            await in_thread(self._seal, evaluation)

    def _seal(self, evaluation: str) -> None:
        record_failures(self.store, self.meter(evaluation).plan, self.store.failed(evaluation))
        integrity.seal_evaluation(self.store, evaluation)

    def create(self, name: str, document: str, *, may_pass_on: bool = False) -> EvaluationInput:
        """Creates an evaluation from a schedule's template.

        The agent's files may have changed since, so its version is taken anew. A worker without them would take a
        version that no other has, so it raises while it `may_pass_on` the task.
        """
        template = self.store.get(EvaluationTemplate, document)
        if may_pass_on and template.plan.agent.files and not Path(template.plan.directory).is_dir():
            raise BadInput(f"there is no folder {template.plan.directory} here, so {name} is left to another worker")
        agent = AgentVersion.of(template.plan.agent.name, template.plan.agent.declared, Path(template.plan.directory))
        return EvaluationInput.of(
            self.store, template.create(self.store, name, self.store.shared_queue, "a schedule", agent=agent)
        )

    async def close_unjudged(self, evaluation: str, cause: EndCause, detail: str) -> None:
        while numbers := await in_thread(self.store.unjudged, evaluation):
            for number in numbers:
                await self.close_run(RunRef(evaluation, number), cause, detail)

    async def close_run(self, ref: RunRef, cause: EndCause, detail: str) -> None:
        async def close() -> None:
            # Being fenced here means that another command is closing the same run.
            with suppress(Fenced):
                if run := self.claim(RunId(ref.evaluation, ref.number)):
                    run.abandon(Ended(cause=cause, detail=detail))
                    await run.close()

        await self.connections.loop.run(close())

    def claim(self, run: RunId, session: SharedWorldSession | None = None) -> RunExecution | None:
        """Claims a run, whoever is making it."""
        log = RunLog.claim(self.store, run)
        return RunExecution(log, self.meter(run.evaluation), self.connections, session) if log else None

    def _new_meter(self, evaluation: str, raised_caps: str | None) -> Meter:
        store = self.store
        plan, queue = plan_of(store, evaluation), store.evaluation(evaluation).queue
        return Meter(
            plan,
            Budget(store, evaluation, plan.caps),
            self.connections.providers,
            shared=queue.startswith(store.shared_queue),
            can_stop=plan.kind is PlanKind.SCENARIOS and queue != store.rollout_queue,
        )
