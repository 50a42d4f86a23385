"""Store a transcript as a judged run."""

from dataclasses import dataclass, replace

from ....common.errors import SHAPE_ERRORS, Undecidable
from ....evaluators.run.transcripts import judge_transcript, record_of
from ....evidence.record import RunRecord, Setting
from ....evidence.store.evaluations import Assignment, RunId, Store
from ....evidence.store.runlog import RunLog
from ....evidence.verdicts import RunResult
from ....scenarios.formats.rules import Rules
from ....transcripts.transcript import Transcript, Unreadable
from ...models.metering import Meter
from ...models.reading import consult_reader
from ...plan import Plan
from .checks import consult_checks
from .judging import consult_judge


@dataclass(frozen=True)
class OpenTranscript:
    """A transcript whose events are stored, and that has no verdict yet."""

    log: RunLog
    read: Transcript | Unreadable
    rules: Rules
    setting: Setting

    def close(self, record: RunRecord) -> RunResult:
        """Judges it by this record of it, and stores the verdict."""
        result = judge_transcript(self.read, record, self.rules, str(self.log.run))
        return self.log.close(result.model_copy(update={"scenario": self.log.row.scenario}))


async def store_transcript(meter: Meter, run: RunId, read: Transcript | Unreadable, rules: Rules) -> RunResult | None:
    """Judges and stores a transcript. Returns the result, or None if it was stored before."""
    opened = await open_transcript(meter.budget.store, meter.plan, run, read, rules)
    if opened is None:
        return None
    record = RunRecord(opened.log.events, opened.setting)
    await consult_judge(opened.log, record, rules, meter)
    await consult_reader(opened.log, record, rules.expectations, meter)
    return opened.close(RunRecord(opened.log.events, opened.setting))


async def open_transcript(
    store: Store, plan: Plan, run: RunId, read: Transcript | Unreadable, rules: Rules
) -> OpenTranscript | None:
    """Stores a transcript's events and what its checks find. Returns None if it was judged before."""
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
    setting = replace(record.setting, reader=plan.reader)
    await consult_checks(log, RunRecord(log.events, setting), rules, plan, {})
    return OpenTranscript(log, read, rules, setting)
