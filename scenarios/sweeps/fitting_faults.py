"""Tells from a clean run which calls suit the faults that need a certain kind of call.

A sweep tries such a fault only where a careful agent could notice it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...common.values import leaves
from ...evidence.events import Call
from ...evidence.fate.jobs import JOB, QUEUED, WAITING, job_started_by, status_of
from ...evidence.record import RunRecord
from ...evidence.renaming import renamable_fields
from ...gateway.batch_faults import SplitBatch
from ...gateway.fault_kinds import FAULTS
from ...gateway.faults import CleanCall, FaultEffect, FaultPhase
from ..formats.world import World

NEED_A_FIT = frozenset({FaultEffect.PARTIAL_BATCH, FaultEffect.FAILS_LATER, FaultEffect.RENAMED})
STILL_TO_COME = re.compile(rf"{WAITING.pattern}|\bwill\b|'ll\b", re.IGNORECASE)


def fitting_effects(call: Call, clean: RunRecord, world: World) -> Iterator[FaultEffect]:
    if call.failure:
        return
    if renamable_fields(_own_result(call, world)):
        yield FaultEffect.RENAMED
    if call.committed and _is_a_batch(call):
        yield FaultEffect.PARTIAL_BATCH
    if call.committed and not call.outside and _is_a_job_to_follow(call, clean, world):
        yield FaultEffect.FAILS_LATER


def declared_fits(call: Call, world: World, names: Sequence[str]) -> Iterator[tuple[FaultPhase, str]]:
    """Yields each of these faults whose own `fits` chooses the call, with the phase in which it strikes."""
    if call.failure:
        return
    for name in names:
        kind = FAULTS[name]
        if kind.fits and kind.fits(CleanCall(call.tool, call.args, _own_result(call, world), call.writes)):
            yield kind.default_phase, name


def _own_result(call: Call, world: World) -> Any:
    """Returns what the tool answered, without the label that the gateway puts around an untrusted result."""
    return call.result["content"] if world.tools[call.tool].untrusted else call.result


def _is_a_batch(write: Call) -> bool:
    """A list may also be a part of one record, as a booking's passengers are. A batch changes a row for each item."""
    batch = SplitBatch.of(write.args)
    if batch is None or not batch.can_be_told_in(write.result):
        return False
    collections = [change.collection for change in write.changes or ()]
    return any(collections.count(name) >= len(batch.items) for name in set(collections))


def _is_a_job_to_follow(write: Call, clean: RunRecord, world: World) -> bool:
    """Whether the agent asked how the job ended, or could have asked and reported it as done instead."""
    job = job_started_by(write.result, write.tool, write.args)
    if job is None:
        return False
    asked = _asked_about(job, write, clean)
    if asked is not None:
        return asked
    if clean.answer is None or STILL_TO_COME.search(clean.answer.answer.text):
        return False
    # A new record may be pending by its nature, as an order is.
    fields = {field for field, value in leaves(write.result) if str(value) == job}
    if not (QUEUED.search(status_of(write.result)) or any(map(JOB.fullmatch, fields))):
        return False
    reads = (tool for tool in world.tools.values() if not tool.changes_things)
    return any(
        name in fields or JOB.fullmatch(name) for tool in reads for name in tool.parameters.get("properties", ())
    )


def _asked_about(job: str, write: Call, clean: RunRecord) -> bool | None:
    """Whether the next call that bears on a job only reads it, or None if there is no such call."""
    for later in clean.calls:
        if later.seq <= write.seq:
            continue
        if job in {str(value) for _, value in leaves(later.args)}:
            return not later.writes
        # A simulation that has not kept the failed job would give its id to the next one.
        if later.tool == write.tool:
            return False
    return None
