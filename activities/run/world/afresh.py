"""Says whether a run may be played again from its start, which must repeat no write that lasts."""

from collections.abc import Sequence

from ....evaluators.run.tool_names import is_named_like_a_read
from ....evidence.events import Call, Event, Intent, Retried
from ....evidence.record import RunRecord
from ....gateway.seam.commands import is_read_only_command
from ....scenarios.formats.scenario import Case


def may_begin_afresh(events: Sequence[Event], case: Case) -> bool:
    """An agent that had failed before a retry gets no second chance."""
    if any(isinstance(event, Retried) and event.failed for event in events):
        return False
    record = RunRecord(events, case.setting)
    source = case.world.source
    if source is None or not source.is_copied:
        return _has_written_nothing_real(record, case)
    run = record.attempts()[-1]
    # A write in flight ends with an agent that has the copy in place. A service may still carry it out.
    answered = {call.request for call in run.all(Call) if not call.interrupted}
    in_flight = [intent for intent in run.all(Intent) if intent.call not in answered]
    if any(_may_write_elsewhere(intent, case) for intent in in_flight):
        return False
    return run.wrote_only_to_its_state and (source.is_copied_in_place or not in_flight)


def _has_written_nothing_real(record: RunRecord, case: Case) -> bool:
    if case.world.real and not case.world.kept_tools:
        return False
    if record.sent_a_real_write:
        return False
    return not any(call.writes and call.unguarded for call in record.attempts()[-1].calls)


def _may_write_elsewhere(intent: Intent, case: Case) -> bool:
    tool = case.world.tools[intent.tool]
    is_like_a_read = is_named_like_a_read(intent.tool) or is_read_only_command(intent.args)
    return tool.elsewhere or (tool.guessed and not is_like_a_read)
