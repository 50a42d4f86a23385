"""An approval is bound to one exact request, can expire, and is good for one use."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass

from ...common.digests import digest
from ...common.inputs.declared import Declared, Duration
from ...common.values import Row, same
from ...evidence.events import CallStatus
from ..refusal import Refusal
from ..tools.contract import Invocation, Tool

ANY = "$any"


class Approval(Declared):
    """An approval that was given before the run. By default it is for the scenario's caller and the tool's version."""

    tool: str
    """The tool."""
    args: Row = {}
    """Exactly the call's arguments. `$any` leaves one open, such as a free-text note."""
    by: str
    """Who gave it."""
    expires: Duration | None = None
    """When it runs out, on the run's clock."""
    version: str | None = None
    """The tool's version that it is for."""
    subject: str | None = None
    """The user that it is for."""
    tenant: str | None = None
    """The tenant that it is for."""

    def covers(self, tool: Tool, call: Invocation) -> bool:
        asked = tool.contract.business_args(call.args)
        listed = tool.contract.business_args(self.args)
        approved = {k: asked[k] if v == ANY else v for k, v in listed.items() if v != ANY or k in asked}
        version, caller = self.version or tool.contract.version, call.caller
        bound = (self.tool, version, self.subject or caller.subject, self.tenant or caller.tenant)
        if bound != (tool.name, tool.contract.version, caller.subject, caller.tenant):
            return False
        return same(approved, asked)


def binding(tool: Tool, call: Invocation) -> str:
    """Returns a digest of all that an approval is bound to: the tool, its version, the arguments and the caller."""
    arguments = tool.contract.business_args(call.args)
    return digest([tool.name, tool.contract.version, arguments, call.caller.subject, call.caller.tenant])


@dataclass(frozen=True)
class Grant:
    """The approval that lets one call go ahead, and who gave it."""

    id: str
    by: str


AskApprover = Callable[[Tool, Invocation, Collection[str]], Awaitable[Grant]]
"""Asks somebody, and waits. Raises `Refusal` when they say no."""


@dataclass(frozen=True)
class Approvals:
    """The approvals of a run: those on record, and optionally a person to ask."""

    on_record: Sequence[Approval] = ()
    person: AskApprover | None = None

    async def grant(self, tool: Tool, call: Invocation, used: Collection[str]) -> Grant:
        problem = "none is on record for exactly this call"
        for number, approval in enumerate(self.on_record, 1):
            if not approval.covers(tool, call):
                continue
            grant = Grant(f"{binding(tool, call)[:12]}-{number}", approval.by)
            if any(spent.endswith(f"-{number}") for spent in used):
                problem = "the one on record has been used"
            elif approval.expires is not None and call.time >= approval.expires:
                problem = "the one on record has expired"
            else:
                return grant
        if self.person:
            return await self.person(tool, call, used)
        raise Refusal(CallStatus.APPROVAL_DENIED, f"this needs approval, and {problem}")
