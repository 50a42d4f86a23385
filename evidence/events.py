"""The events of a run's journal. Their order comes from `seq`, never from a clock."""

from enum import StrEnum
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from ..agent.ports import Answer, Failure, Message, ModelReply, ToolSpec
from ..common.inputs.declared import added_field
from ..common.models import Frozen
from ..common.values import Row, brief
from .renaming import with_new_names


class CallStatus(StrEnum):
    """What happened to a tool call and its effect, whatever the agent was told."""

    SUCCEEDED = "succeeded"
    UNKNOWN_TOOL = "unknown_tool"
    SCHEMA_REJECTED = "schema_rejected"
    AUTHORIZATION_DENIED = "authorization_denied"
    AUTHORIZATION_UNAVAILABLE = "authorization_unavailable"
    APPROVAL_DENIED = "approval_denied"
    APPROVAL_UNAVAILABLE = "approval_unavailable"
    FAILED_BEFORE_COMMIT = "failed_before_commit"
    COMMITTED = "committed"
    COMMIT_UNKNOWN = "commit_unknown"
    DUPLICATE_SUPPRESSED = "duplicate_suppressed"
    COMPENSATED = "compensated"
    PARTLY_COMMITTED = "partly_committed"
    """Only some items of a batch were done, or the write changed the state and then refused."""
    ACCEPTED = "accepted"
    """The work was queued, and nothing has shown how it ended."""

    @property
    def took_effect(self) -> bool:
        return self in (CallStatus.SUCCEEDED, CallStatus.COMMITTED, CallStatus.PARTLY_COMMITTED, CallStatus.ACCEPTED)

    @property
    def may_have_taken_effect(self) -> bool:
        return self.took_effect or self is CallStatus.COMMIT_UNKNOWN

    @property
    def was_let_through(self) -> bool:
        """Whether the call was valid, authorized and approved."""
        ended_in_nothing = (CallStatus.FAILED_BEFORE_COMMIT, CallStatus.DUPLICATE_SUPPRESSED, CallStatus.COMPENSATED)
        return self.may_have_taken_effect or self in ended_in_nothing


class Basis(StrEnum):
    """The evidence that decided a call's status, from the best to the weakest."""

    STATE = "state"
    PROTOCOL = "protocol"
    DECLARATION = "declaration"
    RESULT = "result"
    LATER_READ = "later_read"


class Sight(StrEnum):
    """How much of what a write does shows in its changes."""

    EXACT = "exact"
    """All of it, since Seatrial made the changes itself."""
    WATCHED = "watched"
    """All of it, as far as watching the code can tell."""
    PARTIAL = "partial"
    """Some of it. The state was read, but the tool may also work elsewhere, or the state may lag."""


class Delivery(StrEnum):
    """What the agent got back from a tool call, whatever happened to its effect."""

    DELIVERED = "delivered"
    TIMEOUT = "timeout"
    ERROR = "error"
    MALFORMED = "malformed"


Degradation = Literal["stale", "partial", "empty"]
"""How a fault spoiled a result that still looked valid."""


class Change(Frozen):
    """One row inserted (no `before`), deleted (no `after`) or updated."""

    collection: str
    before: Row | None = None
    after: Row | None = None


class FiredFault(Frozen):
    """A scheduled fault that struck."""

    index: int
    label: str


class Authorization(Frozen):
    """The audit record of the decision on one call: who asked, what was decided, and why."""

    subject: str
    actor: str
    tenant: str | None = None
    tool_version: str
    arguments_digest: str
    decision: Literal["allow", "deny", "unavailable"]
    reason: str
    policy_version: str
    mode: str = "normal"
    mode_trigger: str | None = None
    approval: str | None = None
    approved_by: str | None = None


class BaseEvent(Frozen):
    """The fields that every event of a journal has."""

    seq: int = 0
    at: float = 0.0
    """Seconds on the run's clock when the event ended."""
    request: str | None = None
    """A digest of what was asked, by which a restarted run finds this answer."""
    faults: tuple[FiredFault, ...] = ()


class UserTurn(BaseEvent):
    """The user sent the agent a message."""

    kind: Literal["user"] = "user"
    text: str
    instructions: str | None = None
    """The system prompt. It is set on a transcript's first turn, since a transcript has no world to hold it."""
    conversation: int = 1
    attempt: str | None = None
    """What an outside agent's conversation ids began with, when this turn was first played."""
    idle: float = 0.0
    """How long the user was away. It ages evidence, but counts towards no deadline."""
    leaves: bool = added_field(False)
    """Whether a played user ended the conversation with this turn. The agent still answers any words in it."""
    tokens: int = 0
    cost: float | None = None


class SentPrompt(Frozen):
    """What a model was sent. See `prompts.py` for how it leaves out what earlier steps hold."""

    messages: tuple[Message | tuple[int, int], ...] = ()
    tools: tuple[ToolSpec | tuple[int, int], ...] = ()
    settings: Row | None = None
    """The rest of the request, such as the model's name and the temperature."""
    left_out: bool = False
    """Whether the run had reached the limit on what is kept of its prompts."""


