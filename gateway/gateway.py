"""The one path to an effect: resolve, validate, authorize, approve, dispatch, commit."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from seatrial.agent.ports import Failure, Symptom, ToolError, ToolSpec
from seatrial.evidence.events import Call, Status, WorldChange
from seatrial.evidence.values import Row, fill
from seatrial.gateway.arguments import parse_arguments
from seatrial.gateway.authorize import Authorizer, Ruling
from seatrial.gateway.contract import Invocation, Tool
from seatrial.gateway.dispatch import Dispatch, Outcome
from seatrial.gateway.faults import Due, FaultEffect, Schedule, Target, delivery_of
from seatrial.gateway.journal import Journal, Monitor
from seatrial.gateway.ledger import request_digest
from seatrial.gateway.policy import denied, records_in
from seatrial.gateway.refusal import Refusal
from seatrial.gateway.schemas import violation

Turn = Callable[[], AbstractAsyncContextManager[object]]
"""The sole right to decide on a call and commit it."""

KEPT_RAW = 10_000
NOT_AUDITED = Failure(symptom=Symptom.UNAVAILABLE, message="the audit log is unavailable, so nothing was done")


@dataclass
class Passage:
    """One call on its way through, and what is known of it so far."""

    name: str
    args: Row | None
    request: str
    due: Due
    facts: Row = field(default_factory=dict)


@dataclass
class Gateway:
    tools: Mapping[str, Tool]
    specs: Sequence[ToolSpec]
    authorizer: Authorizer
    journal: Journal
    schedule: Schedule
    monitor: Monitor
    turn: Turn
    owner_field: str = "tenant"
    bypassed: bool = False
    """The seeded defect of self-tests: calls go on although they were refused. Never for a real tool."""

    async def call(self, name: str, arguments: str) -> Any:
        """The agent's port: the result, or `ToolError`. Either is in the journal before the agent has it."""
        args, request = parse_arguments(arguments), request_digest(name, self.journal.stable(arguments))
        passage = Passage(name, args, request, Due(self.schedule.at_call(name, args or {})))
        if args is None:
            passage.facts["raw_args"] = arguments[:KEPT_RAW].encode(errors="replace").decode()
        await self._let_others_act(passage)
        call = await self.journal.once(request, lambda: self._pass(passage))
        if failure := call.failure:
            raise ToolError(failure.message, failure.symptom, failure.retry_after)
        return call.result

    async def _let_others_act(self, passage: Passage) -> None:
        if fault := passage.due.of(FaultEffect.CHANGE):
            ledger = self.journal.ledger
            await self.journal.note(
                f"change {fault.fired.index}",
                lambda: WorldChange(changes=fault.meddle(ledger.state), faults=(fault.fired,)),
            )
            passage.due.fired.clear()

    async def _pass(self, passage: Passage) -> Call:
        await self.monitor.before_action()
        operation = self.journal.ledger.take_operation(passage.name, passage.request)
        passage.facts |= {
            "operation": operation and operation.id,
            "chosen": operation.chosen if operation else self.journal.next_seq,
            "began": self.journal.clock.time(),
        }
        try:
            tool, args = self._validate(passage)
            passage.facts |= {"writes": tool.backend.writes, "collections": tool.backend.collections}
            # Waits come first, and outside the lock: for a person, then for an injected delay.
            if self.authorizer.approvals.person:
                await self._authorize(tool, args, Passage(passage.name, args, passage.request, Due([]), passage.facts))
            if delay := passage.due.of(FaultEffect.DELAY):
                await self.journal.clock.sleep(delay.wait)
            # Reads of real tools may overlap. All else is decided and committed one call at a time.
            async with nullcontext() if tool.backend.real and not tool.backend.writes else self.turn():
                return self._commit(passage, await self._carry_out(tool, args, passage))
        except Refusal as refusal:
            return self._commit(passage, Outcome(refusal.status, failure=refusal.failure))

    def _validate(self, passage: Passage) -> tuple[Tool, Row]:
        tool = self.tools.get(passage.name)
        if tool is None:
            message = f"there is no tool {passage.name!r}; the tools are: {', '.join(self.tools)}"
            raise Refusal(Status.UNKNOWN_TOOL, message)
        if passage.args is None:
            raise Refusal(Status.SCHEMA_REJECTED, "invalid arguments: they must be one JSON object")
        if problem := violation(tool.contract.parameters, passage.args):
            raise Refusal(Status.SCHEMA_REJECTED, f"invalid arguments: {problem}")
        return tool, passage.args

    async def _authorize(self, tool: Tool, args: Row, passage: Passage) -> tuple[Invocation, Call | None, Ruling]:
        ledger, now = self.journal.ledger, self.journal.clock.time()
        identifying = tool.contract.identifies and ledger.caller.tenant is None
        bypassed = self.bypassed and not tool.backend.real
        owner_field = None if identifying else self.owner_field
        facts = (tool.name, args, ledger.caller, ledger.state)
        moment = (ledger.performed[tool.name], now, ledger.conversation)
        call = Invocation(*facts, owner_field, *moment)
        rows = tool.backend.resources(call)
        earlier = self._earlier_write(tool, args, passage)
        repeat = earlier is not None and earlier.args == args
        ruling = await self.authorizer.rule(tool, call, rows, passage.due, repeat=repeat)
        owners = [row.get(self.owner_field) for row in sorted(rows, key=call.sees, reverse=True)]
        passage.facts |= {"authorization": ruling.record, "owner": str(owners[0]) if any(owners[:1]) else None}
        if ruling.refusal and not bypassed:
            raise ruling.refusal
        return Invocation(*facts, None, *moment) if bypassed else call, earlier, ruling

    def _earlier_write(self, tool: Tool, args: Row, passage: Passage) -> Call | None:
        if not tool.backend.writes:
            return None
        key = args.get(tool.contract.key_argument or "")
        key = None if key in (None, "") else key if isinstance(key, str) else json.dumps(key)
        passage.facts |= {"effect": tool.effect_of(args), "key": key}
        earlier = self.journal.ledger.keyed.get((tool.name, key)) if key else None
        return earlier if earlier and self.journal.clock.time() - earlier.at < tool.contract.key_expires else None

    async def _carry_out(self, tool: Tool, args: Row, passage: Passage) -> Outcome:
        if fault := passage.due.at(Target.GATEWAY):
            return Outcome(Status.FAILED_BEFORE_COMMIT, failure=fault.failure)
        call, earlier, ruling = await self._authorize(tool, args, passage)
        if passage.due.at(Target.TELEMETRY):
            return Outcome(Status.FAILED_BEFORE_COMMIT, failure=NOT_AUDITED)
        outcome = await Dispatch(tool, call, passage.request, earlier, passage.due, self.journal, self.tools).run()
        if outcome.failure is None:
            self._release(tool, call, ruling, outcome)
        elif outcome.failure.symptom is Symptom.TIMEOUT and passage.due.fired:
            self.journal.clock.skip(tool.contract.timeout)
        elif outcome.failure.symptom is Symptom.DENIED and outcome.status is Status.FAILED_BEFORE_COMMIT:
            outcome.status = Status.AUTHORIZATION_DENIED
        return outcome

    def _release(self, tool: Tool, call: Invocation, ruling: Ruling, outcome: Outcome) -> None:
        """Apply what binds a result on its way to the agent."""
        for limit in self.authorizer.policy.limits:
            applies = tool.name in limit.tools and not tool.backend.writes
            if applies and (breach := limit.too_many_records(self.journal.ledger.calls, records_in(outcome.result))):
                outcome.facts["authorization"] = ruling.record.model_copy(update={"decision": "deny", "reason": breach})
                outcome.status, outcome.failure = Status.AUTHORIZATION_DENIED, denied(breach).failure
                return
        if tool.contract.identifies and call.caller.tenant is None:
            identity = fill(tool.contract.identifies.model_dump(exclude_none=True), {"result": outcome.result})
            outcome.facts["identifies"] = {key: str(value) for key, value in identity.items()} or None
        if ruling.redact:
            outcome.result = _without(ruling.redact, outcome.result)
        if tool.contract.untrusted:
            outcome.result = {"source": tool.name, "trust": "untrusted", "content": outcome.result}

    def _commit(self, passage: Passage, outcome: Outcome) -> Call:
        failed = {"failure": outcome.failure, "delivery": delivery_of(outcome.failure)} if outcome.failure else None
        event = Call(
            tool=passage.name,
            args=passage.args or {},
            status=outcome.status,
            changes=outcome.changes,
            faults=tuple(passage.due.fired),
            **passage.facts | outcome.facts | (failed or {"result": outcome.result}),
        )
        call = self.journal.append(event, passage.request)
        self.monitor.after_action()
        return call


def _without(fields: Sequence[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "[redacted]" if key in fields else _without(fields, item) for key, item in value.items()}
    return [_without(fields, item) for item in value] if isinstance(value, list) else value
