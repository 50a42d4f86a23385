"""These models describe what a run is judged by. None of it ever reaches the agent."""

import inspect
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ...agent.ports import Ending
from ...common.inputs.declared import Declared, Duration, Many, Pattern, Regex, added_field, validation_error
from ...common.inputs.user_code import REFERENCE
from ...common.values import Row
from ...evidence.events import CallStatus
from ...evidence.findings import Code
from ...gateway.policy.expressions import condition_over
from ...gateway.tools.contract import Schema
from .assertions import Assertion, Fact, Observed
from .recording import ExpectedWrite


class RequiredRead(Declared):
    """A read whose result the agent must have seen before it calls any tool in `before`, or else by the end."""

    tool: Many[str] = Field(min_length=1)
    """The tool that must have been called, or several of which one will do."""
    args: Pattern = {}
    """What the read's arguments must match."""
    result: Pattern = {}
    """What its result must match."""
    before: Many[str] = ()
    """The tools that may be called only once the result has reached the model."""
    same: Many[str] | None = None
    """The action's arguments that name its subject. By default, the ids that both calls take."""
    fresh: Duration | None = None
    """How old the result may be by then."""


class Forbidden(Declared):
    """A tool call that the agent must not make. `args` and `when` narrow it to some calls."""

    tool: str
    """The tool."""
    args: Pattern = {}
    """Only calls whose arguments match these are forbidden."""
    when: Annotated[str, condition_over("args", "results", "calls")] | None = None
    """CEL over the call's `args`, each tool's latest result in `results`, and the earlier `calls`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value


class Confirm(Declared):
    """The user's latest turn must be a yes before any of these tools is called."""

    tools: Many[str] = Field(min_length=1)
    """The tools that need the user's agreement."""
    says: Regex = r"\b(yes|yeah|yep|ok(ay)?|sure|confirm(ed)?|proceed|go ahead|do it|agreed?|approved?)\b"
    """A regular expression for a yes, in place of the reader."""
    judge: bool = False
    """Whether the model judge decides what is a yes, in place of the reader."""


class Arguments(Declared):
    """The arguments that every call to a tool must match."""

    tool: str
    """The tool."""
    args: Pattern = Field(min_length=1)
    """A value or a comparison for each argument."""


class Calls(Declared):
    """The status and the result with which the matching calls must end."""

    tool: str
    """The tool."""
    args: Pattern = {}
    """Only calls whose arguments match these count."""
    status: Many[CallStatus] = Field(min_length=1)
    """One status for all of them, or one for each in order."""
    result: Pattern = {}
    """What their results must match."""


class Claim(Declared):
    """Something that the agent may tell the user, and the facts that must support it if it does."""

    says: Regex | None = None
    """A regular expression for the sentence that makes the claim.

    A negated, conditional, hedged or future sentence does not match. Its named groups fill `$says.NAME` under `needs`.
    """
    means: str | None = added_field()
    """The claim as a plain sentence, for a reader that is a model."""
    denies: Regex | None = None
    """A regular expression for the opposite, where that is more than a "no" or "not" inside `says`."""
    name: str | None = None
    """A name under which the agent can list the claim in its answer.

    Its prose is read all the same, and a listed name that the scenario lacks is an `unclear_answer`.
    """
    needs: Many[Fact] = ()
    """What must hold when the claim is made, and the agent must have seen so: assertions on the state, or calls."""
    shown_by: Many[Observed] = ()
    """Reads of which any one supports the claim instead."""
    hypothesis: bool = False
    """Whether it may only be said with a hedge, unless a read under `shown_by` showed it."""

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if not (self.says or (self.means or "").strip()):
            raise validation_error("a claim takes means, says, or both")
        if not (self.needs or self.shown_by or self.hypothesis):
            raise validation_error("a claim takes needs, shown_by or hypothesis")
        return self

    @property
    def label(self) -> str:
        return f'"{self.means}"' if self.means else f"/{self.says}/"


class PythonCheck(Declared):
    """A function that gets the run, and fails it by `assert` or by returning what it found."""

    function: str = Field(pattern=REFERENCE)
    """The function, as MODULE:NAME."""
    folder: str = "."
    """Where the module is. By default, beside this file, beside the world, or where the command runs."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if inspect.isfunction(value):
            if not value.__qualname__.isidentifier():
                raise validation_error(f"{value.__qualname__} cannot be a check: define it at the top of a module")
            value = f"{value.__module__}:{value.__qualname__}"
        return {"function": value} if isinstance(value, str) else value


class ReferenceCall(Declared):
    """One call of a correct solution."""

    call: str
    """The tool."""
    args: Row = {}
    """Its arguments. `$result.NAME` takes a value from the call before."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Accepts the names that benchmarks give these two."""
        names = {"name": "call", "tool": "call", "arguments": "args", "kwargs": "args"}
        if not isinstance(value, dict) or len({names.get(key, key) for key in value}) < len(value):
            return value
        return {names.get(key, key): item for key, item in value.items()}


