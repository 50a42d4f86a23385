"""Store a transcript as a judged run."""

from dataclasses import replace

from ...common.errors import SHAPE_ERRORS, Undecidable
from ...evaluators.run.transcripts import judge_transcript, record_of
from ...evidence.record import RunRecord
from ...evidence.store.evaluations import Assignment, RunId
from ...evidence.store.runlog import RunLog
from ...evidence.transcripts.transcript import Transcript, Unreadable
from ...evidence.verdicts import RunResult
from ...scenarios.formats.rules import Rules
from ..models.metering import Meter
from .checks import consult_checks
from .judging import consult_judge, consult_reader


async def store_transcript(meter: Meter, run: RunId, read: Transcript | Unreadable, rules: Rules) -> RunResult | None:
    """Judges and stores a transcript. Returns the result, or None if it was stored before."""
    store = meter.budget.store
    name, trial = (read.name, read.trial) if isinstance(read, Transcript) else (read.place, 1)
    store.assign(
        run.evaluation,
        run.number,
        [Assignment(name.encode(errors="replace").decode().replace("\0", ""), "", trial)],
    )
    if (log := RunLog.claim(store, run)) is None:
        return None
    try:
        record = record_of(read, rules)
        # Personal data is masked too, but telling customers their own address is no leak.
        masked = {**dict.fromkeys(rules.personal, "personal data"), **record.setting.sensitive}
        log.protect(replace(record.setting, sensitive=masked))
        if not log.events:
            log.append(*record.events)
    except (*SHAPE_ERRORS, Undecidable) as error:
        record = record_of(read := Unreadable.because(name, error), rules)
        log.append(*record.events)
    record = RunRecord(log.events, replace(record.setting, reader=meter.plan.reader))
    await consult_checks(log, record, rules, meter.plan, {})
    await consult_judge(log, record, rules, meter)
    await consult_reader(log, record, rules.expectations, meter)
    result = judge_transcript(read, RunRecord(log.events, record.setting), rules, str(run))
    return log.close(result.model_copy(update={"scenario": log.row.scenario}))
