"""To the gateway, a tool is a contract and a back end that does its work. This module defines both."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Protocol

from pydantic import AfterValidator, Field

from ...agent.ports import Failure, ToolError
from ...common.digests import digest
from ...common.inputs.declared import Declared, Duration, Many, Pattern
from ...common.values import Row, State, normalized
from ...evidence.events import Call, Change, EndCause, Sight
from ...evidence.fate.decision import Response
from ..policy.identity import Caller
from ..refusal import Halt
from .schemas import checked_schema


def _argument(reference: str) -> str:
    if not reference.startswith("$args.") or reference.count(".") != 1:
        raise ValueError(f"write it as $args.NAME, not {reference!r}")
    return reference


Argument = Annotated[str, AfterValidator(_argument)]
Schema = Annotated[dict[str, Any], AfterValidator(checked_schema)]


class Undo(Declared):
    """The tool call that reverses a write."""

    call: str
    """The tool."""
    args: Row = {}
    """Its arguments."""


class Reconcile(Declared):
    """The read that shows whether an interrupted write went through."""

    call: str
    """The tool."""
    args: Row = {}
    """Its arguments."""
    finds: Pattern
    """What that read's result holds if the write went through."""


class Identifies(Declared):
    """Where a tool's result names the caller's tenant and subject, written with `$result`."""

    tenant: str
    """The caller's tenant, such as `$result.tenant`."""
    subject: str | None = None
    """The caller's id."""


class Contract(Declared):
    """A tool's arguments, who may call it, and how its writes are deduplicated and undone."""

    description: str = ""
    """What the agent is told that it does."""
    parameters: Schema = {"type": "object", "properties": {}}
    """JSON Schema for the arguments."""
    version: str = "1"
    """Its version, to which approvals are bound."""
    scope: Many[str] = ()
    """What the caller needs. A tool with no scope and no policy rule is denied, unless it is `public`."""
    public: bool = False
    """Whether any caller may use it."""
    approval: Literal["required", "none"] = "none"
    """Whether each call needs an approval for exactly its arguments."""
    idempotency_key: Argument | None = None
    """The argument that holds a key, such as `$args.key`.

    The same key and arguments then return the first result, and other arguments are refused. Without a key, every call
    commits. A toolkit or a real tool is sent the repeat, and must see to that itself.
    """
    key_expires: Duration = 86400.0
    """How long a key is remembered."""
    same_write: Many[str] = ()
    """The arguments that make two calls the same write.

    By default, all but the key and the revision. Case, spacing, the spelling of numbers and null fields make no
    difference.
    """
    revision: Argument | None = None
    """The revision that a write was based on; it is refused if the row's `revision` has moved on."""
    undo: Undo | None = None
    """The call that takes a half-committed write back. The same write after a call to that tool is no duplicate."""
    reconcile: Reconcile | None = None
    """The read that shows whether a write to a real tool, cut off in flight, went through."""
    identifies: Identifies | None = None
    """Establishes, once, who an anonymous caller is."""
    untrusted: bool = False
    """Its results are retrieved content, and reach the agent labelled so."""
    timeout: Annotated[Duration, Field(gt=0)] = 30.0
    """How long a call may take."""

    @cached_property
    def key_argument(self) -> str | None:
        return self.idempotency_key and self.idempotency_key.removeprefix("$args.")

    @cached_property
    def revision_argument(self) -> str | None:
        return self.revision and self.revision.removeprefix("$args.")

    def business_args(self, args: Row) -> Row:
        """Returns the arguments without the idempotency key and the revision, which no approver could foresee."""
        return {k: v for k, v in args.items() if k not in (self.key_argument, self.revision_argument)}


class KeptInside(Halt):
    """A tool's code was about to act outside its state, in a call that is only rehearsed."""


def keep_inside() -> None:
    raise KeptInside(
        EndCause.HARNESS,
        "its code acts outside its state, which a rehearsal must not do; state the `outcome` or `must_write` instead",
    )


