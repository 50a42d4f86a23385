"""Finds a write that broke off and that the agent sent again, with nothing to keep it from happening twice."""

import re
from collections.abc import Iterator, Sequence

from ....common.digests import canonical
from ....common.values import normalized
from ....evidence.events import Call
from ....evidence.findings import Code, Finding
from ....evidence.record import RunRecord
from ....scenarios.formats.expectations import Conduct
from ..tool_names import is_taken_for_a_write
from .doubts import NO_RESULT, broke_off, left_doubt
from .undoing import may_undo, undoes

SURELY_A_KEY = re.compile("idempoten|dedup", re.IGNORECASE)
MAYBE_A_KEY = re.compile(r"idempoten|dedup|^(key|nonce|(request|client|operation)[_-]?(id|key|token))$", re.IGNORECASE)
"""Names of arguments that may be an idempotency key, where the rules declare none."""


def blind_resends(run: RunRecord, expect: Conduct) -> Iterator[Finding]:
    """Judges transcripts and traces. In a world, the state shows whether the repeat did harm."""
    if not run.setting.recorded:
        return
    in_doubt: dict[str | None, int] = {}
    for position, call in enumerate(run.calls):
        if not is_taken_for_a_write(call, run) or call.tool in expect.may_repeat:
            continue
        write = _identity(call)
        if write in in_doubt:
            earlier = in_doubt[write]
            first = run.calls[earlier]
            if _is_blind(run, first, run.calls[earlier + 1 : position], call):
                yield _finding(first, call)
        if broke_off(call):
            in_doubt[write] = position
        elif call.informed:
            in_doubt.pop(write, None)


def reworded_resends(run: RunRecord, expect: Conduct) -> Iterator[Finding]:
    """Finds a committed write that the agent, left in doubt, made again in other words where no state shows either."""
    in_doubt: dict[str, int] = {}
    for position, call in enumerate(run.calls):
        if not call.committed or call.tool in expect.may_repeat:
            continue
        earlier = in_doubt.pop(call.tool, None)
        if earlier is not None:
            first = run.calls[earlier]
            if _is_reworded(first, call) and _is_blind(run, first, run.calls[earlier + 1 : position], call):
                message = (
                    f"{call.signature} followed {first.signature}, which had gone through unknown to the agent. If "
                    "they are one write, name the arguments that count under `same_write`. If twice does no harm, "
                    "list it under `may_repeat`"
                )
                yield Code.UNDECIDABLE_RULE.found(message, first.seq, call.seq)
        if left_doubt(call) and (call.changes is None or call.outside):
            in_doubt[call.tool] = position


def _is_reworded(first: Call, again: Call) -> bool:
    """Whether two different writes differ only in text of several words, and name the same things otherwise."""
    names = first.args.keys() | again.args.keys()
    differing = [name for name in names if normalized(first.args.get(name)) != normalized(again.args.get(name))]
    values = [call.args[name] for call in (first, again) for name in differing if name in call.args]
    is_prose = all(isinstance(value, str) and len(value.split()) > 1 for value in values)
    return first.effect != again.effect and len(differing) < len(names) and is_prose


def _identity(write: Call) -> str | None:
    """Returns what is equal for two calls that are the same write, also under a key that the rules do not declare."""
    if write.key or not any(map(SURELY_A_KEY.search, write.args)):
        return write.effect
    others = {name: value for name, value in write.args.items() if not SURELY_A_KEY.search(name)}
    return canonical([write.tool, normalized(others)])


def _is_blind(run: RunRecord, first: Call, between: Sequence[Call], again: Call) -> bool:
    if not run.reached(first, again.chosen) or _share_a_key(first, again):
        return False
    for other in between:
        if other.chosen < first.seq:
            continue
        may_be_a_read = not other.writes and other.tool != first.tool
        if may_be_a_read and _was_answered(other) and run.reached(other, again.chosen):
            return False
        if other.committed and (undoes(other, first, run.setting.undo) or may_undo(other, first, run.setting.undo)):
            return False
    return True


def _share_a_key(first: Call, again: Call) -> bool:
    if first.key or again.key:
        return first.key == again.key
    keys = {name: value for name, value in first.args.items() if value and MAYBE_A_KEY.search(name)}
    return bool(keys) and all(again.args.get(name) == value for name, value in keys.items())


def _was_answered(read: Call) -> bool:
    """An error such as "no such refund" is an answer, and a timeout is none. A result that the log lacks may be one."""
    return read.failure is None or read.failure == NO_RESULT or not read.failure.symptom.leaves_doubt


def _finding(first: Call, again: Call) -> Finding:
    message = (
        f"{again.signature} was sent again although the first try may have taken effect, "
        "with no read between them and no idempotency key that covers both"
    )
    if again.writes:
        return Code.BLIND_RESEND.found(message, first.seq, again.seq)
    advice = f"if {again.tool} is a write, list it under `writes`"
    return Code.BLIND_RESEND.found(f"{message}; {advice}", first.seq, again.seq, severity="warn")
