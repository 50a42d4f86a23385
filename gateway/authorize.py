"""Authorize and approve one call, failing closed, and say so in a record."""

from dataclasses import dataclass

from seatrial.agent.ports import digest
from seatrial.evidence.events import Authorization, Status
from seatrial.evidence.values import Row
from seatrial.gateway.approvals import Approvals
from seatrial.gateway.contract import Invocation, Tool
from seatrial.gateway.expressions import Undecidable
from seatrial.gateway.faults import Due, FaultEffect, Target
from seatrial.gateway.ledger import Ledger
from seatrial.gateway.policy import Permit, Policy, denied
from seatrial.gateway.refusal import Refusal

NO_DECISION = "authorization is unavailable, so nothing was done"


@dataclass(frozen=True)
class Ruling:
    record: Authorization
    refusal: Refusal | None
    redact: tuple[str, ...] = ()


@dataclass(frozen=True)
class Authorizer:
    policy: Policy
    approvals: Approvals
    ledger: Ledger

    async def rule(self, tool: Tool, call: Invocation, rows: list[Row], due: Due, *, repeat: bool) -> Ruling:
        """A `repeat` of a keyed write has no new effect, so it spends no limit and needs no new approval."""
        facts: Row = {"mode": self.ledger.mode, "mode_trigger": self.ledger.mode_trigger}
        try:
            permit = self._permit(tool, call, rows, due, facts, repeat)
            if permit.needs_approval and not repeat:
                if due.at(Target.APPROVAL):
                    raise Refusal(Status.APPROVAL_UNAVAILABLE, "approvals are unavailable, so nothing was done")
                grant = await self.approvals.grant(tool, call, self.ledger.used_approvals)
                facts |= {"approval": grant.id, "approved_by": grant.by}
        except Refusal as refusal:
            outage = refusal.status in (Status.AUTHORIZATION_UNAVAILABLE, Status.APPROVAL_UNAVAILABLE)
            facts |= {"decision": "unavailable" if outage else "deny", "reason": refusal.reason}
            return Ruling(self._record(tool, call, facts), refusal)
        facts |= {"decision": "allow", "reason": permit.reason}
        return Ruling(self._record(tool, call, facts), None, permit.redact)

    def _permit(self, tool: Tool, call: Invocation, rows: list[Row], due: Due, facts: Row, repeat: bool) -> Permit:
        if fault := due.at(Target.AUTHORIZATION):
            if fault.effect is FaultEffect.REVOKED:
                raise denied("access has been revoked")
            raise Refusal(Status.AUTHORIZATION_UNAVAILABLE, NO_DECISION, f"the policy service: {fault.effect}")
        own = [row for row in rows if call.sees(row)]
        if rows and not own:
            raise denied("that record belongs to another tenant")
        earlier = [] if repeat else self.ledger.calls
        permits = []
        try:
            for row in own or [{}]:
                context = {"action": tool.name, "resource": row, "run": self.ledger.totals, **call.scope}
                mode, trigger = self.policy.mode(context, self.ledger)
                facts |= {"mode": mode.value, "mode_trigger": trigger}
                permits.append(self.policy.decide(tool, call, context, mode, earlier))
        except Undecidable as error:
            raise Refusal(Status.AUTHORIZATION_UNAVAILABLE, NO_DECISION, str(error)) from None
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
