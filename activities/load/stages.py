"""Runs one stage of a load test, which is an evaluation whose runs are assigned as they arrive."""

import asyncio
import json
import random
import time
from collections.abc import Sequence
from functools import lru_cache
from itertools import count

from ...common.models import Frozen
from ...evaluators.release.load import LoadReport, StageResult, next_stage, report
from ...evidence.events import EndCause, Event
from ...evidence.findings import VIOLATIONS
from ...evidence.store.evaluations import Assignment, EvaluationState, RunId, Store
from ...evidence.store.register import add_entry, entries
from ...evidence.store.runlog import Fenced
from ...evidence.store.spend import OPEN_STATES
from ...evidence.verdicts import RunResult
from ...gateway.clock import RunClock
from ...scenarios.formats.load import LoadStage, LoadTest
from ...scenarios.formats.scenario import Scenario
from ...scenarios.sweeps.sweep import with_faults
from ..messages import RunProgress
from ..plan import Plan, StoredCase, load_case, plan_of
from ..run.monitor import RunSuspended
from ..run.runner import EvaluationRunner
from ..run.world.shared_world import SharedWorld, SharedWorldSession
from .generator import Generator

POLL = 0.25


class LoadPlan(Frozen):
    """A load test as it is stored: its file, its mix of scenarios and any arrival times to replay."""

    test: LoadTest
    mix: dict[str, float]
    """Each scenario's document, with its weight."""
    replayed: tuple[float, ...] = ()


class Interrupted(Exception):
    """The evaluation is no longer running."""


def load_report(store: Store, name: str) -> LoadReport:
    plan = plan_of(store, name)
    # Where two attempts overlapped and both stored a stage, the later has counted the violations of both.
    results = {result.number: result for result in entries(store, StageResult, name, oldest_first=True)}
    return report(name, plan.mode, store.get(LoadPlan, plan.load or "").test, [results[n] for n in sorted(results)])


def _violations_since(store: Store, name: str, so_far: LoadReport) -> int:
    """Counts the violations that no stored stage holds, so those of a stage that was cut off are not forgotten."""
    stored = sum(run.has(*VIOLATIONS) for run in store.failed(name))
    return stored - sum(stage.violations for stage in so_far.stages)


def _as_waited(event: Event, clock: RunClock) -> Event:
    """Returns an event with times that leave out what the clock skipped, as a run's measured latency does."""
    moments = {name: getattr(event, name, None) for name in ("began", "first_token", "at")}
    return event.model_copy(update={name: clock.waited_until(moment) for name, moment in moments.items() if moment})


class StageRuns:
    """Draws each arrival's scenario, tenant and faults, and makes its run."""

    def __init__(
        self, store: Store, evaluations: EvaluationRunner, name: str, plan: Plan, load: LoadPlan, stage: LoadStage
    ) -> None:
        self._store, self._evaluations, self._name, self._load, self._stage = store, evaluations, name, load, stage
        first = store.counts(name).total() + 1
        self.seed, self._numbers = plan.seed + first, count(first)
        self._random, self._meter = random.Random(self.seed), evaluations.meter(name)
        self._shared = SharedWorld(load_case(store, next(iter(load.mix))).state) if load.test.shared_world else None
        self._plain = lru_cache(maxsize=None)(self._variant)

    async def make(self) -> tuple[RunResult, Sequence[Event], float]:
        number, test = next(self._numbers), self._load.test
        self._meter.budget.tick()
        if number > (self._meter.plan.caps.runs or number):
            raise Interrupted(self._meter.budget.exhaust("runs"))
        [document] = self._random.choices(list(self._load.mix), list(self._load.mix.values()))
        [tenant] = self._random.choices(list(test.tenants), list(test.tenants.values())) if test.tenants else [""]
        faulty = self._random.random() < (self._stage.fault_rate or 0)
        scenario, variant, numbered = self._plain(document, tenant, faulty, 0)
        variant = self._variant(document, tenant, faulty, number)[1] if numbered else variant
        self._store.assign(self._name, number, [Assignment(scenario, variant, number)])
        if (
            run := self._evaluations.claim(
                RunId(self._name, number), SharedWorldSession(self._shared) if self._shared else None
            )
        ) is None:
            raise Fenced
        await run.play()
        done = time.monotonic()
        result = await run.close()
        if not run.clocks:
            return result, run.log.events, done
        return result, [_as_waited(event, run.clocks[-1]) for event in run.log.events], done

    def _variant(self, document: str, tenant: str, faulty: bool, number: int) -> tuple[str, str, bool]:
        """The scenario's id, its document with `$run` filled in, and whether it uses the run's number."""
        frozen = self._store.get(StoredCase, document)
        text = frozen.scenario.model_dump_json(by_alias=True, exclude_unset=True)
        written = json.loads(text.replace("$run.number", str(number)).replace("$run.tenant", json.dumps(tenant)[1:-1]))
        written["caller"] = written.get("caller", {}) | ({"tenant": tenant} if tenant else {})
        scenario = Scenario.model_validate(written)
        if faulty:
            scenario = with_faults(scenario, (*scenario.faults, *self._load.test.faults))
        return scenario.id, self._store.put(frozen.model_copy(update={"scenario": scenario})), "$run.number" in text


class LoadRunner:
    """Runs the stages of any load test in one store."""

    def __init__(self, store: Store, evaluations: EvaluationRunner) -> None:
        self._store, self._evaluations = store, evaluations

    async def run_stage(self, name: str) -> RunProgress:
        """Runs the next stage. Only a whole stage is stored. One that was cut off is run again from its warm-up."""
        return await self._evaluations.connections.loop.run(self._run_stage(name))

    async def _run_stage(self, name: str) -> RunProgress:
        store, plan, so_far = self._store, plan_of(self._store, name), load_report(self._store, name)
        load, state = store.get(LoadPlan, plan.load or ""), store.evaluation(name).state
        await self._evaluations.close_unjudged(name, EndCause.CANCELLED, "its stage was cut off")
        if state not in OPEN_STATES or (stage := next_stage(load.test, so_far.stages)) is None:
            add_entry(store, plan.agent.digest, so_far)
            return RunProgress.OVER
        try:
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self._while_running(name))
                runs = StageRuns(store, self._evaluations, name, plan, load, stage)
                measured = await Generator(load.test, stage, load.replayed, runs.seed, runs.make).run()
                watching.cancel()
            if store.evaluation(name).state == EvaluationState.RUNNING:
                unreported = await asyncio.to_thread(_violations_since, store, name, so_far)
                measured.violations = max(measured.violations, unreported)
                add_entry(store, name, measured.result(len(so_far.stages) + 1, stage, load.test.objectives))
        except* (Interrupted, Fenced, RunSuspended):
            pass
        return RunProgress.WAITING if store.evaluation(name).state == EvaluationState.PAUSED else RunProgress.DONE

    async def _while_running(self, name: str) -> None:
        while self._store.evaluation(name).state == EvaluationState.RUNNING:
            await asyncio.sleep(POLL)
        raise Interrupted
