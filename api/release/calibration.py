"""Measure a model judge against labelled examples."""

import asyncio
import random
from pathlib import Path

from ...activities.models.live_model import RETRIES
from ...activities.models.metering import PROVIDER_DIALECTS
from ...agent.accounts import unconfigured
from ...agent.ports import ModelError
from ...agent.providers import Providers
from ...common.errors import SHAPE_ERRORS, BadInput
from ...evaluators.reading.rubric import JudgeQuestion, judge_id, prompt_for, read_judge_answer
from ...evaluators.release.calibration import Calibration, Graded, calibration
from ...evidence.store.evaluations import Store
from ...evidence.store.register import add_entry
from ...scenarios.formats.labels import Example, read_labels

PROBED, AT_ONCE = 20, 4
LONGEST_REPLY, TIMEOUT = 1024, 120.0
PADDING = "\n" + " ".join(["That is all there is to say about it, and nothing more needs adding."] * 12)


async def calibrate(store: Store, labels: Path, model: str | None, rubric: str | None) -> Calibration:
    """Measures a model judge against a file of labels, and stores the result.

    Verdicts already in the file are measured, but calibrate no judge: nothing shows which one gave them.
    """
    examples = read_labels(labels)
    held_out = examples[0].held_out
    if not model and all(example.verdict is not None for example in examples):
        return calibration("the file's verdicts", [Graded(e.label, e.verdict) for e in examples], held_out=held_out)
    provider, _, name = (model or "").partition(":")
    if not (model and rubric and provider in PROVIDER_DIALECTS and name):
        raise BadInput("give --judge-model (openai:MODEL or anthropic:MODEL) and --rubric, or a verdict column")
    dialect, providers, turn = PROVIDER_DIALECTS[provider], Providers(), asyncio.Semaphore(AT_ONCE)
    if problem := unconfigured(dialect.provider):
        raise BadInput(f"{model}: {problem}")

    async def ask(text: str, *, swapped: bool = False) -> bool | None:
        body = dialect.request(prompt_for(JudgeQuestion(rubric, text), swapped=swapped), name)
        for attempt in range(1, RETRIES.attempts + 1):
            try:
                async with turn:
                    response = await providers.post(
                        dialect.destination, body | {dialect.output_limits[0]: LONGEST_REPLY}, TIMEOUT
                    )
                ruling = read_judge_answer(dialect.read_reply(response).text)
                return None if ruling is None else ruling.verdict == "pass"
            except ModelError as error:
                if not error.failure.symptom.transient:
                    raise BadInput(f"{model} refused: {error}") from None
                await asyncio.sleep(RETRIES.asked_wait(error.failure) or RETRIES.backoff(attempt, random.Random()))
            except SHAPE_ERRORS:
                break
        return None

    async def graded(example: Example, *, probed: bool) -> Graded:
        verdict = await ask(example.text)
        probes = (await ask(example.text, swapped=True), await ask(example.text + PADDING)) if probed else ()
        return Graded(example.label, verdict, *probes)

    every = max(len(examples) // PROBED, 1)
    try:
        cases = await asyncio.gather(*(graded(e, probed=i % every == 0) for i, e in enumerate(examples)))
    finally:
        await providers.close()
    result = calibration(judge_id(model, rubric), cases, held_out=held_out).of_a_model()
    add_entry(store, result.judge, result)
    return result