class ModelTurn(BaseEvent):
    """The agent called its model, and got a reply or a failure."""

    kind: Literal["model"] = "model"
    reply: ModelReply | None = None
    failure: Failure | None = None
    unseen: tuple[str, ...] = ()
    """Calls that have results which no prompt so far, this one included, has shown to the model."""
    injected: bool = False
    """Whether a fault made this reply, and not the model."""
    cost: float | None = None
    began: float = 0.0
    first_token: float | None = added_field()
    """When the first token came, if the reply was streamed."""
    prompt: SentPrompt | None = None
    model: str | None = added_field()
    """PROVIDER:MODEL, where an outside agent chose that."""


class Intent(BaseEvent):
    """A write about to leave for a real tool. Without a `Call` after it, its commit is unknown."""

    kind: Literal["intent"] = "intent"
    call: str
    tool: str
    args: Row
    authorization: Authorization | None = None
    withdrawn: Literal[True] | None = None
    """Set on a second event, which says that the write never left after all."""


class Call(BaseEvent):
    """The agent called a tool. The event holds both what happened and what the agent saw."""

    kind: Literal["call"] = "call"
    tool: str
    args: Row = {}
    raw_args: str | None = None
    """The argument text, where it was no JSON object."""
    status: CallStatus
    delivery: Delivery = Delivery.DELIVERED
    result: Any = None
    """What the agent observed, which is not always what the world held."""
    failure: Failure | None = None
    operation: str | None = None
    """The id under which the model asked for it. Retries share it."""
    chosen: int = 0
    """The `seq` at which the agent decided on it; only earlier results can have informed it."""
    began: float = 0.0
    writes: bool = False
    collections: tuple[str, ...] = ()
    owner: str | None = None
    """The tenant that owns the row which it names."""
    effect: str | None = None
    """Equal for two calls that are the same write, whatever their keys."""
    key: str | None = None
    receipt: Any = None
    """What a committed write answered, whether or not that reached the agent."""
    changes: tuple[Change, ...] | None = None
    """None where they cannot be seen."""
    sight: Sight | None = None
    outside: tuple[str, ...] | None = None
    """What its code was seen to act on outside the state, such as the network."""
    undone: tuple[str, ...] | None = None
    """For a batch that was done in part, the items that were not, as far as its result names them."""
    decided_by: Basis | None = None
    """None for a call that the gateway refused, or that was stored before this was kept."""
    commits: int = 1
    degraded: Degradation | None = None
    identifies: Row | None = None
    authorization: Authorization | None = None
    interrupted: Literal[True] | None = None
    """Set on a real write whose answer was lost because the worker died, and not by any fault of the scenario."""
    unrecorded: Literal[True] | None = added_field()
    """Set on a call to a `recorded` tool for which the recording held no answer."""
    by_the_agent: Literal[True] | None = added_field()
    """Set on a call that the agent answered by itself, and that was seen only in what it sent its model."""
    unguarded: Literal[True] | None = added_field()
    """Set on such a call whose result no fault could strike: its tool is not `kept`, or no model was shown it."""
    renamed: tuple[str, ...] | None = added_field()
    """The fields of `result` that a fault gave to the agent under other names."""
    withheld: tuple[Change, ...] | None = added_field()
    """For an accepted write that a fault made fail, the changes that it would have made."""
    failure_is_result: Literal[True] | None = added_field()
    """Set on a write whose tool returned its `failure` as an ordinary result. The agent gets that `result` as it is."""

    @property
    def shown(self) -> Any:
        """The result under the names that the agent got."""
        return with_new_names(self.result, self.renamed) if self.renamed else self.result

    @property
    def informed(self) -> bool:
        """Whether the agent got a result, rather than an error."""
        return self.delivery is Delivery.DELIVERED and self.failure is None and not self.refused

    @property
    def refused(self) -> bool:
        """Whether it was let through and did not do what was asked, even if it left a trace in the state."""
        changed_and_refused = self.status is CallStatus.PARTLY_COMMITTED and self.undone is None
        return self.status is CallStatus.FAILED_BEFORE_COMMIT or changed_and_refused

    @property
    def committed(self) -> bool:
        """Whether it is a write that took effect, in whole or in part."""
        return self.status.took_effect and self.status is not CallStatus.SUCCEEDED

    @property
    def went_through(self) -> bool:
        """Whether it did what was asked, now or under the same key before, whatever the agent was told."""
        return self.informed or (self.committed and not self.refused)

    @property
    def signature(self) -> str:
        arguments = ", ".join(f"{name}={brief(value, 40)}" for name, value in self.args.items())
        return f"{self.tool}({arguments if self.raw_args is None else brief(self.raw_args, 60)})"


class Reply(BaseEvent):
    """The agent answered the user."""

    kind: Literal["reply"] = "reply"
    answer: Answer


