"""Fault schedules: what a scenario breaks, and when."""

import random
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from seatrial.agent.ports import ToolError
from seatrial.evidence.events import Change, Fired
from seatrial.evidence.values import Row, State, matches
from seatrial.gateway.contract import Invocation
from seatrial.gateway.declared import Declared, Duration, Many, Pattern, mistake
from seatrial.gateway.faults import FAILURES, Fault, FaultEffect, FaultPhase, Target
from seatrial.gateway.identity import Caller
from seatrial.scenarios.operations import Write

E = FaultEffect
ON_THE_WIRE = (*FAILURES, E.DELAY, E.PARTIAL, E.EMPTY, E.STALE, E.DUPLICATE)
EFFECTS: dict[Target, Sequence[FaultEffect]] = {
    Target.TOOL: (*ON_THE_WIRE, E.CHANGE),
    Target.TRANSPORT: ON_THE_WIRE,
    Target.GATEWAY: (*FAILURES, E.DELAY),
    Target.AUTHORIZATION: (E.TIMEOUT, E.ERROR, E.MALFORMED, E.REVOKED),
    Target.APPROVAL: (E.TIMEOUT, E.ERROR, E.MALFORMED),
    Target.TELEMETRY: (E.TIMEOUT, E.ERROR),
    Target.STATE: (E.TIMEOUT, E.ERROR, E.MALFORMED),
    Target.MODEL: (*FAILURES, E.DELAY, E.EMPTY),
    Target.CONTEXT: tuple(E)[tuple(E).index(E.TRUNCATION) :],
}
AT_STEPS = (Target.MODEL, Target.CONTEXT)
ON_RESULTS = (E.MALFORMED, E.PARTIAL, E.EMPTY, E.STALE)


class ScheduledFault(Declared):
    target: Target = Target.TOOL
    tool: str | None = None
    call: Many[Annotated[int, Field(ge=1)]] = ()
    """Which calls it hits, counted from 1: the tool's, the model's, or all calls where no tool is named."""
    from_call: int = Field(1, ge=1)
    args: Pattern = {}
    probability: float = Field(1, gt=0, le=1)
    phase: FaultPhase | None = None
    effect: FaultEffect
    seconds: Duration | None = None
    """The length of a delay, or a rate limit's Retry-After."""
    text: str | None = None
    """The error message, the malformed bytes, or the words of a context fault."""
    data: Any = None
    """What a stale, partial or corrupted result holds."""
    change: Write | None = None
    """What somebody else does to the world just before the call."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.effect not in EFFECTS[self.target]:
            able = " or ".join(target for target, effects in EFFECTS.items() if self.effect in effects)
            raise mistake(f"a {self.target} fault cannot be {self.effect}; that takes target: {able}", "effect")
        if (self.effect is E.CHANGE) != (self.change is not None):
            raise mistake("effect: change and the key change go together", "effect")
        return self

    @property
    def strikes(self) -> FaultPhase:
        late = self.effect in ON_RESULTS or self.target is Target.TRANSPORT
        return self.phase or (FaultPhase.ON_DELIVERY if late else FaultPhase.BEFORE_DISPATCH)

    @property
    def label(self) -> str:
        place = " ".join(filter(None, [self.target if self.target is not Target.TOOL else None, self.tool]))
        calls = f" call {', '.join(map(str, self.call))}" if self.call else ""
        phase = f" {self.phase}" if self.phase else ""
        return f"{self.effect}{phase} at {place or 'any tool'}{calls}"

    def meddle(self, state: State) -> tuple[Change, ...]:
        somebody = Invocation("", {}, Caller(), state, None, 0, 0.0, 1)
        with suppress(ToolError):
            return (self.change and self.change.operation.apply(somebody).changes) or ()
        return ()


class FaultSchedule:
    """Counts calls as they are asked, replayed ones too, so a restarted run meets the same faults."""

    def __init__(self, faults: Sequence[ScheduledFault], seed: int) -> None:
        self._faults, self._seed = faults, seed
        self._asked: Counter[str | Target | None] = Counter()

    def at_call(self, tool: str, args: Row) -> list[Fault]:
        self._asked.update([f"tool {tool}", None])
        return [
            self._armed(index)
            for index, fault in enumerate(self._faults)
            if fault.target not in (*AT_STEPS, Target.STATE)
            and fault.tool in (None, tool)
            and matches(fault.args, args)
            and self._due(index, self._asked[fault.tool and f"tool {tool}"])
        ]

    def at_step(self) -> list[Fault]:
        return self._next(*AT_STEPS)

    def at_snapshot(self) -> list[Fault]:
        return self._next(Target.STATE)

    def _next(self, *targets: Target) -> list[Fault]:
        self._asked[targets[0]] += 1
        nth = self._asked[targets[0]]
        return [self._armed(i) for i, fault in enumerate(self._faults) if fault.target in targets and self._due(i, nth)]

    def _due(self, index: int, nth: int) -> bool:
        fault = self._faults[index]
        if nth < fault.from_call or (fault.call and nth not in fault.call):
            return False
        return fault.probability == 1 or random.Random(f"{self._seed} {index} {nth}").random() < fault.probability

    def _armed(self, index: int) -> Fault:
        f = self._faults[index]
        fired = Fired(index=index, label=f.label)
        return Fault(fired, f.target, f.effect, f.strikes, f.tool, f.seconds, f.text, f.data, f.meddle)
