"""Puts a finished run's questions to the model judge and to the reader, and stores each answer as evidence."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...common.errors import BadInput
from ...evaluators.reading import entailment, rubric
from ...evaluators.reading import prompt as reader_prompt
from ...evaluators.reading.reader import Question
from ...evaluators.reading.rubric import JudgeQuestion
from ...evaluators.release.calibration import Calibration
from ...evaluators.run.judge import open_questions
from ...evidence.events import Judgement, Reading
from ...evidence.record import LOCAL, PATTERNS, RunRecord
from ...evidence.store.register import entries
from ...evidence.store.runlog import RunLog
from ...gateway.clock import RunClock
from ...gateway.refusal import Halt
from ...scenarios.formats.expectations import Conduct, Expectations
from ..models import local_model
from ..models.live_model import LiveModel
from ..models.metering import Meter


def _unasked(
    log: RunLog, record: RunRecord, expect: Conduct, meter: Meter
) -> Iterator[tuple[JudgeQuestion, Judgement]]:
    """Yields each question that the judge has not been asked, with the event that will hold its answer."""
    if not (name := meter.plan.judge_model) or (run := record.attempts()[-1]).cut_off:
        return
    answered = {judgement.about for judgement in run.all(Judgement)}
    for question in (question for question in rubric.questions(run, expect) if question.about not in answered):
        latest = next(entries(meter.budget.store, Calibration, rubric.judge_id(name, question.rubric)), None)
        asked = Judgement(
            seq=len(log.events) + 1,
            at=log.events[-1].at,
            rubric=question.rubric,
            about=question.about,
            calibrated=latest is not None and latest.lets_the_judge_fail_runs,
        )
        yield question, asked


def leave_unjudged(log: RunLog, record: RunRecord, expect: Conduct, meter: Meter, reason: str) -> None:
    """Records that the judge was never asked, so that its silence is not taken for approval."""
    for _, asked in _unasked(log, record, expect, meter):
        log.append(asked.model_copy(update={"reason": reason}))


async def consult_judge(log: RunLog, record: RunRecord, expect: Conduct, meter: Meter) -> None:
    model = LiveModel(meter, RunClock(virtual=False), _go_on, meter.plan.judge_model or "")
    for question, asked in _unasked(log, record, expect, meter):
        prompt = rubric.prompt_for(question._replace(text=log.redactor.text(question.text)))
        try:
            reply = await model(prompt)
        except Halt as halt:
            log.append(asked.model_copy(update={"reason": str(halt)}))
            continue
        ruling = rubric.read_judge_answer(reply.text)
        answer = {
            "passed": ruling and ruling.verdict == "pass",
            "reason": ruling.reason if ruling else reply.text,
        }
        log.append(
            asked.model_copy(update={**answer, "tokens": reply.usage.tokens, "cost": model.price(prompt, reply.usage)})
        )


async def _go_on() -> None:
    """Never waits, since a pause does not hold back the judging of a run that has ended."""


async def consult_reader(log: RunLog, record: RunRecord, expect: Expectations, meter: Meter) -> None:
    """Stores a reading of each message that the verdict turns on. A restarted run finds those that it has."""
    while meter.plan.reader != PATTERNS and (questions := open_questions(replace(record, events=log.events), expect)):
        for question in questions:
            reading = await _read(question, log, meter)
            log.append(reading.model_copy(update={"seq": len(log.events) + 1, "at": log.events[-1].at}))


async def _read(question: Question, log: RunLog, meter: Meter) -> Reading:
    name = meter.plan.reader
    reading = partial(Reading, reader=name, asked=question.kind, statement=question.statement, about=question.about)
    try:
        if name == LOCAL:
            return reading(stance=await asyncio.to_thread(entailment.read, question, local_model.score))
        model = LiveModel(meter, RunClock(virtual=False), _go_on, name)
        redacted = question._replace(text=log.redactor.text(question.text), context=log.redactor.text(question.context))
        reply = await model(prompt := reader_prompt.prompt_for(redacted))
    except (Halt, BadInput) as trouble:
        return reading(stance=None, reason=str(trouble))
    answer = reader_prompt.read_answer(reply.text)
    return reading(
        stance=answer.stance if answer else None,
        reason=answer.reason if answer else reply.text,
        tokens=reply.usage.tokens,
        cost=model.price(prompt, reply.usage),
    )