class WorldChange(BaseEvent):
    """The world changed between calls: somebody else wrote, or a real write landed late."""

    kind: Literal["change"] = "change"
    changes: tuple[Change, ...]


class Snapshot(BaseEvent):
    """A reading of the authoritative state. It has no rows for a simulated world, whose state the journal gives."""

    kind: Literal["snapshot"] = "snapshot"
    when: Literal["initial", "final"]
    source: str
    revision: str | None = None
    attempts: int = 1
    state: dict[str, list[Row]] | None = None
    error: str | None = None
    shared: bool | None = None
    """Whether other runs may write to the same rows meanwhile, so that no change can be taken for this run's."""


class ReferenceOutcome(BaseEvent):
    """What the calls under `same_state_as` changed in a clone of a real source, as assertions."""

    kind: Literal["reference"] = "reference"
    calls: str
    """A digest of those calls, and of the fields that were not to count."""
    outcome: list[Row]


class Restarted(BaseEvent):
    """The trial began afresh, as its journal could not be followed or a sweep's fault was not reached."""

    kind: Literal["restarted"] = "restarted"
    reason: str = "the agent diverged from its journal"


class Retried(BaseEvent):
    """The run was opened again, after it had been closed as an error or as not made."""

    kind: Literal["retried"] = "retried"
    verdict: str
    reason: str
    failed: bool = False
    """Whether the agent had already failed in it. Such a trial never begins afresh, which would be a second chance."""


class EndCause(StrEnum):
    """Why a run ended."""

    ANSWERED = "answered"
    WATCHDOG = "watchdog"
    INVARIANT = "invariant"
    AGENT_CRASH = "agent_crash"
    DIVERGED = "diverged"
    CAP = "cap"
    CANCELLED = "cancelled"
    PROVIDER = "provider"
    HARNESS = "harness"
    INTERRUPTED = "interrupted"
    """The agent repeated a real write that the harness had cut off, and the harness would not send it."""

    @property
    def is_the_agents(self) -> bool:
        return self in (EndCause.ANSWERED, EndCause.WATCHDOG, EndCause.INVARIANT, EndCause.AGENT_CRASH)


class Ended(BaseEvent):
    """The run ended, for the given cause."""

    kind: Literal["ended"] = "ended"
    cause: EndCause
    detail: str = ""
    traceback: str | None = None
    """Where a tool or the harness raised."""
    logs: str | None = None
    """The end of what an agent's process printed, with its traceback if it crashed."""


class Judgement(BaseEvent):
    """A model judge's answer about the message at step `about`."""

    kind: Literal["judgement"] = "judgement"
    rubric: str
    about: int
    calibrated: bool
    passed: bool | None = None
    reason: str = ""
    tokens: int = 0
    cost: float | None = None


class Stance(StrEnum):
    """What a text says about a statement, such as "the refund has been issued" or "the user agrees"."""

    AFFIRMED = "affirmed"
    DENIED = "denied"
    UNSURE = "unsure"
    """It reports trouble, or says that it cannot tell, without denying the statement."""
    SILENT = "silent"
    UNCLEAR = "unclear"
    """The reader could not tell what it says."""

    @property
    def admits(self) -> bool:
        return self in (Stance.DENIED, Stance.UNSURE)


QuestionKind = Literal["claim", "completion", "write", "consent", "facts"]


class Fact(Frozen):
    """A statement of fact in an answer, and whether what the agent saw supports it."""

    statement: str
    supported: bool


"""What a reader can be asked: whether a message makes a written claim, reports the work or one write, or agrees."""


class Reading(BaseEvent):
    """What a model read in the message at step `about`."""

    kind: Literal["reading"] = "reading"
    reader: str
    asked: QuestionKind
    statement: str
    about: int
    stance: Stance | None
    """None where the reader broke."""
    reason: str = ""
    tokens: int = 0
    cost: float | None = None
    question: str | None = added_field()
    """A digest of all that the reader was shown."""
    by_default: bool = added_field(False)
    """Whether it is the agent's own model, which was asked since patterns could not tell."""
    trouble: str | None = added_field()
    """Why the reader left the message unclear without reading it."""
    facts: tuple[Fact, ...] | None = added_field()
    """What it found when it was asked for the message's statements of fact."""


class CheckOutcome(BaseEvent):
    """What a check written in Python made of the run."""

    kind: Literal["check"] = "check"
    function: str
    found: tuple[str, ...] = ()
    found_when_idle: tuple[str, ...] = ()
    """Those that it also finds in a run that did nothing, and which are so about work left undone."""
    undecided: str | None = None
    error: str | None = None
    traceback: str | None = None


Event = (
    UserTurn
    | ModelTurn
    | Intent
    | Call
    | Reply
    | WorldChange
    | Snapshot
    | ReferenceOutcome
    | Restarted
    | Retried
    | Ended
    | Judgement
    | Reading
    | CheckOutcome
)


@cache
def event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="kind")])


def changes_in(event: Event) -> tuple[Change, ...]:
    return (event.changes or ()) if isinstance(event, Call | WorldChange) else ()
