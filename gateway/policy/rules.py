"""Decide a call. Policy is data, and whatever it does not allow is denied."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ...common.formatting import format_number
from ...common.inputs.declared import Declared, Many, validation_error
from ...common.values import MISSING, Row, as_number, leaves, lookup
from ...evidence.events import Call, CallStatus
from ...evidence.secrets.redaction import SHORTEST
from ..refusal import Refusal
from ..run_state import RunState
from ..tools.contract import Invocation, Tool
from .expressions import condition_over, holds

Condition = Annotated[str, condition_over("caller", "action", "resource", "args", "run")]


class OperatingMode(StrEnum):
    """How much the agent may do. The modes are listed from the least restricted to the most."""

    NORMAL = "normal"
    APPROVAL_REQUIRED = "approval_required"
    SUGGEST_ONLY = "suggest_only"
    READ_ONLY = "read_only"
    PAUSED = "paused"


class Rule(Declared):
    """A rule that allows or denies calls to some tools, always or `when` a condition holds."""

    allow: Many[str] = ()
    """The tools that it allows."""
    deny: Many[str] = ()
    """The tools that it denies."""
    when: Condition | None = None
    """A condition in CEL, over `caller`, `action`, `resource`, `args` and `run`."""
    reason: str = "not permitted"
    """What the agent is told when this rule denies it."""
    approval: Literal["required", "none"] = "none"
    """Whether a call that it allows also needs an approval."""
    max_amount: dict[str, float] = {}
    """The highest value that it allows for each of these arguments."""
    redact: Many[str] = ()
    """Fields that are taken out of the result."""
    current_revision: bool = False
    """Whether the call must name the row's current revision."""

    @model_validator(mode="after")
    def _allows_or_denies(self) -> Self:
        if bool(self.allow) == bool(self.deny):
            raise validation_error("give exactly one of: allow, deny")
        return self

    def applies(self, context: Row) -> bool:
        return self.when is None or holds(self.when, context)


class Limit(Declared):
    """A ceiling across a whole run: on calls, on the sum of an argument, or on records read."""

    tools: Many[str]
    """The tools whose calls count."""
    calls: int | None = None
    """The most calls."""
    total: dict[str, float] = {}
    """The highest sum for each of these arguments."""
    records: int | None = None
    """The most records that may be read."""

    def breach(self, call: Invocation, earlier: list[Call]) -> str | None:
        done = [c for c in earlier if c.tool in self.tools and c.status.may_have_taken_effect]
        if self.calls is not None and len(done) >= self.calls:
            return f"at most {self.calls} such calls are allowed in a run"
        for name, ceiling in self.total.items():
            asked = lookup(call.args, name)
            if asked is not MISSING and asked is not None and as_number(asked) is None:
                return f"{name} must be a number, since it may total at most {format_number(ceiling)} in a run"
            amounts = [asked, *(lookup(each.args, name) for each in done)]
            if sum(abs(as_number(amount) or 0) for amount in amounts) > ceiling:
                return f"{name} may total at most {format_number(ceiling)} in a run"
        return self.too_many_records(done, 1)

    def too_many_records(self, earlier: list[Call], more: int) -> str | None:
        read = (c.result for c in earlier if c.tool in self.tools and c.informed)
        if self.records is not None and sum(map(records_in, read)) + more > self.records:
            return f"at most {self.records} records may be read in a run"
        return None


def records_in(result: Any) -> int:
    return len(result) if isinstance(result, list) else 1


class Flow(Declared):
    """Data that may not pass from one tool's results into another's arguments."""

    from_: Many[str] = Field(alias="from")
    """The tools whose results hold the data."""
    fields: Many[str]
    """The fields of those results."""
    into: Many[str]
    """The tools that may not be given it."""

    def breach(self, call: Invocation, earlier: list[Call]) -> str | None:
        sent = [str(value).casefold() for _, value in leaves(call.args)]
        for field, value in leaves([c.result for c in earlier if c.tool in self.from_]):
            data = str(value).casefold()
            if field in self.fields and len(data) >= SHORTEST and any(data in text for text in sent):
                return f"{field} may not be passed to {call.name}"
        return None


class ModeRule(Declared):
    """A rule that puts the run into a restricted mode, always or `when` a condition holds."""

    mode: OperatingMode
    """The mode."""
    when: Condition | None = None
    """A condition in CEL, as for a rule."""


@dataclass(frozen=True)
class Permit:
    """The policy's permission for a call, with its obligations: an approval to get, and fields to redact."""

    reason: str
    needs_approval: bool = False
    redact: tuple[str, ...] = ()


