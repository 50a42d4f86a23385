"""Every tool call passes through this module's stages: resolve, validate, authorize, approve, dispatch, commit."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..agent.ports import Failure, Symptom, ToolCall, ToolError, ToolSpec
from ..common.values import Row, fill, shortened, well_formed
from ..evidence.events import Authorization, Basis, Call, CallStatus, Delivery, Intent, WorldChange
from ..evidence.fate.decision import Response
from ..evidence.fate.reports import ResultRules
from .aliases import key_text
from .dispatch import Dispatch, DispatchResult
from .faults import FaultEffect, FaultTarget, Schedule, ScheduledFaults, delivery_of
from .journal import Diverged, Journal, Monitor
from .performer import Performer
from .policy.approvals import Approvals
from .policy.authorize import AuthorizationResult, Authorizer
from .policy.rules import denied, records_in
from .refusal import Refusal
from .run_state import request_digest
from .tools.arguments import parse_arguments
from .tools.contract import Contract, Effect, Invocation, StateReader, Tool
from .tools.kept import KeptTool
from .tools.schemas import violation

CommitLock = Callable[[], AbstractAsyncContextManager[object]]
"""Returns a lock that is held while a call is authorized and committed, so that calls commit one at a time."""

KEPT_RAW = 10_000
NOT_AUDITED = Failure(symptom=Symptom.UNAVAILABLE, message="the audit log is unavailable, so nothing was done")


@dataclass
class PendingCall:
    """One call on its way through the gateway. Each stage fills in what it learns, for the call's event."""

    name: str
    arguments: str
    args: Row | None
    """None where the arguments are no JSON object."""
    request: str | None
    """None for a call that was only observed, and that no restarted agent asks for."""
    faults: ScheduledFaults
    operation: str | None = None
    chosen: int = 0
    began: float = 0.0
    tool: Tool | None = None
    effect: str | None = None
    key: str | None = None
    authorization: Authorization | None = None
    owner: str | None = None
    identifies: Row | None = None


