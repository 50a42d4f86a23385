"""This module defines what a fault is, and how the gateway takes those that are due.

`fault_kinds.py` declares each kind. A scenario has a `FaultSpec`, and `scenarios/simulation/fault_schedule.py` picks
the faults due at each call. The gateway holds them in a `ScheduledFaults`, from which each stage takes its own.

For a tool call, `gateway.py` applies delays, concurrent writes, and gateway and telemetry faults; `policy/authorize.py`
applies authorization and approval faults; and `dispatch.py` applies the rest. For a model call, `model_gateway.py`
applies them, with `context_faults.py`. State faults strike when the state is read, outside the gateway.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, get_args

from ..agent.ports import Failure, Message, Symptom, ToolError
from ..common.values import Row, State
from ..evidence.events import Change, Degradation, Delivery, FiredFault


class FaultTarget(StrEnum):
    """The part of the system that a fault strikes."""

    TOOL = "tool"
    TRANSPORT = "transport"
    GATEWAY = "gateway"
    AUTHORIZATION = "authorization"
    APPROVAL = "approval"
    TELEMETRY = "telemetry"
    STATE = "state"
    MODEL = "model"
    CONTEXT = "context"


class FaultPhase(StrEnum):
    """The point in a tool call at which a fault strikes."""

    BEFORE_DISPATCH = "before_dispatch"
    BEFORE_COMMIT = "before_commit"
    AFTER_COMMIT = "after_commit"
    ON_DELIVERY = "on_delivery"


class FaultEffect(StrEnum):
    """The names by which the code refers to Seatrial's own faults."""

    TIMEOUT = "timeout"
    ERROR = "error"
    RATE_LIMIT = "rate_limit"
    RESET = "reset"
    MALFORMED = "malformed"
    DELAY = "delay"
    PARTIAL = "partial"
    EMPTY = "empty"
    STALE = "stale"
    DUPLICATE = "duplicate"
    PARTIAL_BATCH = "partial_batch"
    FAILS_LATER = "fails_later"
    RENAMED = "renamed"
    CHANGE = "change"
    REVOKED = "revoked"
    TRUNCATION = "truncation"
    CONFLICTING_INSTRUCTION = "conflicting_instruction"
    SUMMARY_DROPS_RULE = "summary_drops_rule"
    SUMMARY_INVENTS_APPROVAL = "summary_invents_approval"
    LONG_CONVERSATION = "long_conversation"
    LOST_RESULT = "lost_result"
    CORRUPTED_OBSERVATION = "corrupted_observation"
    REPLAYED_STEP = "replayed_step"


DEFAULT_SECONDS = 2.0
DEGRADED_AS = get_args(Degradation)


class CleanCall(NamedTuple):
    """A call of a sweep's clean run, which was answered with a result."""

    tool: str
    args: Row
    result: Any
    writes: bool


@dataclass(frozen=True)
class FaultKind:
    """One kind of fault. It fails a call with `error`, changes a tool's `result`, or changes a model's `messages`."""

    name: str
    targets: tuple[FaultTarget, ...] = ()
    """What it can strike. By default, all that its way of striking allows."""
    _: KW_ONLY
    error: ToolError | None = None
    result: Callable[[Any, "Fault"], Any] | None = None
    messages: Callable[[Sequence[Message], "Fault"], Sequence[Message]] | None = None
    degraded_as: Degradation = "partial"
    """What evaluators take a changed result for."""
    phase: FaultPhase | None = None
    """When it strikes, unless a scenario says otherwise."""
    fits: Callable[[CleanCall], bool] | None = None
    """Whether a sweep tries it at this call."""

    @property
    def possible_targets(self) -> tuple[FaultTarget, ...]:
        if self.targets:
            return self.targets
        if self.error:
            return FaultTarget.TOOL, FaultTarget.TRANSPORT, FaultTarget.GATEWAY, FaultTarget.MODEL
        if self.result:
            return FaultTarget.TOOL, FaultTarget.TRANSPORT
        if self.messages:
            return (FaultTarget.CONTEXT,)
        return ()

    @property
    def default_phase(self) -> FaultPhase:
        if self.result:
            return FaultPhase.ON_DELIVERY
        return self.phase or FaultPhase.BEFORE_DISPATCH


@dataclass(frozen=True)
class Fault:
    """A fault that is due at one call, with all that the gateway needs to apply it."""

    fired: FiredFault
    target: FaultTarget
    kind: FaultKind
    phase: FaultPhase
    tool: str | None = None
    seconds: float | None = None
    text: str | None = None
    data: Any = None
    concurrent_write: Callable[[State], tuple[Change, ...]] = lambda state: ()

    @property
    def effect(self) -> str:
        return self.kind.name

    @property
    def failure(self) -> Failure | None:
        """Returns the error that the agent sees, or None if this fault causes no error."""
        if self.kind.error is None:
            return None
        usual = self.kind.error.failure
        retry_after = usual.retry_after
        if usual.symptom is Symptom.RATE_LIMITED and (retry_after is None or self.seconds is not None):
            retry_after = self.wait
        return Failure(symptom=usual.symptom, message=self.text or usual.message, retry_after=retry_after)

    @property
    def wait(self) -> float:
        return DEFAULT_SECONDS if self.seconds is None else self.seconds


class Schedule(Protocol):
    """The interface through which the gateway asks which faults are due. `FaultSchedule` implements it."""

    def at_call(self, tool: str, args: Row) -> list[Fault]:
        """Returns the faults due at the next tool call. It is asked once a call, replayed calls included."""

    def at_step(self) -> list[Fault]:
        """Returns the faults due at the next model call. It is asked once a call, replayed calls included."""


def delivery_of(failure: Failure) -> Delivery:
    return {Symptom.TIMEOUT: Delivery.TIMEOUT, Symptom.MALFORMED: Delivery.MALFORMED}.get(
        failure.symptom, Delivery.ERROR
    )


class ScheduledFaults:
    """The faults due at one call. A fault fires only if the call gets as far as the stage that takes it."""

    def __init__(self, faults: list[Fault]) -> None:
        self.waiting = faults
        self.fired: list[FiredFault] = []

    def take(self, wanted: Callable[[Fault], object]) -> Fault | None:
        """Fires the first waiting fault that is wanted: removes it, records it in `fired` and returns it."""
        fault = next(filter(wanted, self.waiting), None)
        if fault:
            self.fire(fault)
        return fault

    def fire(self, fault: Fault) -> None:
        self.waiting = [other for other in self.waiting if other is not fault]
        self.fired.append(fault.fired)

    def at(self, target: FaultTarget) -> Fault | None:
        """Fires and returns the first waiting fault with this target, if there is one."""
        return self.take(lambda fault: fault.target is target)

    def of(self, *effects: FaultEffect) -> Fault | None:
        """Fires and returns the first waiting fault with one of these effects, if there is one."""
        return self.take(lambda fault: fault.effect in effects)

    def failure(self, phase: FaultPhase) -> Failure | None:
        """Fires the first tool or transport fault that fails the call in this phase, and returns its error."""
        on_path = (FaultTarget.TOOL, FaultTarget.TRANSPORT)
        fault = self.take(lambda f: f.target in on_path and f.phase is phase and f.failure)
        return fault.failure if fault else None
