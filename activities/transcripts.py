"""Store a transcript as a judged run."""

from seatrial.activities.judging import consult_judge
from seatrial.activities.metering import Meter
from seatrial.evaluators.transcripts import judge_transcript, record_of
from seatrial.evidence.record import RunRecord
from seatrial.evidence.runlog import RunLog
from seatrial.evidence.store import Assignment, RunId
from seatrial.evidence.transcripts.transcript import MALFORMED, Transcript, Unreadable
from seatrial.evidence.verdicts import RunResult
from seatrial.scenarios.rules import Rules


async def store_transcript(meter: Meter, run: RunId, read: Transcript | Unreadable, rules: Rules) -> RunResult | None:
    """None if it was stored before."""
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
        if not log.events:
            log.append(*record.events)
    except MALFORMED as error:
        record = record_of(read := Unreadable.because(name, error), rules)
        log.append(*record.events)
    await consult_judge(log, RunRecord(log.events, record.setting), rules, meter)
    result = judge_transcript(read, RunRecord(log.events, record.setting), rules, str(run))
    return log.close(result.model_copy(update={"scenario": log.row.scenario}))