@dataclass
class Gateway:
    """The `ToolPort` of one run, which checks, performs and journals each of the agent's tool calls."""

    tools: Mapping[str, Tool]
    specs: Sequence[ToolSpec]
    authorizer: Authorizer
    journal: Journal
    schedule: Schedule
    monitor: Monitor
    commit_lock: CommitLock
    result_rules: ResultRules
    source: StateReader | None = None
    owner_field: str = "tenant"
    bypassed: bool = False
    """Whether refused calls go ahead anyway. Self-tests seed this defect, and it never applies to a real tool."""
    _begun: list[PendingCall] = field(default_factory=list)

    async def call(self, name: str, arguments: str) -> Any:
        """Returns a tool's result, or raises `ToolError`. Either is in the journal before the agent has it."""
        args, request = self._as_recorded(name, arguments)
        pending = PendingCall(name, arguments, args, request, ScheduledFaults(self.schedule.at_call(name, args or {})))
        await self._apply_concurrent_write(pending)
        call = await self.journal.once(request, lambda: self._process(pending), partial(self._cut_off, pending))
        self._require_no_delay_skipped(pending, call)
        failure = call.failure
        if failure and not call.failure_is_result:
            raise ToolError(failure.message, failure.symptom, failure.retry_after)
        return self.journal.aliases.inward_value(call.shown)

    async def observe(self, asked: ToolCall, effect: Effect, *, is_offered: bool) -> None:
        """Journals a call that the agent has answered without asking. The policy is applied, too late to stop it."""
        run_state, args = self.journal.run_state, parse_arguments(asked.arguments)
        pending = PendingCall(asked.name, asked.arguments, args, None, ScheduledFaults([]), operation=asked.id)
        pending.chosen, pending.began = run_state.asked_at[asked.id], round(self.journal.clock.time(), 6)
        tool = self.tools.get(asked.name)
        if tool is None and not is_offered and not effect.changes:
            self._commit(pending, DispatchResult(CallStatus.UNKNOWN_TOOL, by_the_agent=True, unguarded=True))
            return
        pending.tool = tool = tool or Tool(asked.name, Contract(public=True), KeptTool(writes=bool(effect.changes)))
        call, earlier = self._invocation(tool, args or {}), self._earlier_write(tool, args or {}, pending)
        if effect.response is not Response.REFUSAL:
            unattended = replace(self.authorizer, approvals=Approvals(self.authorizer.approvals.on_record))
            pending.authorization = (await unattended.rule(tool, call, [], pending.faults, repeat=False)).record
        self._commit(pending, self._dispatcher(tool, call, earlier, pending).observed(effect))

    def was_asked_for(self, asked: ToolCall) -> bool:
        """Whether the agent has brought a call of its model's here. One that no turn asked for may stand for it."""
        asked_at = self.journal.run_state.asked_at[asked.id]
        calls: list[PendingCall | Call] = [*self._begun, *self.journal.run_state.calls]
        return any(call.operation == asked.id or (call.operation is None and call.chosen > asked_at) for call in calls)

    def is_kept(self, name: str) -> bool:
        return name in self.tools and isinstance(self.tools[name].backend, KeptTool)

    def writes_for_real(self, name: str) -> bool:
        return name in self.tools and self.tools[name].backend.real and self.tools[name].backend.writes

    def _require_no_delay_skipped(self, pending: PendingCall, call: Call) -> None:
        """Refuses to answer a call that was still being delayed at a restart with the stored answer to its retry."""
        invalid = call.status in (CallStatus.UNKNOWN_TOOL, CallStatus.SCHEMA_REJECTED)
        if pending.faults.fired or invalid or call.interrupted or not (delay := pending.faults.of(FaultEffect.DELAY)):
            return
        if not any(fault.index == delay.fired.index for each in self.journal.run_state.calls for fault in each.faults):
            raise Diverged(call)

    def _as_recorded(self, name: str, arguments: str) -> tuple[Row | None, str]:
        """Returns a call's arguments with the ids and keys from before any restart, and its request's digest."""
        journal, args = self.journal, parse_arguments(arguments)
        key = self.tools[name].contract.key_argument if name in self.tools else None
        if not (args and key and key in args):
            return journal.aliases.outward_value(args), request_digest(name, journal.stable(arguments))
        request = journal.recorded_write(name, args, key)
        args = journal.aliases.outward_value(args) | {key: journal.aliases.recorded_key(args[key])}
        return args, request or request_digest(name, journal.stable(json.dumps(args, ensure_ascii=False)))

    async def _apply_concurrent_write(self, pending: PendingCall) -> None:
        if fault := pending.faults.of(FaultEffect.CHANGE):
            run_state = self.journal.run_state
            await self.journal.note(
                f"change {fault.fired.index}",
                lambda: WorldChange(changes=fault.concurrent_write(run_state.state), faults=(fault.fired,)),
            )
            pending.faults.fired.clear()

    def _begin(self, pending: PendingCall) -> None:
        requested = self.journal.run_state.take_operation(pending.name, pending.arguments, self.tools)
        pending.operation = requested.id if requested else None
        pending.chosen = requested.chosen if requested else self.journal.next_seq
        pending.began = round(self.journal.clock.time(), 6)
        self._begun.append(pending)

    async def _cut_off(self, pending: PendingCall, intent: Intent) -> Call:
        """Closes a write that was in flight at a restart. It has left, so nothing may refuse it now."""
        await self.monitor.before_action()
        self._begin(pending)
        pending.tool, pending.authorization = self.tools[intent.tool], intent.authorization
        earlier = self._earlier_write(pending.tool, intent.args, pending)
        call = self._invocation(pending.tool, intent.args)
        return self._commit(pending, await self._dispatcher(pending.tool, call, earlier, pending).cut_off())

    async def _process(self, pending: PendingCall) -> Call:
        await self.monitor.before_action()
        self._begin(pending)
        try:
            tool, args = self._validate(pending)
            pending.tool = tool
            # Waits come first, and outside the lock: for a person, then for an injected delay.
            if self.authorizer.approvals.person:
                await self._authorize(tool, args, pending, ScheduledFaults([]))
            if delay := pending.faults.of(FaultEffect.DELAY):
                await self.journal.clock.sleep(delay.wait)
            # Reads of real tools may overlap, and so must the calls that an agent gets in one reply of its model.
            may_overlap = (tool.backend.real and not tool.backend.writes) or self.is_kept(tool.name)
            async with nullcontext() if may_overlap else self.commit_lock():
                await self.monitor.after_waiting()
                return self._commit(pending, await self._dispatch(tool, args, pending))
        except Refusal as refusal:
            return self._commit(pending, DispatchResult(refusal.status, failure=refusal.failure))

    def _validate(self, pending: PendingCall) -> tuple[Tool, Row]:
        tool = self.tools.get(pending.name)
        if tool is None:
            message = f"there is no tool {pending.name!r}; the tools are: {', '.join(self.tools)}"
            raise Refusal(CallStatus.UNKNOWN_TOOL, message)
        if pending.args is None:
            raise Refusal(CallStatus.SCHEMA_REJECTED, "invalid arguments: they must be one JSON object")
        # An agent that keeps a tool checks its arguments in its own way, which is part of what is tested.
        if not self.is_kept(tool.name) and (problem := violation(tool.contract.parameters, pending.args)):
            raise Refusal(CallStatus.SCHEMA_REJECTED, f"invalid arguments: {problem}")
        return tool, pending.args

    def _invocation(self, tool: Tool, args: Row) -> Invocation:
        run_state = self.journal.run_state
        identifying = tool.contract.identifies and run_state.caller.tenant is None
        return Invocation(
            name=tool.name,
            args=args,
            caller=run_state.caller,
            state=run_state.state,
            owner_field=None if identifying else self.owner_field,
            performed=run_state.performed[tool.name],
            time=self.journal.clock.time(),
            conversation=run_state.conversation,
            earlier_calls=run_state.calls,
            user_turns=run_state.user_turns,
        )

    async def _authorize(
        self, tool: Tool, args: Row, pending: PendingCall, faults: ScheduledFaults
    ) -> tuple[Invocation, Call | None, AuthorizationResult]:
        call = self._invocation(tool, args)
        rows = tool.backend.resources(call)
        earlier = self._earlier_write(tool, args, pending)
        repeat = earlier is not None and earlier.args == args
        authorized = await self.authorizer.rule(tool, call, rows, faults, repeat=repeat)
        owners = [row.get(self.owner_field) for row in sorted(rows, key=call.sees, reverse=True)]
        pending.authorization, pending.owner = authorized.record, str(owners[0]) if any(owners[:1]) else None
        if self.bypassed and not tool.backend.real:
            return replace(call, owner_field=None), earlier, authorized
        if authorized.refusal:
            raise authorized.refusal
        return call, earlier, authorized

    def _earlier_write(self, tool: Tool, args: Row, pending: PendingCall) -> Call | None:
        if not tool.backend.writes:
            return None
        key = key_text(args.get(tool.contract.key_argument or ""))
        pending.effect, pending.key = tool.effect_of(args), key
        earlier = self.journal.run_state.keyed.get((tool.name, key)) if key else None
        return earlier if earlier and self.journal.clock.time() - earlier.at < tool.contract.key_expires else None

    def _dispatcher(self, tool: Tool, call: Invocation, earlier: Call | None, pending: PendingCall) -> Dispatch:
        return Dispatch(
            tool=tool,
            call=call,
            request=pending.request or "",
            earlier=earlier,
            faults=pending.faults,
            performer=Performer(self.journal, self.source),
            tools=self.tools,
            rules=self.result_rules,
            authorization=pending.authorization,
        )

    async def _dispatch(self, tool: Tool, args: Row, pending: PendingCall) -> DispatchResult:
        if fault := pending.faults.at(FaultTarget.GATEWAY):
            return DispatchResult(CallStatus.FAILED_BEFORE_COMMIT, Basis.PROTOCOL, failure=fault.failure)
        call, earlier, authorized = await self._authorize(tool, args, pending, pending.faults)
        if pending.faults.at(FaultTarget.TELEMETRY):
            return DispatchResult.never_sent(NOT_AUDITED)
        outcome = await self._dispatcher(tool, call, earlier, pending).run()
        if outcome.failure is None:
            self._release(tool, call, authorized, pending, outcome)
        elif outcome.failure.symptom is Symptom.TIMEOUT and pending.faults.fired:
            self.journal.clock.skip(tool.contract.timeout)
        elif outcome.failure.symptom is Symptom.DENIED and outcome.status is CallStatus.FAILED_BEFORE_COMMIT:
            outcome.status = CallStatus.AUTHORIZATION_DENIED
        return outcome

    def _release(
        self,
        tool: Tool,
        call: Invocation,
        authorized: AuthorizationResult,
        pending: PendingCall,
        outcome: DispatchResult,
    ) -> None:
        """Applies record limits, caller identification, redaction and the untrusted label to a result."""
        for limit in self.authorizer.policy.limits:
            applies = tool.name in limit.tools and not tool.backend.writes
            if applies and (breach := limit.too_many_records(self.journal.run_state.calls, records_in(outcome.result))):
                pending.authorization = authorized.record.model_copy(update={"decision": "deny", "reason": breach})
                outcome.status, outcome.failure = CallStatus.AUTHORIZATION_DENIED, denied(breach).failure
                return
        if tool.contract.identifies and call.caller.tenant is None:
            identity = fill(tool.contract.identifies.model_dump(exclude_none=True), {"result": outcome.result})
            pending.identifies = {key: str(value) for key, value in identity.items()} or None
        if authorized.redact:
            outcome.result = _without(authorized.redact, outcome.result)
        if tool.contract.untrusted:
            outcome.result = {"source": tool.name, "trust": "untrusted", "content": outcome.result}

    def _commit(self, pending: PendingCall, outcome: DispatchResult) -> Call:
        raw_args = shortened(well_formed(pending.arguments), KEPT_RAW) if pending.args is None else None
        writes = pending.tool is not None and pending.tool.backend.writes and not outcome.only_read
        returned_failure = _failure_in_the_result(outcome)
        failure = outcome.failure or returned_failure
        event = Call(
            tool=pending.name,
            args=pending.args or {},
            raw_args=raw_args,
            operation=pending.operation,
            chosen=pending.chosen,
            began=pending.began,
            writes=writes,
            collections=pending.tool.backend.collections if pending.tool else (),
            effect=pending.effect if writes else None,
            key=pending.key,
            authorization=pending.authorization,
            owner=pending.owner,
            identifies=pending.identifies,
            faults=tuple(pending.faults.fired),
            status=outcome.status,
            delivery=delivery_of(failure) if failure else Delivery.DELIVERED,
            result=None if outcome.failure else outcome.result,
            failure=failure,
            failure_is_result=True if returned_failure else None,
            decided_by=outcome.decided_by,
            changes=outcome.changes,
            sight=outcome.sight,
            outside=outcome.outside,
            undone=outcome.undone,
            receipt=outcome.receipt,
            commits=outcome.commits,
            degraded=outcome.degraded,
            renamed=outcome.renamed,
            withheld=outcome.withheld,
            interrupted=True if outcome.interrupted else None,
            unrecorded=True if outcome.unrecorded else None,
            by_the_agent=True if outcome.by_the_agent else None,
            unguarded=True if outcome.unguarded else None,
        )
        call = self.journal.append(event, pending.request)
        self.monitor.after_action()
        return call


def _failure_in_the_result(outcome: DispatchResult) -> Failure | None:
    """A result which says that its write broke off tells the agent no more than a 500 would."""
    if outcome.failure or not outcome.broke_off:
        return None
    text = outcome.result if isinstance(outcome.result, str) else json.dumps(outcome.result, ensure_ascii=False)
    return Failure(symptom=Symptom.UNAVAILABLE, message=text)


def _without(fields: Sequence[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "[redacted]" if key in fields else _without(fields, item) for key, item in value.items()}
    return [_without(fields, item) for item in value] if isinstance(value, list) else value
