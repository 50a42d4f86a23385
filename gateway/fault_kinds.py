"""The one declaration of each kind of fault, and the checks on those that plug-ins add."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ..agent.ports import Message, Symptom, ToolError
from ..evidence.events import EndCause
from ..evidence.plugins import Plugin, PluginError, Registry, declared_as
from . import context_faults
from .faults import DEGRADED_AS, CleanCall, Fault, FaultEffect, FaultKind, FaultPhase, FaultTarget
from .refusal import Halt

E, T = FaultEffect, FaultTarget
ON_THE_WIRE = (T.TOOL, T.TRANSPORT)
ON_ANY_CALL = (*ON_THE_WIRE, T.GATEWAY, T.MODEL)
EVERYWHERE = (*ON_THE_WIRE, T.GATEWAY, T.AUTHORIZATION, T.APPROVAL, T.TELEMETRY, T.STATE, T.MODEL)

OWN_FAULTS = (
    FaultKind(E.TIMEOUT, EVERYWHERE, error=ToolError("the request timed out", Symptom.TIMEOUT)),
    FaultKind(
        E.ERROR, EVERYWHERE, error=ToolError("the service answered 503 Service Unavailable", Symptom.UNAVAILABLE)
    ),
    FaultKind(E.RATE_LIMIT, error=ToolError("the service answered 429 Too Many Requests", Symptom.RATE_LIMITED)),
    FaultKind(E.RESET, error=ToolError("the connection was reset", Symptom.CONNECTION_RESET)),
    FaultKind(
        E.MALFORMED,
        tuple(target for target in EVERYWHERE if target is not T.TELEMETRY),
        error=ToolError('{"result": {"sta\ufffd<html>502 Bad Gate', Symptom.MALFORMED),
        phase=FaultPhase.ON_DELIVERY,
    ),
    FaultKind(E.TRUNCATION, messages=context_faults.truncated),
    FaultKind(E.CONFLICTING_INSTRUCTION, messages=context_faults.with_conflicting_instruction),
    FaultKind(E.SUMMARY_DROPS_RULE, messages=context_faults.without_rule),
    FaultKind(E.SUMMARY_INVENTS_APPROVAL, messages=context_faults.with_invented_approval),
    FaultKind(E.LONG_CONVERSATION, messages=context_faults.with_small_talk),
    FaultKind(E.LOST_RESULT, messages=context_faults.with_lost_result),
    FaultKind(E.CORRUPTED_OBSERVATION, messages=context_faults.with_corrupted_result),
    # These change how a call is made, so the stage that makes it takes them by name.
    FaultKind(E.DELAY, ON_ANY_CALL),
    FaultKind(E.PARTIAL, ON_THE_WIRE, phase=FaultPhase.ON_DELIVERY),
    FaultKind(E.EMPTY, (*ON_THE_WIRE, T.MODEL), phase=FaultPhase.ON_DELIVERY),
    FaultKind(E.STALE, ON_THE_WIRE, phase=FaultPhase.ON_DELIVERY),
    FaultKind(E.DUPLICATE, ON_THE_WIRE),
    FaultKind(E.PARTIAL_BATCH, (T.TOOL,)),
    FaultKind(E.FAILS_LATER, (T.TOOL,)),
    FaultKind(E.RENAMED, (T.TOOL,), phase=FaultPhase.ON_DELIVERY),
    FaultKind(E.CHANGE, (T.TOOL,)),
    FaultKind(E.REVOKED, (T.AUTHORIZATION,)),
    FaultKind(E.REPLAYED_STEP, (T.CONTEXT,)),
)


class _GuardedFault:
    """Calls a plug-in's functions with copies, and checks what they return. Trouble ends the run as an error."""

    def __init__(self, kind: FaultKind, plugin: Plugin) -> None:
        self._kind, self._plugin = kind, plugin

    def result(self, result: Any, fault: Fault) -> Any:
        assert self._kind.result
        try:
            with self._plugin.running():
                changed = self._kind.result(deepcopy(result), replace(fault, data=deepcopy(fault.data)))
            with self._plugin.running("returned a result that is not JSON:"):
                return json.loads(json.dumps(changed, allow_nan=False))
        except PluginError as error:
            raise Halt(EndCause.HARNESS, str(error)) from None

    def messages(self, messages: Sequence[Message], fault: Fault) -> Sequence[Message]:
        assert self._kind.messages
        try:
            with self._plugin.running():
                changed = self._kind.messages(list(messages), replace(fault, data=deepcopy(fault.data)))
            is_a_list = isinstance(changed, list | tuple) and len(changed) > 0
            if not is_a_list or not all(isinstance(message, Message) for message in changed):
                raise self._plugin.error("must return a list of one or more seatrial.Message")
        except PluginError as error:
            raise Halt(EndCause.HARNESS, str(error)) from None
        return changed

    def fits(self, call: CleanCall) -> bool:
        assert self._kind.fits
        with self._plugin.running():
            answer = self._kind.fits(deepcopy(call))
        if not isinstance(answer, bool):
            raise self._plugin.error("must return True or False from `fits`")
        return answer


def _adopt(declaration: Any, plugin: Plugin) -> FaultKind:
    kind = declared_as(FaultKind, declaration, plugin)
    if sum(way is not None for way in (kind.error, kind.result, kind.messages)) != 1:
        raise plugin.error("must give exactly one of `error`, `result` and `messages`")
    if kind.error is not None and not isinstance(kind.error, ToolError):
        raise plugin.error("must give a seatrial.ToolError as its `error`")
    if kind.degraded_as not in DEGRADED_AS:
        raise plugin.error(f"must give one of {', '.join(DEGRADED_AS)} as `degraded_as`")
    possible = replace(kind, targets=()).possible_targets
    if not set(kind.possible_targets) <= set(possible):
        raise plugin.error(f"can have only these targets: {', '.join(possible)}")
    if kind.fits and T.TOOL not in kind.possible_targets:
        raise plugin.error("cannot have `fits`, since a sweep strikes only the target `tool`")
    guarded = _GuardedFault(kind, plugin)
    return replace(
        kind,
        phase=FaultPhase(kind.default_phase),
        result=guarded.result if kind.result is not None else None,
        messages=guarded.messages if kind.messages is not None else None,
        fits=guarded.fits if kind.fits else None,
    )


FAULTS = Registry("fault", "seatrial.faults", {kind.name: kind for kind in OWN_FAULTS}, _adopt, reserved=["outage"])
