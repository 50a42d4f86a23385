"""Has models read or judge a sample of live traces, under a cap. Without their word, a trace is judged by patterns."""

import asyncio
import time
from dataclasses import dataclass, field, replace

from ....agent.providers import Providers
from ....common.formatting import format_number, plural
from ....common.models import Frozen, RegisterEntry
from ....common.values import brief
from ....evidence.events import Judgement, Reading
from ....evidence.record import RunRecord
from ....evidence.store import register
from ....evidence.store.database import DatabaseError
from ....evidence.store.evaluations import EvaluationState, RunId, Store
from ....evidence.store.runlog import Fenced, RunLog
from ....evidence.store.spend import Amount, Budget, spent_by
from ....evidence.verdicts import RunResult
from ....scenarios.formats.rules import Rules
from ....transcripts.transcript import Transcript, Unreadable
from ...models.metering import PROVIDER_DIALECTS, Meter
from ...models.prices import tariff_in
from ...models.reading import consult_reader
from ...plan import Plan
from ...run.grading.judging import consult_judge
from ...run.grading.transcripts import open_transcript

LONGEST_FOR_A_TRACE = 20.0
"""It is less than the time for which a trace is claimed, after which another process would judge it too."""
LONGEST_FOR_A_BATCH = 30.0
"""After so long, the rest of a batch goes without the models, since a violation may be waiting behind it."""
REST = 60.0
"""How long the models are left alone after they have used up a trace's time."""


class ModelSample(Frozen):
    """The share of conversations that go to models. The plan names the models, with their caps and prices."""

    share: float
    plan: Plan


class ReadTrace(RegisterEntry):
    """A trace of the sample that was judged with the models."""

    stored_as = "ReadTrace"

    run: str


class MissedTrace(RegisterEntry):
    """A trace of the sample that was judged without the models, since they failed or were too slow."""

    stored_as = "MissedTrace"

    run: str


class ModelUse(Frozen):
    """How many traces the models have read, and what that has cost."""

    sample: float
    read: int
    missed: int
    """Traces of the sample for which the models gave no answer."""
    model_calls: int
    tokens: int
    cost: float | None
    """None unless each model has a price."""
    stopped: str | None
    """Why no more traces are read, such as a cap."""

    @property
    def summary(self) -> str:
        spent = f"{plural(self.model_calls, 'call')} and {plural(self.tokens, 'token')}"
        cost = "" if self.cost is None else f", which cost {format_number(self.cost, 4)}"
        missed = f" They gave no answer for {self.missed:,} more." if self.missed else ""
        stopped = f" They read no more, since {self.stopped}." if self.stopped else ""
        read = f"Models read {plural(self.read, 'trace')}, from a sample of {format_number(100 * self.sample)}%"
        return f"{read}, with {spent}{cost}.{missed}{stopped}"


