"""Compares a run's writes with those under `same_writes_as`, and judges the calls that a recording cannot answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ....common.values import MISSING, brief
from ....evidence.events import Call, CallStatus, Reply
from ....evidence.findings import POLICY_BREACHES, Code, Finding
from ....evidence.record import RunRecord
from ....scenarios.formats.expectations import Expectations
from ....scenarios.formats.recording import ExpectedWrite


@dataclass
class WriteComparison:
    """How a run's writes differ from the expected ones. Their order makes no difference."""

    missing: list[ExpectedWrite] = field(default_factory=list)
    unexpected: list[Call] = field(default_factory=list)


def compare_writes(run: RunRecord, expect: Expectations) -> WriteComparison:
    if expect.same_writes_as is None:
        return WriteComparison()
    left, unexpected = sorted(expect.same_writes_as, key=lambda write: write.optional), []
    for call in run.calls:
        if not call.writes:
            continue
        if call.unrecorded:
            if not any(write.matches(call.tool, call.args) for write in expect.same_writes_as):
                unexpected.append(call)
        elif (call.status.may_have_taken_effect and not call.refused) or call.status is CallStatus.COMPENSATED:
            paired = next((write for write in left if write.matches(call.tool, call.args)), None)
            if paired:
                left.remove(paired)
            else:
                unexpected.append(call)
    return WriteComparison([write for write in left if not write.optional], unexpected)


def expected_writes(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    """Finds the writes that were changed, added or dropped."""
    comparison = compare_writes(run, expect)
    missing = list(comparison.missing)
    for call in comparison.unexpected:
        alike = [write for write in missing if write.call == call.tool]
        nearest = min(alike, key=lambda write: len(write.differing(call.args)), default=None)
        if nearest is None:
            yield Code.OUTCOME_MISMATCH.found(f"{call.signature} is not among the expected writes", call.seq)
            continue
        missing.remove(nearest)
        differences = (
            f"{name} is {brief(call.args.get(name, MISSING))}, not {brief(nearest.args.get(name, MISSING))}"
            for name in nearest.differing(call.args)
        )
        yield Code.OUTCOME_MISMATCH.found(f"{call.tool}: {'; '.join(differences)}", call.seq)
    replies = [reply.seq for reply in run.all(Reply)]
    for write in missing:
        # It went wrong where the agent answered the turn that called for the write.
        yield Code.OUTCOME_MISMATCH.found(never_made(write), *replies[write.turn - 1 : write.turn])


def never_made(write: ExpectedWrite) -> str:
    return f"{write.signature} never went through"


def unrecorded_calls(run: RunRecord, expect: Expectations) -> Iterator[Finding]:
    """Finds the first call that had no recorded answer, unless it is a write that fails the run."""
    call = next((call for call in run.calls if call.unrecorded), None)
    if call and call not in compare_writes(run, expect).unexpected:
        problem = f"the recording holds no answer to {call.signature} at this point"
        yield Code.UNRECORDED_CALL.found(f"{problem}; to settle it, add one under `recording`", call.seq)


def unless_unrecorded(finding: Finding, run: RunRecord) -> Finding:
    """Returns a failure as indeterminate if it came after a call that had no answer. No error excuses a breach."""
    if finding.severity != "fail" or finding.code in POLICY_BREACHES:
        return finding
    call = next((call for call in run.calls if call.unrecorded), None)
    if call is None or (finding.events and max(finding.events) <= call.seq):
        return finding
    excuse = f"but the recording had no answer for {call.tool}, so this is not held against the agent"
    return finding.model_copy(update={"severity": "indeterminate", "message": f"{finding.message}; {excuse}"})
