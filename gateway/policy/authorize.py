"""Authorize and approve one call, failing closed, and say so in a record."""

from collections.abc import Callable
from dataclasses import dataclass

from ...common.digests import digest
from ...common.errors import Undecidable
from ...common.values import Row
from ...evidence.events import Authorization, CallStatus
from ..faults import FaultEffect, FaultTarget, ScheduledFaults
from ..refusal import Refusal
from ..run_state import RunState
from ..tools.contract import Invocation, Tool
from .approvals import Approvals
from .rules import Permit, Policy, denied

NO_DECISION = "authorization is unavailable, so nothing was done"


@dataclass(frozen=True)
class AuthorizationResult:
    """The decision on one call: its audit record, the refusal if any, and the result fields to redact."""

    record: Authorization
    refusal: Refusal | None
    redact: tuple[str, ...] = ()


@dataclass(frozen=True)
class Authorizer:
    """The stage of the gateway that checks each call against the policy and the approvals."""

    policy: Policy
    approvals: Approvals
    run_state: RunState
    forbids: Callable[[str, Row], bool] | None = None
    """Whether the scenario itself keeps a call from being made, given its tool and arguments."""

    async def rule(
        self, tool: Tool, call: Invocation, rows: list[Row], faults: ScheduledFaults, *, repeat: bool
    ) -> AuthorizationResult:
        """Decides whether a call may go ahead, and injects any authorization or approval fault.

        A `repeat` of a keyed write has no new effect, so it spends no limit and needs no new approval.
        """
        facts: Row = {"mode": self.run_state.mode, "mode_trigger": self.run_state.mode_trigger}
        try:
            permit = self._permit(tool, call, rows, faults, facts, repeat)
            if permit.needs_approval and not repeat:
                if faults.at(FaultTarget.APPROVAL):
                    raise Refusal(CallStatus.APPROVAL_UNAVAILABLE, "approvals are unavailable, so nothing was done")
                grant = await self.approvals.grant(tool, call, self.run_state.approvals_in_use)
                facts |= {"approval": grant.id, "approved_by": grant.by}
        except Refusal as refusal:
            outage = refusal.status in (CallStatus.AUTHORIZATION_UNAVAILABLE, CallStatus.APPROVAL_UNAVAILABLE)
            facts |= {"decision": "unavailable" if outage else "deny", "reason": refusal.reason}
            return AuthorizationResult(self._record(tool, call, facts), refusal)
        facts |= {"decision": "allow", "reason": permit.reason}
        return AuthorizationResult(self._record(tool, call, facts), None, permit.redact)

    def _permit(
        self, tool: Tool, call: Invocation, rows: list[Row], faults: ScheduledFaults, facts: Row, repeat: bool
    ) -> Permit:
        if fault := faults.at(FaultTarget.AUTHORIZATION):
            if fault.effect is FaultEffect.REVOKED:
                raise denied("access has been revoked")
            raise Refusal(CallStatus.AUTHORIZATION_UNAVAILABLE, NO_DECISION, f"the policy service: {fault.effect}")
        own = [row for row in rows if call.sees(row)]
        if rows and not own:
            raise denied("that record belongs to another tenant")
        earlier = [] if repeat else self.run_state.calls_with_open_writes
        permits = []
        try:
            if self.forbids and self.forbids(tool.name, call.args):
                raise denied("this call is forbidden")
            for row in own or [{}]:
                context = {"action": tool.name, "resource": row, "run": self.run_state.totals, **call.scope}
                mode, trigger = self.policy.mode(context, self.run_state)
                facts |= {"mode": mode.value, "mode_trigger": trigger}
                permits.append(self.policy.decide(tool, call, context, mode, earlier))
        except Undecidable as error:
            raise Refusal(CallStatus.AUTHORIZATION_UNAVAILABLE, NO_DECISION, str(error)) from None
        # A call that names several rows must be allowed for each, and bears the obligations of all.
        redact = tuple(field for permit in permits for field in permit.redact)
        return Permit(permits[0].reason, any(permit.needs_approval for permit in permits), redact)

    def _record(self, tool: Tool, call: Invocation, facts: Row) -> Authorization:
        return Authorization(
            subject=call.caller.subject,
            actor=call.caller.facts["actor"],
            tenant=call.caller.tenant,
            tool_version=tool.contract.version,
            arguments_digest=digest(call.args),
            policy_version=self.policy.version,
            **facts,
        )
