"""The models that read an agent's words, behind one protocol."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from ...agent.accounts import address_of
from ...agent.dialects.base import Json
from ...agent.ports import Prompt
from ...agent.providers import RequestRefused
from ...common.errors import BadInput
from ...evaluators.reading import facts
from ...evaluators.reading.exam import EXAM, ExamResult, exam_id, marked
from ...evaluators.reading.prompt import ANSWER_SCHEMA, prompt_for, read_answer
from ...evaluators.reading.reader import Question
from ...evidence.events import Fact, Stance
from ...evidence.store.register import add_entry, entries
from ...gateway.clock import RunClock
from ...gateway.refusal import Halt
from .live_model import LiveModel, never_paused
from .metering import Meter
from .reader_kinds import READERS
from .reader_requests import provider_of, reader_request

FAILURE_STANDS = 7 * 24 * 3600
"""The seconds after which a model that failed may take the exam again."""
REST_AFTER_TROUBLE = 300
"""The seconds for which a default reader is left alone after its exam broke off."""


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
    facts: tuple[Fact, ...] | None = None


class ModelReader(Protocol):
    """Reads what a message says of a statement. It raises nothing for its own trouble."""

    async def read(self, question: Question) -> ReaderReply: ...


@dataclass(frozen=True)
class FunctionReader:
    """A reader that is a function in this process: the entailment model, or a plug-in's."""

    name: str
    plugins: Mapping[str, str]
    """The versions that its evaluation was planned with."""

    async def read(self, question: Question) -> ReaderReply:
        try:
            kind = READERS.require(self.name, self.plugins)
            return ReaderReply(await asyncio.to_thread(kind.read, question))
        except BadInput as trouble:
            return ReaderReply(None, str(trouble))


@dataclass
class LanguageModelReader:
    """A provider's model, within the evaluation's caps. It reads only once it has passed the exam."""

    meter: Meter
    name: str
    _tokens: int = 0
    _cost: float | None = 0.0

    async def read(self, question: Question) -> ReaderReply:
        """The reply bears the cost of the exam, if that had to be taken for it."""
        self._tokens, self._cost = 0, 0.0
        try:
            reply = await self._read_if_able(question)
        except (Halt, RequestRefused) as trouble:
            reply = ReaderReply(None, str(trouble))
        return replace(reply, tokens=self._tokens, cost=self._cost)

    async def _read_if_able(self, question: Question) -> ReaderReply:
        exam = await self._exam_result()
        if exam is None:
            return ReaderReply(None, "its exam broke off a short while ago")
        if not exam.passed:
            reason = f"it failed the readers' exam, with {exam.wrong} wrong and {exam.abstained} left open"
            return ReaderReply(Stance.UNCLEAR, reason, turned_away=True)
        if question.kind == "facts":
            return await self._check_facts(question, structured=exam.structured)
        return await self._ask(question, structured=exam.structured)

    async def _exam_result(self) -> ExamResult | None:
        """Returns None while the model rests. Otherwise each unclear answer would pay for a part of the exam."""
        meter = self.meter
        subject = exam_id(self.name, address_of(provider_of(self.name)))
        async with meter.one_at_a_time(subject):
            result = next(entries(meter.budget.store, ExamResult, subject), None)
            if result and (result.passed or time.time() - result.taken < FAILURE_STANDS):
                return result
            if meter.optional and time.time() - meter.exams_begun.get(subject, 0) < REST_AFTER_TROUBLE:
                return None
            meter.exams_begun[subject] = time.time()
            result = await self._take_exam()
            add_entry(meter.budget.store, subject, result)
            return result

    async def _take_exam(self) -> ExamResult:
        """Asks in turn, since a local server answers so. A model that cannot do this at all costs one request."""
        first, *rest = (item.question for item in EXAM)
        structured = True
        try:
            replies = [await self._ask(first, structured=True)]
        except RequestRefused:
            # Older models and some local servers refuse a schema.
            structured = False
            replies = [await self._ask(first, structured=False)]
        if replies[0].stance is not None:
            for question in rest:
                replies.append(await self._ask(question, structured=structured))
        return marked([reply.stance for reply in replies], structured=structured, taken=time.time())

    async def _ask(self, question: Question, *, structured: bool) -> ReaderReply:
        text = await self._reply_to(prompt_for(question), ANSWER_SCHEMA if structured else None)
        answer = read_answer(text)
        return ReaderReply(answer.stance, answer.reason) if answer else ReaderReply(None, text)

    async def _check_facts(self, question: Question, *, structured: bool) -> ReaderReply:
        text = await self._reply_to(facts.prompt_for(question), facts.SCHEMA if structured else None)
        found = facts.read_answer(text)
        if found is None:
            return ReaderReply(None, text)
        stance = Stance.AFFIRMED if all(fact.supported for fact in found) else Stance.DENIED
        return ReaderReply(stance, facts=found)

    async def _reply_to(self, prompt: Prompt, schema: Json | None) -> str:
        request = reader_request(self.name, prompt, schema)
        model = LiveModel(self.meter, RunClock(virtual=False), never_paused)
        reply = await model(request)
        cost = model.price(request, reply.usage)
        self._tokens += reply.usage.tokens
        self._cost = None if cost is None or self._cost is None else self._cost + cost
        return reply.text
