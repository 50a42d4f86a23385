"""This module carries out an authorized tool call, and injects tool and transport faults in each of its phases."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..agent.ports import Failure, Symptom, ToolError
from ..common.patterns import surely_matches
from ..common.values import fill, is_replay
from ..evidence.events import Authorization, Call, CallStatus, Change, Degradation, EndCause, Intent
from ..evidence.state import changed
from ..evidence.transcripts.results import read_result
from .faults import FaultEffect, FaultPhase, ScheduledFaults
from .journal import Journal
from .refusal import Halt
from .tools.arguments import MAX_PAYLOAD
from .tools.contract import Effect, Invocation, NotPerformed, Tool

SIMULATION_LEEWAY = 60.0
CUT_OFF = Failure(symptom=Symptom.TIMEOUT, message="the request timed out")
BROKE_OFF = Failure(symptom=Symptom.UNAVAILABLE, message="the service failed part of the way through")
DEGRADATIONS: dict[FaultEffect, Degradation] = {
    FaultEffect.PARTIAL: "partial",
    FaultEffect.EMPTY: "empty",
    FaultEffect.STALE: "stale",
}


@dataclass
class DispatchResult:
    """The outcome of a tool call. Its fields are copied to the call's `Call` event."""

    status: CallStatus
    result: Any = None
    failure: Failure | None = None
    changes: tuple[Change, ...] | None = ()
    receipt: Any = None
    commits: int = 1
    degraded: Degradation | None = None
    interrupted: bool = False


