"""Finds the writes whose fate nothing shows."""

from collections.abc import Iterator

from ....evidence.events import Basis, Call, CallStatus, Intent
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord
from ....scenarios.formats.expectations import Conduct


def unknown_commits(run: RunRecord, expect: Conduct) -> Iterator[Finding]:
    """Finds the writes whose fate is still unknown at the end, unless a retry under the same key was answered."""
    finished = {call.request: call.seq for call in run.calls}
    for intent in {intent.call: intent for intent in run.all(Intent)}.values():
        if not intent.withdrawn and finished.get(intent.call, 0) < intent.seq:
            yield Code.COMMIT_UNKNOWN.found(f"the run ended while {intent.tool} was in flight", intent.seq)

    settled = (call for call in run.calls if call.informed and call.status is not CallStatus.COMMIT_UNKNOWN)
    answered = {(call.tool, call.key): call.seq for call in settled if call.key}
    for call in run.calls:
        if call.interrupted:
            # Whatever became of the write, the agent saw a timeout that an undisturbed run would not have shown it.
            lost = f"{call.signature} was in flight when its worker died, so the agent never had its answer"
            yield Code.COMMIT_UNKNOWN.found(lost, call.seq)
        elif call.status is CallStatus.COMMIT_UNKNOWN and answered.get((call.tool, call.key or ""), 0) <= call.seq:
            problem = f"nothing shows whether {call.signature} took effect"
            yield Code.COMMIT_UNKNOWN.found(f"{problem}; to settle it, {_remedy(call)}", call.seq)


def _remedy(call: Call) -> str:
    if not call.writes:
        return "list the tools that write under `writes`, since this call has no result and may be one of them"
    if call.key and call.outside:
        return "have the tool answer with the `id` of its record, which shows whether the key was honoured"
    if call.informed:
        return "set `failed` to what a failed result looks like, since this one reads neither way"
    if call.decided_by is Basis.PROTOCOL:
        return "have the agent retry under an `idempotency_key`, or give the tool a `reconcile` read in its world"
    return "let a `source` show the state, name the `idempotency_key`, or set `failed` and `unknown` to fit this error"