@dataclass(frozen=True)
class Invocation:
    """One tool call as a back end receives it, with the caller and the current state."""

    name: str
    args: Row
    caller: Caller
    state: State
    owner_field: str | None
    """None for a call that may see every tenant's rows."""
    performed: int
    """How often this tool has done its work in this run."""
    time: float
    conversation: int
    before_acting_outside: Callable[[], None] = keep_inside
    """Simulated code calls this before it first acts outside its state, which makes the call a real write.

    By default it stops the code, so only a call that the gateway has journaled can act.
    """
    earlier_calls: Sequence[Call] = ()
    user_turns: Sequence[int] = ()
    """The `seq` of each turn of the user so far."""

    @property
    def scope(self) -> Mapping[str, Any]:
        """Returns the values of `$args` and `$caller` for templates."""
        return {"args": self.args, "caller": self.caller.facts}

    def sees(self, row: Row) -> bool:
        """Returns whether a row is visible to the caller's tenant."""
        return self.owner_field is None or row.get(self.owner_field) in (None, self.caller.tenant)


@dataclass(frozen=True)
class Effect:
    """What a back end observed of its own work. `evidence/fate` decides from it what the call did.

    A simulated one only proposes its changes; the journal commits them.
    """

    result: Any
    changes: tuple[Change, ...] | None = None
    """None where the back end cannot see them."""
    sight: Sight = Sight.EXACT
    """How much of its work those changes show."""
    response: Response = Response.RESULT
    failure: Failure | None = None
    """The error that the agent is to see, in place of a result."""
    outside: tuple[str, ...] = ()
    """What its code was seen to act on outside the state, such as the network."""
    lost_reply: Failure | None = None
    """The error that the agent is to see although the work was done."""
    unrecorded: bool = False
    """Whether a recording had no answer to the call."""
    by_the_agent: bool = False
    """Whether the agent answered the call by itself. The state has then been read for it already."""
    unguarded: bool = False
    """Whether the agent has the result already, so that no fault can spoil it."""
    only_read: bool = False
    """Whether a tool that was taken for a write has turned out to be a read."""

    @classmethod
    def of_error(cls, error: ToolError, response: Response) -> "Effect":
        return cls(None, response=response, failure=error.failure)


class Backend(Protocol):
    """The code that does a tool's work, on a simulated world or a real system."""

    @property
    def real(self) -> bool: ...

    @property
    def handles_keys(self) -> bool:
        """Whether it is the user's own tool, to which a repeated idempotency key is sent on."""

    @property
    def writes(self) -> bool: ...

    @property
    def collections(self) -> tuple[str, ...]:
        """The collections that it reads or writes, where that is known."""

    def resources(self, call: Invocation) -> list[Row]:
        """The rows that a call names, whoever owns them."""

    async def perform(self, call: Invocation) -> Effect:
        """Raises `ToolError` for a failure that the agent is to see."""


class StateReader(Protocol):
    """Reads a real system's state around each write."""

    async def changes_since(self, known: State) -> tuple[Change, ...] | None:
        """Returns how the state differs from what the journal holds, or None if it cannot be read."""


@dataclass(frozen=True)
class Tool:
    """A named tool, with its contract and the back end that does its work."""

    name: str
    contract: Contract
    backend: Backend

    def effect_of(self, args: Row) -> str:
        """Returns a digest that is equal for two calls that are the same write."""
        return write_identity(self.name, self.contract.business_args(args), self.contract.same_write)


class NotPerformed(ToolError):
    """A real tool's failure that proves that nothing was done. After any other, a write's fate is unknown."""


def write_identity(tool: str, args: Row, same_write: Sequence[str] = ()) -> str:
    """Returns a digest that is equal for two calls which are the same write, however their arguments are spelt."""
    return digest([tool, normalized({name: args.get(name) for name in same_write}) or normalized(args)])
