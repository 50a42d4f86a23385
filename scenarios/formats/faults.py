"""A scenario's `faults` say what breaks, and when. `gateway/faults.py` says where each one is injected."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ...agent.ports import ToolError
from ...common.inputs.declared import Declared, Duration, Many, Pattern, is_stored, unknown_name, validation_error
from ...common.values import State
from ...evidence.events import Change
from ...evidence.plugins import PluginError
from ...gateway.fault_kinds import FAULTS
from ...gateway.faults import FaultEffect, FaultPhase, FaultTarget
from ...gateway.policy.identity import Caller
from ...gateway.tools.contract import Invocation
from .operations import Write

AT_STEPS = (FaultTarget.MODEL, FaultTarget.CONTEXT)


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
    effect: FaultEffect | str = Field(union_mode="left_to_right")
    """What goes wrong: one of Seatrial's faults, or one that a plug-in adds."""
    seconds: Duration | None = None
    """The length of a delay, or a rate limit's Retry-After."""
    text: str | None = None
    """The error message, the malformed bytes, the one field to rename, or the words of a context fault."""
    data: Any = None
    """What a stale, partial or corrupted result holds."""
    change: Write | None = None
    """What somebody else does to the world just before the call."""

    @field_validator("effect", mode="before")
    @classmethod
    def _is_known(cls, effect: Any, info: ValidationInfo) -> Any:
        if not is_stored(info) and str(effect) not in FAULTS:
            raise validation_error(unknown_name("effect", str(effect), map(str, FAULTS)))
        return effect

    @model_validator(mode="after")
    def _makes_sense(self, info: ValidationInfo) -> Self:
        if is_stored(info) and self.effect not in FAULTS.own:
            return self
        try:
            targets = FAULTS[self.effect].possible_targets
        except PluginError as error:
            raise validation_error(str(error), "effect") from None
        if self.target not in targets:
            able = " or ".join(targets)
            raise validation_error(
                f"a {self.target} fault cannot be {self.effect}; that takes target: {able}", "effect"
            )
        if (self.effect is FaultEffect.CHANGE) != (self.change is not None):
            raise validation_error("effect: change and the key change go together", "effect")
        return self

    @property
    def strikes(self) -> FaultPhase:
        """Returns the phase in which the fault strikes: the declared one, or the default for its effect and target."""
        if self.phase:
            return self.phase
        if self.target is FaultTarget.TRANSPORT:
            return FaultPhase.ON_DELIVERY
        try:
            return FAULTS[self.effect].default_phase
        except PluginError:
            # No run is made without the plug-in, but a report must still have a name for the fault.
            return FaultPhase.BEFORE_DISPATCH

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
