"""Puts a finished run's open questions to a reader, and stores each answer as evidence."""

from collections.abc import Sequence
from dataclasses import replace

from ...agent.accounts import unconfigured
from ...common.digests import digest
from ...evaluators.reading.reader import Question
from ...evaluators.run.judge import open_questions
from ...evidence.events import Event, Reading, Stance
from ...evidence.record import LOCAL, PATTERNS, RunRecord, is_language_model
from ...evidence.store.runlog import RunLog
from ...evidence.verdicts import Mode
from ...scenarios.formats.expectations import Expectations
from ..plan import Plan, PlanKind
from .metering import PROVIDER_DIALECTS, Meter
from .reader_kinds import READERS
from .reader_requests import provider_of
from .readers import FunctionReader, LanguageModelReader, ModelReader

MOST_REMEMBERED = 10_000


async def consult_reader(
    log: RunLog, record: RunRecord, expect: Expectations, meter: Meter, recorded: Sequence[Event] = ()
) -> None:
    """Stores a reading of each message that the verdict turns on. A restarted run finds those that it has.

    `recorded` holds the events of the run that this one replays or judges again.
    """
    plan = meter.plan
    by_default = plan.reader == PATTERNS
    name = _own_model(record, plan) if by_default else plan.reader
    if name is None:
        return
    earlier = {
        each.question: each for each in recorded if isinstance(each, Reading) and each.stance and not each.trouble
    }
    # Nothing shows the warnings of a live trace, so they are not worth a request.
    with_facts = plan.mode is not Mode.PRODUCTION
    while questions := open_questions(replace(record, events=log.events), expect, with_facts=with_facts):
        for question in questions:
            key = _digest_of(_redacted(question, log), _with_version(name, plan))
            if key in earlier:
                reading = earlier[key]
            elif by_default and recorded:
                reading = _reading(question, name, Stance.UNCLEAR)
            else:
                reading = await _read_once(question if name == LOCAL else _redacted(question, log), name, key, meter)
            place = {"seq": len(log.events) + 1, "at": log.events[-1].at, "about": question.about}
            log.append(reading.model_copy(update=place | {"statement": question.statement, "by_default": by_default}))


def _with_version(reader: str, plan: Plan) -> str:
    """What one version of a plug-in has read is no answer of another's."""
    version = plan.plugins.get(READERS.key(reader))
    return f"{reader} of {version}" if version else reader


def _own_model(record: RunRecord, plan: Plan) -> str | None:
    """Returns the model that wrote the agent's last reply, if that may be asked what patterns leave unclear."""
    if not plan.own_model_reads or plan.kind is PlanKind.LOAD_TEST:
        return None
    if plan.agent.form in PROVIDER_DIALECTS:
        return plan.agent.declared.run
    return next((step.model for step in reversed(record.steps) if step.model), None)


async def _read_once(question: Question, name: str, key: str, meter: Meter) -> Reading:
    async with meter.one_at_a_time(key):
        if key in meter.readings:
            return meter.readings[key]
        reading = (await _read(question, name, meter)).model_copy(update={"question": key})
        if not reading.trouble and reading.stance:
            meter.readings[key] = reading.model_copy(update={"tokens": 0, "cost": 0.0})
        if len(meter.readings) > MOST_REMEMBERED:
            del meter.readings[next(iter(meter.readings))]
        return reading


async def _read(question: Question, name: str, meter: Meter) -> Reading:
    """A reader that nobody asked for can neither make a run an error, nor pause or end its evaluation."""
    by_default = meter.plan.reader == PATTERNS
    if by_default and (problem := unconfigured(provider_of(name))):
        return _reading(question, name, Stance.UNCLEAR).model_copy(update={"trouble": problem})
    paying = replace(meter, can_stop=False, optional=True) if by_default else meter
    reply = await _reader_named(name, paying).read(question)
    told: dict[str, object] = {"reason": reply.reason, "tokens": reply.tokens, "cost": reply.cost, "facts": reply.facts}
    if reply.turned_away:
        told["trouble"] = reply.reason
    elif reply.stance is None and (by_default or question.kind == "facts"):
        told |= {"stance": Stance.UNCLEAR, "trouble": "it gave no answer"}
    return _reading(question, name, reply.stance).model_copy(update=told)


def _reader_named(name: str, meter: Meter) -> ModelReader:
    if is_language_model(name):
        return LanguageModelReader(meter, name)
    return FunctionReader(name, meter.plan.plugins)


def _reading(question: Question, name: str, stance: Stance | None) -> Reading:
    return Reading(reader=name, asked=question.kind, statement=question.statement, about=question.about, stance=stance)


def _redacted(question: Question, log: RunLog) -> Question:
    text, statement, context = map(log.redactor.text, (question.text, question.statement, question.context))
    return question._replace(text=text, statement=statement, context=context)


def _digest_of(question: Question, reader: str) -> str:
    return digest([reader, question.kind, question.statement, question.context, question.text])