@dataclass
class TraceModels:
    """The models' part in judging one batch of traces.

    Their spending and counts are stored under `name`. All versions share the cap, so it stops them all at once.
    """

    store: Store
    name: str
    sample: ModelSample | None
    trouble: str | None = None
    """Says of the latest such trace why it went without the models, although it is in the sample."""
    missed: set[RunId] = field(default_factory=set)
    """The traces of the sample that went without the models, also for want of budget."""
    _seconds: float = 0.0

    async def store_trace(
        self, plan: Plan, run: RunId, read: Transcript | Unreadable, rules: Rules, conversation: str | None
    ) -> RunResult | None:
        """Judges and stores a trace. Returns the result, or None if it was stored before.

        With no `conversation`, it is in no sample.
        """
        opened = await open_transcript(self.store, plan, run, read, rules)
        if opened is None:
            return None
        is_legible = isinstance(opened.read, Transcript) and not opened.read.blind
        if self.sample and conversation and is_legible and self._draw(conversation) < self.sample.share:
            setting = replace(opened.setting, reader=self.sample.plan.reader)
            if await self._consult(self.sample.plan, opened.log, RunRecord(opened.log.events, setting), rules):
                return opened.close(RunRecord(opened.log.events, setting))
            self.missed.add(run)
        own_events = [event for event in opened.log.events if not isinstance(event, Judgement | Reading)]
        return opened.close(RunRecord(own_events, opened.setting))

    def use(self) -> ModelUse | None:
        if self.sample is None:
            return None
        plan = self.sample.plan
        stored = self.store.evaluation(self._evaluation) if self.store.has(self._evaluation) else None
        spent = spent_by(stored) if stored else Amount()
        paid_for = [model.split(":", 1) for model in (plan.reader, plan.judge_model or "") if ":" in model]
        tariffs = (
            tariff_in(self.store, self._evaluation, plan.prices, PROVIDER_DIALECTS[provider].provider, model)
            for provider, model in paid_for
        )
        return ModelUse(
            sample=self.sample.share,
            read=register.count(self.store, ReadTrace, self.name),
            missed=register.count(self.store, MissedTrace, self.name),
            model_calls=spent.model_calls,
            tokens=spent.tokens,
            cost=spent.cost if stored and all(tariffs) else None,
            stopped=stored.reason if stored else None,
        )

    @property
    def _evaluation(self) -> str:
        """An evaluation with no runs, which holds the spending."""
        return f"{self.name}.models"

    def _draw(self, conversation: str) -> float:
        """Returns a number from 0 to 1. It is keyed, and so tells nothing of the arm that a router's hash chose."""
        return int(self.store.keys.sign("sample", conversation)[:12], 16) / 16**12

    async def _consult(self, plan: Plan, log: RunLog, record: RunRecord, rules: Rules) -> bool:
        """Returns whether the models answered every question about a trace."""
        spent = self.store.create(self._evaluation, self.store.put(plan), self.store.shared_queue)
        if spent.state != EvaluationState.RUNNING:
            self._note(log, spent.reason or f"{spent.id} is {spent.state}")
            return False
        if spent.not_before > time.time() + 1:
            why: str | None = "they are left alone for a while after a failure"
        elif self._seconds >= LONGEST_FOR_A_BATCH:
            why = "they cannot keep up with the traffic; lower the sample"
        else:
            meter = Meter(plan, Budget(self.store, spent.id, plan.caps), Providers(), shared=True)
            why = await self._ask(meter, log, record, rules)
        if why is None:
            register.add_entry(self.store, self.name, ReadTrace(run=str(log.run)))
            return True
        register.add_entry(self.store, self.name, MissedTrace(run=str(log.run)))
        self._note(log, why)
        return False

    async def _ask(self, meter: Meter, log: RunLog, record: RunRecord, rules: Rules) -> str | None:
        """Stores the models' answers in the log. Returns what went wrong, if any is missing."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(LONGEST_FOR_A_TRACE):
                await consult_judge(log, record, rules, meter)
                await consult_reader(log, record, rules.expectations, meter)
        except TimeoutError:
            meter.budget.back_off(REST)
            return f"they gave no answer within {LONGEST_FOR_A_TRACE:g} s"
        except (DatabaseError, Fenced):
            raise
        except Exception as error:
            # A local model can raise anything, and the trace must be judged all the same.
            return f"asking them fails with {type(error).__name__}: {error}"
        finally:
            self._seconds += time.monotonic() - began
            await meter.providers.close()
        for event in log.events:
            if isinstance(event, Judgement) and event.passed is None:
                return f"the judge gave no verdict: {event.reason}"
            if isinstance(event, Reading) and (event.stance is None or event.trouble):
                return f"the reader gave no answer: {event.reason}"
        return None

    def _note(self, log: RunLog, why: str) -> None:
        self.trouble = f"{log.run}, which was judged without the models, since {brief(log.redactor.text(why), 300)}"
