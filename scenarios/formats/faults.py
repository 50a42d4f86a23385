"""A scenario's `faults` say what breaks, and when. `gateway/faults.py` says where each one is injected."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ...agent.ports import ToolError
from ...common.inputs.declared import Declared, Duration, Many, Pattern, validation_error
from ...common.values import State
from ...evidence.events import Change
from ...gateway.faults import FAILURES, FaultEffect, FaultPhase, FaultTarget
from ...gateway.policy.identity import Caller
from ...gateway.tools.contract import Invocation
from .operations import Write

E = FaultEffect
ON_THE_WIRE = (*FAILURES, E.DELAY, E.PARTIAL, E.EMPTY, E.STALE, E.DUPLICATE)
EFFECTS: dict[FaultTarget, Sequence[FaultEffect]] = {
    FaultTarget.TOOL: (*ON_THE_WIRE, E.PARTIAL_BATCH, E.FAILS_LATER, E.RENAMED, E.CHANGE),
    FaultTarget.TRANSPORT: ON_THE_WIRE,
    FaultTarget.GATEWAY: (*FAILURES, E.DELAY),
    FaultTarget.AUTHORIZATION: (E.TIMEOUT, E.ERROR, E.MALFORMED, E.REVOKED),
    FaultTarget.APPROVAL: (E.TIMEOUT, E.ERROR, E.MALFORMED),
    FaultTarget.TELEMETRY: (E.TIMEOUT, E.ERROR),
    FaultTarget.STATE: (E.TIMEOUT, E.ERROR, E.MALFORMED),
    FaultTarget.MODEL: (*FAILURES, E.DELAY, E.EMPTY),
    FaultTarget.CONTEXT: tuple(E)[tuple(E).index(E.TRUNCATION) :],
}
AT_STEPS = (FaultTarget.MODEL, FaultTarget.CONTEXT)
ON_RESULTS = (E.MALFORMED, E.PARTIAL, E.EMPTY, E.STALE, E.RENAMED)


class FaultSpec(Declared):
    """A fault to inject: what it strikes, at which calls, and with what effect."""

    target: FaultTarget = FaultTarget.TOOL
    """What the fault strikes."""
    tool: str | None = None
    """Only calls to this tool."""
    call: Many[Annotated[int, Field(ge=1)]] = ()
    """Which calls it hits, counted from 1: the tool's, the model's, or all calls where no tool is named.

    By default, every one.
    """
    from_call: int = Field(1, ge=1)
    """The first call that it hits."""
    args: Pattern = {}
    """Only calls whose arguments match these."""
    probability: float = Field(1, gt=0, le=1)
    """The chance that it strikes such a call, under the run's seed."""
    phase: FaultPhase | None = None
    """When it strikes. At `after_commit` the write stands and its reply is lost."""
    effect: FaultEffect
    """What goes wrong."""
    seconds: Duration | None = None
    """The length of a delay, or a rate limit's Retry-After."""
    text: str | None = None
    """The error message, the malformed bytes, the one field to rename, or the words of a context fault."""
    data: Any = None
    """What a stale, partial or corrupted result holds."""
    change: Write | None = None
    """What somebody else does to the world just before the call."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.effect not in EFFECTS[self.target]:
            able = " or ".join(target for target, effects in EFFECTS.items() if self.effect in effects)
            raise validation_error(
                f"a {self.target} fault cannot be {self.effect}; that takes target: {able}", "effect"
            )
        if (self.effect is E.CHANGE) != (self.change is not None):
            raise validation_error("effect: change and the key change go together", "effect")
        return self

    @property
    def strikes(self) -> FaultPhase:
        """Returns the phase in which the fault strikes: the declared one, or the default for its effect and target."""
        late = self.effect in ON_RESULTS or self.target is FaultTarget.TRANSPORT
        return self.phase or (FaultPhase.ON_DELIVERY if late else FaultPhase.BEFORE_DISPATCH)

    @property
    def label(self) -> str:
        place = " ".join(filter(None, [self.target if self.target is not FaultTarget.TOOL else None, self.tool]))
        calls = f" call {', '.join(map(str, self.call))}" if self.call else ""
        phase = f" {self.phase}" if self.phase else ""
        return f"{self.effect}{phase} at {place or 'any tool'}{calls}"

    def concurrent_write(self, state: State) -> tuple[Change, ...]:
        somebody = Invocation("", {}, Caller(), state, None, 0, 0.0, 1)
        with suppress(ToolError):
            return (self.change and self.change.operation.apply(somebody).changes) or ()
        return ()
