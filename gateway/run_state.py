"""Everything that the gateway remembers. It is a fold over the journal, so a restart loses none of it."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from ..agent.ports import ModelReply, ToolCall
from ..common.digests import digest
from ..common.values import Row, State
from ..evidence.events import Call, CallStatus, Event, Intent, ModelTurn, Snapshot, UserTurn, changes_in
from ..evidence.fate.jobs import job_named_by, job_started_by
from ..evidence.state import changed
from .policy.identity import Caller
from .tools.arguments import parse_arguments


@dataclass(frozen=True)
class RequestedCall:
    """A call that the model asked for."""

    id: str
    tool: str
    arguments: str
    chosen: int
    taken: bool = False


def request_digest(tool: str, arguments: str) -> str:
    args = parse_arguments(arguments)
    return digest([tool, arguments if args is None else args])


def tool_behind(shown: str, tools: Collection[str]) -> str:
    """Returns the tool that a model knows by this name. Clients add a prefix, as in `mcp__shop__refund`."""
    if shown in tools:
        return shown
    prefixed = (tool for tool in tools if re.sub(r"\W", "_", f"_{shown}").endswith(re.sub(r"\W", "_", f"_{tool}")))
    return max(prefixed, key=len, default=shown)


class RunState:
    """The gateway's view of a run so far: the world's state, the caller, and the calls made.

    It changes as the journal's events are applied to it in order.
    """

    def __init__(self, state: State, caller: Caller) -> None:
        self.initial = self.state = state
        self.caller = caller
        self.conversation = 1
        self.mode: str = "normal"
        self.mode_trigger: str | None = None
        self.calls: list[Call] = []
        self.user_turns: list[int] = []
        self.statuses: Counter[CallStatus] = Counter()
        self.performed: Counter[str] = Counter()
        self.keyed: dict[tuple[str, str], Call] = {}
        self.shown_writes: set[str] = set()
        """The writes that have been seen to change the state, each by what makes it the same write."""
        self.failed_jobs: dict[str, Call] = {}
        """The accepted writes that a fault made fail, by the ids of their jobs."""
        self.used_approvals: set[str] = set()
        self.in_flight: dict[str, Intent] = {}
        """The real writes that have left and have no answer yet, by their requests."""
        self.interrupted: str | None = None
        """The tool that had a write in flight when a worker died, if any did."""
        self.steps = self.tokens = self.replies = 0
        self.last_calls: tuple[ToolCall, ...] = ()
        self.asked_at: dict[str, int] = {}
        """For each call that the model has asked for, by its id, the `seq` of that turn."""
        self.unseen: set[str] = set()
        self._operations: dict[str, RequestedCall] = {}

    def apply(self, event: Event) -> None:
        self.state = changed(self.state, changes_in(event))
        match event:
            case UserTurn():
                self.conversation = event.conversation
                self.user_turns.append(event.seq)
            case Snapshot(when="initial", state=dict() as state):
                self.initial = self.state = state
            case Intent(withdrawn=True):
                del self.in_flight[event.call]
            case Intent():
                self.in_flight[event.call] = event
            case Call():
                self._called(event)
            case ModelTurn():
                self.steps += 1
                if event.reply:
                    self._replied(event, event.reply)

    def take_operation(self, tool: str, arguments: str, tools: Collection[str]) -> RequestedCall | None:
        """Finds which of the model's calls a request carries out, since outside agents do not say."""

        def differs(asked: RequestedCall) -> bool:
            return asked.arguments != arguments and request_digest(tool, asked.arguments) != request_digest(
                tool, arguments
            )

        same_tool = (op for op in self._operations.values() if tool_behind(op.tool, tools) == tool)
        # A framework may retry a call, or fill in defaults, so an exact and fresh match is only the best case.
        fitting = [op for op in same_tool if not (op.taken and differs(op))]
        operation = min(fitting, key=lambda op: (differs(op), op.taken), default=None)
        if operation:
            self._operations[operation.id] = replace(operation, taken=True, arguments=arguments)
        return operation

    @property
    def calls_with_open_writes(self) -> list[Call]:
        """The calls so far, and then the writes that have left, which limits and approvals must count already."""
        open_writes = (
            Call(tool=each.tool, args=each.args, writes=True, status=CallStatus.COMMIT_UNKNOWN, at=each.at)
            for each in self.in_flight.values()
        )
        return [*self.calls, *open_writes] if self.in_flight else self.calls

    @property
    def approvals_in_use(self) -> set[str]:
        granted = (each.authorization.approval for each in self.in_flight.values() if each.authorization)
        return self.used_approvals | set(filter(None, granted))

    @property
    def totals(self) -> Row:
        """Returns the values that a policy condition reads as `run`."""
        return {
            "calls": len(self.calls),
            "writes": sum(call.committed for call in self.calls),
            "denials": self.statuses[CallStatus.AUTHORIZATION_DENIED] + self.statuses[CallStatus.APPROVAL_DENIED],
            "called": sorted(self.performed),
        }

    def _replied(self, turn: ModelTurn, reply: ModelReply) -> None:
        self.tokens += reply.usage.tokens
        self.unseen = set(turn.unseen)
        self.replies += not turn.injected
        self.last_calls = reply.calls or self.last_calls
        self._operations = {key: op for key, op in self._operations.items() if not op.taken and reply.calls}
        for call in reply.calls:
            self.asked_at[call.id] = turn.seq
            self._operations[call.id] = RequestedCall(call.id, call.name, call.arguments, turn.seq)

    def _called(self, call: Call) -> None:
        self.calls.append(call)
        self.statuses[call.status] += 1
        self.in_flight.pop(call.request or "", None)
        if call.interrupted:
            self.interrupted = call.tool
        if call.operation:
            self._mark_taken(call.operation)
        if call.identifies:
            self.caller = Caller.model_validate(self.caller.model_dump() | call.identifies)
        if call.authorization:
            self.mode, self.mode_trigger = call.authorization.mode, call.authorization.mode_trigger
        if call.status.may_have_taken_effect:
            self._note_performed(call)
        if call.effect and call.changes and call.status is CallStatus.COMMITTED and call.degraded != "partial":
            self.shown_writes.add(call.effect)
        self._track_failed_jobs(call)

    def _mark_taken(self, operation_id: str) -> None:
        self.unseen.add(operation_id)
        operation = self._operations.get(operation_id)
        if operation:
            self._operations[operation.id] = replace(operation, taken=True)

    def _note_performed(self, call: Call) -> None:
        self.performed[call.tool] += 1
        if call.authorization and call.authorization.approval:
            self.used_approvals.add(call.authorization.approval)
        if call.key is not None:
            self.keyed[call.tool, call.key] = call

    def _track_failed_jobs(self, call: Call) -> None:
        if call.withheld is not None:
            self.failed_jobs[job_named_by(call.receipt) or ""] = call
        elif self.failed_jobs and call.committed:
            self.failed_jobs.pop(job_started_by(call.receipt, call.tool, call.args) or "", None)
