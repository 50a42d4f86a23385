"""The models that read an agent's words, behind one protocol."""

import asyncio
import time
from dataclasses import dataclass, field, replace
from typing import Protocol

from ...common.errors import BadInput
from ...evaluators.reading import entailment
from ...evaluators.reading.exam import EXAM, ExamResult, exam_id, marked
from ...evaluators.reading.prompt import ANSWER_SCHEMA, prompt_for, read_answer
from ...evaluators.reading.reader import Question
from ...evidence.events import EndCause, Stance
from ...evidence.store.register import add_entry, entries
from ...gateway.clock import RunClock
from ...gateway.refusal import Halt
from . import local_model
from .live_model import LiveModel, never_paused
from .metering import PROVIDER_DIALECTS, Meter

FAILURE_STANDS = 7 * 24 * 3600
"""The seconds after which a model that failed may take the exam again."""


@dataclass(frozen=True)
class ReaderReply:
    """What a reader made of one question, and what that cost."""

    stance: Stance | None
    """None where the reader broke."""
    reason: str = ""
    tokens: int = 0
    cost: float | None = None
    turned_away: bool = False
    """Whether it was not asked, since it has failed the exam."""


class ModelReader(Protocol):
    """Reads what a message says of a statement. It raises nothing for its own trouble."""

    async def read(self, question: Question) -> ReaderReply: ...


class LocalReader:
    """The entailment model, on this machine."""

    async def read(self, question: Question) -> ReaderReply:
        try:
            return ReaderReply(await asyncio.to_thread(entailment.read, question, local_model.score))
        except BadInput as trouble:
            return ReaderReply(None, str(trouble))


@dataclass
class LanguageModelReader:
    """A provider's model, within the evaluation's caps. It reads only once it has passed the exam."""

    meter: Meter
    name: str
    _spent: list[ReaderReply] = field(default_factory=list)

    async def read(self, question: Question) -> ReaderReply:
        """The reply bears the cost of the exam, if that had to be taken for it."""
        self._spent = []
        try:
            exam = await self._exam_result()
            reply = await self._ask(question, structured=exam.structured) if exam.passed else self._refusal(exam)
        except Halt as trouble:
            reply = ReaderReply(None, str(trouble))
        costs = [each.cost for each in self._spent]
        cost = None if None in costs else sum(filter(None, costs))
        return replace(reply, tokens=sum(each.tokens for each in self._spent), cost=cost)

    def _refusal(self, exam: ExamResult) -> ReaderReply:
        reason = f"it failed the readers' exam, with {exam.wrong} wrong and {exam.abstained} left open"
        return ReaderReply(Stance.UNCLEAR, reason, turned_away=True)

    async def _exam_result(self) -> ExamResult:
        store, subject = self.meter.budget.store, exam_id(self.name)
        async with self.meter.one_at_a_time(subject):
            result = next(entries(store, ExamResult, subject), None)
            if result is None or (not result.passed and time.time() - result.taken > FAILURE_STANDS):
                result = await self._take_exam()
                add_entry(store, subject, result)
            return result

    async def _take_exam(self) -> ExamResult:
        """The first item is asked alone, so that a model which cannot do this at all costs one request."""
        first, *rest = (item.question for item in EXAM)
        structured = True
        try:
            replies = [await self._ask(first, structured=True)]
        except Halt as trouble:
            if trouble.cause is not EndCause.PROVIDER:
                raise
            # Older models and some local servers refuse a schema.
            structured = False
            replies = [await self._ask(first, structured=False)]
        if replies[0].stance is not None:
            asked = (self._ask(question, structured=structured) for question in rest)
            for outcome in await asyncio.gather(*asked, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome
                replies.append(outcome)
        return marked([reply.stance for reply in replies], structured=structured, taken=time.time())

    async def _ask(self, question: Question, *, structured: bool) -> ReaderReply:
        dialect, prompt = PROVIDER_DIALECTS[self.name.partition(":")[0]], prompt_for(question)
        settings = dialect.structured_output(ANSWER_SCHEMA) if structured else {}
        model = LiveModel(self.meter, RunClock(virtual=False), never_paused, self.name, settings)
        reply = await model(prompt)
        answer = read_answer(reply.text)
        stance, reason = (answer.stance, answer.reason) if answer else (None, reply.text)
        self._spent.append(ReaderReply(stance, reason, reply.usage.tokens, model.price(prompt, reply.usage)))
        return self._spent[-1]
