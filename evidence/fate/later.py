"""Brings the fates of a run's writes up to date with what turned up after each had ended.

A stored call is never changed. This is done each time that a run is judged.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...common.values import leaves
from ..events import Basis, Call, CallStatus, Change, Sight
from .jobs import STOPPED, UNDER_WAY, job_named_by, may_start_a_job, reports_in, status_of
from .reports import ResultRules
from .results import asked_stems, parsed, read_result


def with_later_reads(calls: Sequence[Call], rules: ResultRules) -> list[Call]:
    """Gives each write that left its work to a job the end that a later read showed of that job."""
    settled = list(calls)
    waiting: defaultdict[str, list[int]] = defaultdict(list)
    written_to: set[str] = set()
    for position, call in enumerate(calls):
        if call.writes:
            written_to |= waiting.keys() & {str(value) for _, value in leaves(call.args)}
            job = job_named_by(parsed(call.receipt))
            is_answered_again = call.status is CallStatus.DUPLICATE_SUPPRESSED and job in waiting
            if job and (_awaits_a_job(call) or is_answered_again):
                waiting[job].append(position)
            continue
        if not waiting or call.degraded:
            continue
        for job, report in reports_in(call.failure.message if call.failure else call.result, call.args):
            for write in waiting.get(job, ()):
                # What the agent itself went on to cancel or reject had been done first, as an order was placed.
                if job in written_to and (
                    calls[write].status is CallStatus.COMMITTED or STOPPED.search(status_of(report))
                ):
                    continue
                status = _end_of_job(calls[write], report, rules)
                settled[write] = _after_the_job(calls[write], status, settled[write])
    return settled


def _awaits_a_job(write: Call) -> bool:
    if write.status is CallStatus.COMMITTED and not write.changes:
        return may_start_a_job(parsed(write.receipt), write.args)
    return write.status is CallStatus.ACCEPTED


def _end_of_job(write: Call, report: Any, rules: ResultRules) -> CallStatus | None:
    """Returns `ACCEPTED` while the job is under way, and None if the report reads neither way."""
    status = status_of(report)
    if UNDER_WAY.search(status):
        return CallStatus.ACCEPTED
    # A read that fails has not shown that the job did.
    if isinstance(report, str) and read_result(report, of_write=False) == "failed":
        return None
    stopped = STOPPED.search(status)
    if stopped and stopped[0].lower()[:5] not in asked_stems(write.tool, write.args):
        return CallStatus.FAILED_BEFORE_COMMIT
    reading = read_result(report, of_write=True, tool=write.tool, args=write.args)
    if reading == "failed" or rules.says_failed(report):
        return CallStatus.FAILED_BEFORE_COMMIT
    return CallStatus.COMMITTED if reading == "worked" else None


def _after_the_job(write: Call, status: CallStatus | None, so_far: Call) -> Call:
    if status is None or (status is CallStatus.COMMITTED and write.status is CallStatus.DUPLICATE_SUPPRESSED):
        return so_far
    if status is CallStatus.ACCEPTED and so_far.status is not CallStatus.ACCEPTED:
        return so_far
    return write.model_copy(update={"status": status, "decided_by": Basis.LATER_READ})


def with_final_state(calls: Sequence[Call], late: Sequence[Change]) -> list[Call]:
    """Weighs the writes that were not seen to change a real state, once that has settled.

    `late` holds the changes that were not seen around any call.
    """
    unseen = [call for call in calls if _may_land_late(call)]
    if not late:
        return [_with_nothing_landed(call, calls) if _may_land_late(call) else call for call in calls]
    return [_with_late_changes(call, calls, late, len(unseen) == 1) if _may_land_late(call) else call for call in calls]


def _may_land_late(call: Call) -> bool:
    if not call.writes or call.changes or call.outside:
        return False
    refused_by_state_alone = call.status is CallStatus.FAILED_BEFORE_COMMIT and call.decided_by is Basis.STATE
    return call.status.may_have_taken_effect or (refused_by_state_alone and call.sight is Sight.PARTIAL)


def _with_nothing_landed(write: Call, calls: Sequence[Call]) -> Call:
    """A write that was answered and left no trace did nothing, unless its tool may work where the state does not show.

    One that was never answered may land at any time, so the state cannot clear it.
    """
    if write.status is not CallStatus.COMMIT_UNKNOWN or write.decided_by is not Basis.RESULT:
        return write
    alike = [call for call in calls if call.tool == write.tool]
    shows_in_the_state = any(call.changes for call in alike)
    failed_for_good = write.failure is not None and not any(call.committed for call in alike)
    if shows_in_the_state or failed_for_good:
        return write.model_copy(update={"status": CallStatus.FAILED_BEFORE_COMMIT, "decided_by": Basis.STATE})
    return write


def _with_late_changes(write: Call, calls: Sequence[Call], late: Sequence[Change], is_the_only_one: bool) -> Call:
    """Late changes may be this write's, so having seen none around it shows nothing."""
    usual = {change.collection for call in calls if call.tool == write.tool for change in call.changes or ()}
    own = tuple(change for change in late if change.collection in usual or not usual)
    if not own:
        return _with_nothing_landed(write, calls)
    if write.status is CallStatus.COMMIT_UNKNOWN and is_the_only_one:
        return write.model_copy(update={"status": CallStatus.COMMITTED, "decided_by": Basis.STATE, "changes": own})
    if write.status is CallStatus.FAILED_BEFORE_COMMIT:
        return write.model_copy(update={"status": CallStatus.COMMIT_UNKNOWN, "decided_by": Basis.RESULT})
    return write.model_copy(update={"changes": None})