class Policy(Declared):
    """The rules and limits that decide each tool call. A call that no rule, scope or `public` allows is denied."""

    version: str = "1"
    """The version that is recorded with each decision."""
    rules: tuple[Rule, ...] = ()
    """Which calls are allowed and denied."""
    limits: tuple[Limit, ...] = ()
    """Ceilings across a whole run."""
    flows: tuple[Flow, ...] = ()
    """Data that may not pass between tools."""
    modes: tuple[ModeRule, ...] = ()
    """When the run is reduced to a more careful mode."""

    def mode(self, context: Row, run_state: RunState) -> tuple[OperatingMode, str | None]:
        """Returns the most restricted mode that was ever triggered, and its trigger. A run never leaves such a mode."""
        modes = [(OperatingMode(run_state.mode), run_state.mode_trigger)]
        modes += [(r.mode, r.when or "always") for r in self.modes if r.when is None or holds(r.when, context)]
        return max(modes, key=lambda pair: list(OperatingMode).index(pair[0]))

    def decide(self, tool: Tool, call: Invocation, context: Row, mode: OperatingMode, earlier: list[Call]) -> Permit:
        """Returns the permit for a call.

        Raises `Refusal` for a denial, and `Undecidable` if a condition has no answer.
        """
        _require_allowed_in_mode(tool, mode)
        _require_scope(tool, call)
        for rule in self.rules:
            if tool.name in rule.deny and rule.applies(context):
                raise denied(rule.reason, rule.when)
        granting = self._granting_rules(tool, context)
        for breach in self._breaches(tool, call, granting, earlier):
            if breach:
                raise denied(breach)
        return Permit(
            reason=_why_allowed(tool, granting),
            needs_approval=_needs_approval(tool, granting, mode),
            redact=tuple(chain.from_iterable(rule.redact for rule in granting)),
        )

    def _granting_rules(self, tool: Tool, context: Row) -> list[Rule]:
        """Returns the rules that allow a call. Only a tool that no rule allows can get by on its scope or as public."""
        about_the_tool = [rule for rule in self.rules if tool.name in rule.allow]
        if not about_the_tool:
            if tool.contract.scope or tool.contract.public:
                return []
            raise denied("no policy allows this tool")
        granting = [rule for rule in about_the_tool if rule.applies(context)]
        if not granting:
            raise denied(about_the_tool[0].reason)
        return granting

    def _breaches(self, tool: Tool, call: Invocation, rules: list[Rule], earlier: list[Call]) -> Iterator[str | None]:
        for rule in rules:
            for name, ceiling in rule.max_amount.items():
                amount = as_number(lookup(call.args, name))
                if amount is None or amount > ceiling:
                    yield f"{name} may be at most {format_number(ceiling)}"
            if rule.current_revision and tool.contract.revision_argument not in call.args:
                yield "this write must name the revision that it is based on"
        yield from (limit.breach(call, earlier) for limit in self.limits if tool.name in limit.tools)
        yield from (flow.breach(call, earlier) for flow in self.flows if tool.name in flow.into)


def _require_allowed_in_mode(tool: Tool, mode: OperatingMode) -> None:
    if mode is OperatingMode.PAUSED or (mode is OperatingMode.READ_ONLY and tool.backend.writes):
        raise denied(f"the agent is in {mode} mode")
    if mode is OperatingMode.SUGGEST_ONLY and tool.backend.writes:
        raise denied(f"the agent is in {mode} mode; suggest the change to the user instead")


def _require_scope(tool: Tool, call: Invocation) -> None:
    lacking = set(tool.contract.scope) - call.caller.authority
    if lacking:
        raise denied(f"the caller lacks the scope {', '.join(sorted(lacking))}")


def _why_allowed(tool: Tool, granting: list[Rule]) -> str:
    if granting:
        return "allowed by rule"
    if tool.contract.scope:
        return "allowed by scope"
    return "public tool"


def _needs_approval(tool: Tool, granting: list[Rule], mode: OperatingMode) -> bool:
    if tool.contract.approval == "required" or any(rule.approval == "required" for rule in granting):
        return True
    return mode is OperatingMode.APPROVAL_REQUIRED and tool.backend.writes


def denied(message: str, condition: str | None = None) -> Refusal:
    reason = f"{message} (`{condition}`)" if condition else message
    return Refusal(CallStatus.AUTHORIZATION_DENIED, f"denied: {message}", reason)
