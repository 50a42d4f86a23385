"""Ask a person to approve a call, and wait for the answer."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count

from seatrial.activities.watch import Watch
from seatrial.agent.ports import canonical
from seatrial.evidence import approvals
from seatrial.evidence.events import Status
from seatrial.evidence.runlog import RunLog
from seatrial.evidence.store import Store
from seatrial.gateway.approvals import Grant, binding
from seatrial.gateway.contract import Invocation, Tool
from seatrial.gateway.refusal import Refusal


@dataclass(frozen=True)
class Approver:
    store: Store
    log: RunLog
    watch: Watch
    patience: float

    async def __call__(self, tool: Tool, call: Invocation, used: Collection[str]) -> Grant:
        """The question's name derives from the request, so a restarted run finds the one that it asked before."""
        names = (self.store.keys.sign(str(self.log.run), binding(tool, call), n)[:12] for n in count())
        name = next(name for name in names if name not in used)
        shown = self.log.redactor.text(f"{tool.name} {canonical(tool.contract.business_args(call.args))}")

        def question() -> approvals.Question:
            return approvals.ask(self.store, name, self.log.run, shown, self.patience)

        await self.watch.hold(lambda: (asked := question()).decision is None and time.time() < asked.expires)
        answered = question()
        if answered.decision == "rejected":
            why = f": {answered.reason}" if answered.reason else ""
            raise Refusal(Status.APPROVAL_DENIED, f"this needs approval, and {answered.by} rejected it{why}")
        if answered.decision is None or time.time() >= answered.expires:
            raise Refusal(Status.APPROVAL_DENIED, "this needs approval, and none was given in time")
        return Grant(name, answered.by or "")
