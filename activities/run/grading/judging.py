"""Puts a finished run's questions to the model judge, and stores each answer as evidence."""

from collections.abc import Iterator

from ....evaluators.reading import rubric
from ....evaluators.reading.rubric import JudgeQuestion
from ....evaluators.release.calibration import Calibration
from ....evidence.events import Judgement
from ....evidence.record import RunRecord
from ....evidence.store.register import entries
from ....evidence.store.runlog import RunLog
from ....gateway.clock import RunClock
from ....gateway.refusal import Halt
from ....scenarios.formats.expectations import Conduct
from ...models.live_model import LiveModel, never_paused
from ...models.metering import Meter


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
    model = LiveModel(meter, RunClock(virtual=False), never_paused, meter.plan.judge_model or "")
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