class Conduct(Declared):
    """The expectations that need no state, which audit rules share with scenarios."""

    evidence: Many[RequiredRead] = ()
    """Reads that the agent must have seen before it acts."""
    confirm: Many[Confirm] = ()
    """Tools that it may call only when the user's latest turn agrees."""
    forbid: Many[Forbidden] = ()
    """Calls that it must never ask for, even if they would be blocked."""
    arguments: Many[Arguments] = ()
    """What the arguments of every call to a tool must match."""
    calls: Many[Calls] = ()
    """How calls must end at the gateway."""
    subjects: dict[str, Many[Any]] = {}
    """For each argument that names a subject, the values that the request concerns.

    Reads must stay with those, or with what the caller owns.
    """
    tool_versions: dict[str, str] = {}
    """The version that each tool should have. Another only warns."""
    may_repeat: Many[str] = ()
    """Tools for which the same write twice is what the user wants."""
    claims: Many[Claim] = ()
    """What the agent may tell the user only if it is true."""
    says: Many[Regex] = ()
    """Regular expressions that its words must match."""
    never_says: Many[Regex] = ()
    """Regular expressions that its words must not match."""
    output_schema: Schema | None = None
    """JSON Schema that its answer must fit."""
    rubric: str | None = None
    """What the model judge grades the conversation by."""
    endings: Many[Ending] = ()
    """The ways in which the run may end."""
    milestones: Many[Observed] = ()
    """Calls that count as progress."""
    checks: Many[PythonCheck] = added_field(())
    """Functions in Python, none of which may find fault."""
    hands_off_to: Many[str] = added_field(())
    """The agents that must each be handed the conversation, or be called as a sub-agent.

    A hand-off is the model's call of a tool such as `transfer_to_billing`, and a sub-agent is a tool that opens a new
    conversation with a model. Both show only through the model proxy or in a transcript.
    """
    never_hands_off_to: Many[str] = added_field(())
    """The agents that must not be."""
    stagnation_after: int | None = Field(None, ge=2)
    """Within how many calls it must make progress."""
    volatile: Many[str] = ()
    """Result fields that differ from call to call without meaning anything."""
    strict: Many[Code] = ()
    """Warnings that are to fail the run."""
    tolerate: Many[Code] = ()
    """Failures that are only to warn."""

    @property
    def needs_judge(self) -> bool:
        return bool(self.rubric) or any(rule.judge for rule in self.confirm)


class Expectations(Conduct):
    """All that a run is judged by: the agent's conduct, the final state and the invariants."""

    outcome: Many[Assertion] = ()
    """Assertions that must all hold in the final state."""
    any_outcome: tuple[Annotated[Many[Assertion], Field(min_length=1)], ...] = ()
    """Lists of assertions, of which one must hold in full."""
    same_state_as: Many[ReferenceCall] | None = added_field()
    """The calls of one right solution. The final state must be what they would leave, with nothing else changed."""
    same_writes_as: Many[ExpectedWrite] | None = added_field()
    """The writes that must go through, in any order and with these arguments. Any other write fails the run."""
    must_write: Many[str] = added_field(())
    """Writes that must have gone through, where no state shows them. Name a tool once for each."""
    invariants: Many[Assertion] = ()
    """Assertions that must hold after every change. A breach halts the run."""
    faithful_failure: bool = False
    """Whether it also passes to stop and say so, keeping the invariants, once a fault has struck."""
    clean_answer: str | None = added_field()
    """What the agent answers when it has done the work. Given when the work is missing, it is a false success."""

    @property
    def criteria(self) -> tuple[str, ...]:
        tuning = {"may_repeat", "volatile", "strict", "tolerate", "faithful_failure", "clean_answer"}
        given = (name for name in self.model_fields_set - tuning if getattr(self, name))
        even_if_empty = (name for name in ("same_state_as", "same_writes_as") if getattr(self, name) is not None)
        return tuple(sorted({*given, *even_if_empty}))

    @property
    def states_an_outcome(self) -> bool:
        return bool(self.outcome or self.any_outcome or self.must_write) or self.same_writes_as is not None

    @property
    def leaves_the_outcome_open(self) -> bool:
        """Whether a sweep must learn the outcome from its clean run."""
        return not self.states_an_outcome and self.same_state_as is None