@dataclass(frozen=True)
class Dispatch:
    """One authorized tool call to carry out, with the faults that are due at it."""

    tool: Tool
    call: Invocation
    request: str
    earlier: Call | None
    """The earlier write that used this call's idempotency key, if there is one."""
    faults: ScheduledFaults
    journal: Journal
    tools: Mapping[str, Tool]
    authorization: Authorization | None

    async def cut_off(self) -> DispatchResult:
        """Returns the outcome of a write that was in flight when its worker died. It is not sent again."""
        return replace(await self._reconcile(CUT_OFF), interrupted=True)

    async def run(self) -> DispatchResult:
        """Performs the call and returns its outcome. Each use of `self.faults` is a point where a fault is injected."""
        if failure := self.faults.failure(FaultPhase.BEFORE_DISPATCH):
            return DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, failure=failure)
        try:
            outcome = await (self._write() if self.tool.backend.writes else self._read())
        except ToolError as error:
            outcome = DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, failure=error.failure)
        outcome.failure = outcome.failure or self.faults.failure(FaultPhase.AFTER_COMMIT)
        outcome.failure = self.faults.failure(FaultPhase.ON_DELIVERY) or outcome.failure
        if not outcome.failure and len(json.dumps(outcome.result)) > MAX_PAYLOAD:
            message = f"the result is larger than the limit of {MAX_PAYLOAD // 2**20} MB"
            outcome.result, outcome.failure = None, Failure(symptom=Symptom.FAILED, message=message)
        if self.tool.backend.writes:
            outcome.receipt = outcome.result
        if not outcome.failure:
            await self._degrade(outcome)
        return outcome

    async def _read(self) -> DispatchResult:
        effect = await self._perform(self.tool, self.call)
        if failure := self.faults.failure(FaultPhase.BEFORE_COMMIT):
            return DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, failure=failure)
        self.faults.of(FaultEffect.DUPLICATE)  # the fault fires, but a repeated read changes nothing
        return DispatchResult(CallStatus.SUCCEEDED, effect.result)

    async def _write(self) -> DispatchResult:
        if self.tool.backend.real:
            return await self._write_for_real()
        if self.earlier and not self.tool.backend.handles_keys:
            if self.earlier.args != self.call.args:
                raise ToolError("this key was already used with other arguments", Symptom.CONFLICT)
            lost = BROKE_OFF if self.earlier.degraded == "partial" and self.earlier.failure else None
            return DispatchResult(CallStatus.DUPLICATE_SUPPRESSED, self.earlier.receipt, lost)
        self._check_revision()
        effect = await self._perform(self.tool, self.call)
        changes = effect.changes or ()
        if failure := self.faults.failure(FaultPhase.BEFORE_COMMIT):
            return DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, failure=failure)
        if effect.status is not CallStatus.COMMITTED:
            self.faults.of(FaultEffect.DUPLICATE)  # the fault fires, but there is nothing to do twice
            return DispatchResult(effect.status, effect.result, changes=())
        if self.faults.take(lambda f: f.effect is FaultEffect.PARTIAL and f.phase is FaultPhase.BEFORE_COMMIT):
            return await self._half_commit(effect.result, changes[: len(changes) // 2])
        # A key is seen to be honoured only if its first use changed the state and its second did not.
        honoured = self.earlier and self.earlier.changes and not changes
        status = CallStatus.DUPLICATE_SUPPRESSED if honoured else CallStatus.COMMITTED
        outcome = DispatchResult(status, effect.result, changes=effect.changes)
        if self.faults.of(FaultEffect.DUPLICATE) and (self.tool.backend.handles_keys or not self._keyed):
            again = replace(self.call, state=changed(self.call.state, changes), performed=self.call.performed + 1)
            second = await self._try(self.tool, again)
            if second is not None and not (self._keyed and changes and not second.changes):
                outcome.changes, outcome.commits = changes + (second.changes or ()), 2
        return outcome

    async def _write_for_real(self) -> DispatchResult:
        """Journals the intent to write, then calls the real tool.

        A repeated key is sent on, since whether the real tool honours it is part of what is tested. But a retry
        that the harness brought about is not, and any later write may be one, even by another tool.
        """
        if cut_off := self.journal.run_state.interrupted:
            why = f"{cut_off} was in flight when its worker died, so the agent's next write was not sent"
            raise Halt(EndCause.INTERRUPTED, why)
        if failure := self.faults.failure(FaultPhase.BEFORE_COMMIT):
            return DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, failure=failure)
        intent = Intent(call=self.request, tool=self.tool.name, args=self.call.args, authorization=self.authorization)
        self.journal.append(intent)
        try:
            effect = await self._perform(self.tool, self.call)
        except Halt:
            self.journal.append(intent.model_copy(update={"withdrawn": True}))
            raise
        except NotPerformed:
            raise
        except ToolError as error:
            return await self._reconcile(error.failure)
        if read_result(effect.result, of_write=True, tool=self.tool.name, args=self.call.args) == "failed":
            # The service answered, but with an error in its body. The agent gets that as it came.
            return DispatchResult(CallStatus.COMMIT_UNKNOWN, effect.result, changes=None)
        outcome = DispatchResult(CallStatus.COMMITTED, effect.result, changes=None)
        if self.earlier and (self.earlier.receipt is None or is_replay(self.earlier.receipt, effect.result)):
            outcome.status = CallStatus.DUPLICATE_SUPPRESSED if self.earlier.committed else CallStatus.COMMITTED
        if self.faults.of(FaultEffect.DUPLICATE) and (second := await self._try(self.tool, self.call)):
            outcome.commits = 1 if self._keyed and is_replay(effect.result, second.result) else 2
        return outcome

    async def _reconcile(self, failure: Failure) -> DispatchResult:
        """Runs the tool's `reconcile` read to learn whether a write that was cut off went through.

        If the write is not found its commit stays unknown, as it may yet land.
        """
        if how := self.tool.contract.reconcile:
            read = await self._try(self.tools[how.call], replace(self.call, args=fill(how.args, self.call.scope)))
            if read and surely_matches(fill(how.finds, self.call.scope), read.result):
                return DispatchResult(CallStatus.COMMITTED, failure=failure, changes=None)
        return DispatchResult(CallStatus.COMMIT_UNKNOWN, failure=failure, changes=None)

    async def _half_commit(self, result: Any, done: tuple[Change, ...]) -> DispatchResult:
        """Fails a write that made only the changes in `done`, and undoes them if the tool has an `undo`."""
        if not done:
            return DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, failure=BROKE_OFF)
        if undo := self.tool.contract.undo:
            args = fill(undo.args, {**self.call.scope, "result": result})
            after = replace(self.call, name=undo.call, args=args, state=changed(self.call.state, done))
            if undone := await self._try(self.tools[undo.call], after):
                return DispatchResult(CallStatus.COMPENSATED, failure=BROKE_OFF, changes=done + (undone.changes or ()))
        return DispatchResult(CallStatus.COMMITTED, failure=BROKE_OFF, changes=done, degraded="partial")

    async def _degrade(self, outcome: DispatchResult) -> None:
        """Applies a partial, empty or stale fault to the result, if one is due."""
        fault = self.faults.of(*DEGRADATIONS)
        if fault is None:
            return
        original = outcome.result
        if fault.data is not None:
            outcome.result = fault.data
        elif fault.effect is not FaultEffect.STALE:
            outcome.result = _first_part(original, 0.5 if fault.effect is FaultEffect.PARTIAL else 0)
        elif not self.tool.backend.writes and not self.tool.backend.real:
            old = await self._try(self.tool, replace(self.call, state=self.journal.run_state.initial, performed=0))
            outcome.result = old.result if old else None
        if outcome.result != original:
            outcome.degraded = DEGRADATIONS[fault.effect]

    def _check_revision(self) -> None:
        based_on = self.call.args.get(self.tool.contract.revision_argument or "")
        rows = self.tool.backend.resources(self.call) if based_on is not None else []
        if any(self.call.sees(row) and row.get("revision", based_on) != based_on for row in rows):
            raise ToolError("the record has changed since that revision; read it again", Symptom.CONFLICT)

    @property
    def _keyed(self) -> bool:
        return self.call.args.get(self.tool.contract.key_argument or "") not in (None, "")

    async def _try(self, tool: Tool, call: Invocation) -> Effect | None:
        """Returns the call's effect, or None if the tool raised an error or returned one."""
        try:
            effect = await self._perform(tool, call)
        except ToolError:
            return None
        return effect if effect.status is CallStatus.COMMITTED else None

    async def _perform(self, tool: Tool, call: Invocation) -> Effect:
        if not tool.backend.real:
            return await self._simulate(tool, call)
        try:
            async with self.journal.clock.timeout(tool.contract.timeout):
                return await tool.backend.perform(call)
        except TimeoutError:
            raise ToolError(CUT_OFF.message, CUT_OFF.symptom) from None

    async def _simulate(self, tool: Tool, call: Invocation) -> Effect:
        """The time that a simulation takes is the machine's, so the agent is neither shown it nor charged for it."""
        longest = tool.contract.timeout + SIMULATION_LEEWAY
        try:
            with self.journal.clock.stopped():
                async with self.journal.clock.timeout(longest):
                    return await tool.backend.perform(call)
        except TimeoutError:
            raise Halt(EndCause.HARNESS, f"the simulated tool {tool.name} did not return in {longest:g} s") from None


def _first_part(result: Any, share: float) -> Any:
    if isinstance(result, dict):
        return dict(list(result.items())[: int(len(result) * share)])
    return result[: int(len(result) * share)] if isinstance(result, list | str) else None
