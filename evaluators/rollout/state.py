"""Defines a rollout's state, and the transitions between states."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ...common.digests import digest
from ...scenarios.formats.production.rollout import RolloutPolicy
from .evidence import ArmUsage, FailureCount, StageEvidence, Streak

RolloutEnding = Literal["promoted", "rolled_back", "halted"]
NOT_STARTED = -1
KEPT_BETWEEN_STAGES = (
    *("began", "routed", "paused", "pause_reason", "lowered", "rounds", "unchecked", "shadowed", "granted"),
    *("revision", "confirmed", "troubles", "services", "replaced", "restarts", "stamp"),
    *("earlier_plans", "left_to_an_operator", "guard_controls"),
)


class CommandRefused(Exception):
    """Raised for a command that the rollout's state does not allow."""


@dataclass(frozen=True)
class ShadowComparison:
    """How the candidate's runs of copied requests compare with the control's."""

    requests: int = 0
    same_calls: int = 0
    same_answer: int = 0
    control_cost: float | None = 0.0
    candidate_cost: float | None = 0.0


@dataclass(frozen=True)
class StageAdvance:
    """Who moved a rollout to its stage, and why."""

    by: str
    reason: str


class Position(NamedTuple):
    """Where a rollout stands, in parts, so that a refusal can say which of them has changed."""

    start: str
    stage: str = ""
    pause: str = ""
    cleared: str = ""

    @classmethod
    def parse(cls, text: str) -> "Position":
        return cls(*text.split("-", maxsplit=3))


@dataclass(frozen=True)
class RolloutState:
    """Everything about a rollout that changes: its stage, its evidence, the router's weight and its ending."""

    began: float
    stage: int = NOT_STARTED
    since: float | None = None
    """When the router took up this stage's weight, or first failed to."""
    routed: int | None = None
    """The weight that the router last confirmed."""
    lowered: int | None = None
    """The lower weight that somebody else has set since. It stays until a person resumes the rollout."""
    reason: str = "waiting for the admission gate"
    paused: bool = False
    pause_reason: str = ""
    cleared: bool = False
    """Whether the stage has all that it needs, and waits only for a person or another controller."""
    over_budget: bool = False
    """Whether it waits for a person because of a budget, a built-in signal, or traces that the models missed."""
    ending: RolloutEnding | None = None
    ended: float | None = None
    ended_by: str | None = None
    """Who ended it, kept for the log entry, which waits for the router's answer."""
    faulted: bool = False
    """Whether it ended on evidence against the candidate."""
    late_violation: bool = False
    """Whether a safety violation was reported after the promotion."""
    alert: str | None = None
    router_error: str | None = None
    troubles: dict[str, str] = field(default_factory=dict)
    """What is going wrong in Seatrial's own work on the rollout, by the part that it hits."""
    ignored: dict[str, str] = field(default_factory=dict)
    """The first example of each kind of evidence that was sent during this stage and could not count."""
    evidence: StageEvidence = field(default_factory=StageEvidence)
    led_here: StageEvidence = field(default_factory=StageEvidence)
    """The last stage's."""
    guards: dict[str, Streak] = field(default_factory=dict)
    guard_controls: dict[str, float] = field(default_factory=dict)
    """The control's latest value for each guard that is a ratio. It stands in once the control has no traffic."""
    earlier_control: FailureCount = FailureCount()  # noqa: RUF009
    """Stands in for the control once that has no traffic."""
    earlier_usage: ArmUsage = field(default_factory=ArmUsage)
    probed: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each scenario, the sum of its paired differences at this stage, and their number."""
    rounds: int = 0
    unchecked: tuple[str, ...] = ()
    """The candidate's probe and shadow evaluations in which a violation may still turn up."""
    shadowed: ShadowComparison = field(default_factory=ShadowComparison)
    granted: int = NOT_STARTED
    """The stage that another controller has got to."""
    revision: str | None = None
    """That controller's name for what it is rolling out."""
    confirmed: bool = False
    """Whether Flagger has begun a new analysis with this rollout's leave, and so is done with every earlier one."""
    services: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each arm, the first two services whose traces carried its version."""
    replaced: tuple[str, ...] = ()
    """The candidates that this id had before it was started again."""
    earlier_plans: dict[str, str] = field(default_factory=dict)
    """The digest of the plan of each of those, for a violation that is reported late."""
    left_to_an_operator: tuple[str, ...] = ()
    """Those of them that were paused or over their budget."""
    restarts: int = 0
    """How often this id has been started again."""
    stamp: str | None = None
    """Where the store holds the weight, the database's stamp, which shows whether it has been restored since."""
    undone: float | None = None
    """When its promotion was taken back."""
    pauses: int = 0
    """How often a person has paused it, which tells one pause from the next."""
    unlogged_advance: StageAdvance | None = None
    """Kept for the log entry, which waits for the router's answer."""

    @property
    def live_weight(self) -> int:
        """The candidate's percent of traffic, as the router last read back."""
        return (self.routed or 0) if self.lowered is None else self.lowered

    @property
    def took_the_route(self) -> float:
        """Of a route's rollouts, the one with the latest of these decides where its traffic goes."""
        return self.undone or self.began

    @property
    def current_reason(self) -> str:
        """Why it is where it is, which for a paused rollout begins with why it was paused."""
        paused = self.paused and self.pause_reason and not self.ending
        return f"paused: {self.pause_reason} ({self.reason})" if paused else self.reason

    @property
    def position(self) -> str:
        """Names where it stands, so that a command can apply to just that."""
        parts = Position(
            start=digest(self.began)[:8],
            stage=str(self.stage + 1),
            pause=digest([self.paused, self.pauses, self.pause_reason])[:8],
            cleared=str(int(self.cleared)),
        )
        return "-".join(parts)

    @property
    def alerts(self) -> tuple[str, ...]:
        failing = self.router_error and f"the router is failing, and is being retried: {self.router_error}"
        lowered = self.lowered is not None and not self.ending and self.pause_reason
        others = () if self.ending else (*self.troubles.values(), *self.ignored.values())
        return tuple(alert for alert in (failing, lowered, self.alert, *others) if alert)

    def time_at(self, clock: float) -> float:
        """Returns the rollout's own time, which a clock that was set back does not take to before its stage."""
        return max(clock, self.began, self.since or 0)

    def weight(self, policy: RolloutPolicy) -> int:
        """Returns the percentage of traffic that the router should give the candidate."""
        taken_away = self.ending in ("rolled_back", "halted") or self.stage == NOT_STARTED
        return 0 if taken_away else policy.ladder[self.stage].weight

    def phase(self, policy: RolloutPolicy) -> str:
        """Returns the state's name as users see it.

        An ending shows once the router has followed it, or has failed to.
        """
        if self.ending and (self.routed in (None, self.weight(policy)) or self.router_error):
            return self.ending
        if self.paused or self.stage == NOT_STARTED:
            return "paused" if self.paused else "admitting"
        if self.cleared and (self.over_budget or policy.ladder[self.stage].approval):
            return "awaiting_approval"
        return "canary" if policy.ladder[self.stage].weight else "shadow"

    def verdict(
        self, policy: RolloutPolicy, told: int | None = None, revision: str | None = None
    ) -> Literal["pass", "fail", "pending"]:
        """Returns the verdict for a controller or a script that waits on the rollout.

        `told` is a controller's own weight, which lags behind after a person's promotion. Another `revision` than
        the one that was tested never passes, and nor does a candidate with a violation after its promotion.
        """
        if self.late_violation or (revision and revision != self.revision):
            return "fail"
        if told and told < self.weight(policy):
            return "pass"
        if self.ending and not policy.controller and self.phase(policy) != self.ending:
            return "pending"
        if self.ending:
            return "pass" if self.ending == "promoted" else "fail"
        return (
            "pass"
            if self.cleared and policy.controller and self.phase(policy) not in ("paused", "awaiting_approval")
            else "pending"
        )

    def at_stage(self, stage: int, reason: str) -> "RolloutState":
        """Returns the state at the start of a stage, which begins with no evidence."""
        evidence = self.evidence
        return RolloutState(
            stage=stage,
            reason=reason,
            led_here=evidence,
            earlier_control=evidence.control if evidence.control.of else self.earlier_control,
            earlier_usage=self.control_usage,
            **{name: getattr(self, name) for name in KEPT_BETWEEN_STAGES},
        )

    @property
    def control_usage(self) -> ArmUsage:
        return self.evidence.control_usage if self.evidence.control_usage != ArmUsage() else self.earlier_usage

    def with_trouble(self, part: str, trouble: str | None) -> "RolloutState":
        """Returns the state with this part's trouble recorded, or cleared if it is None."""
        others = {name: text for name, text in self.troubles.items() if name != part}
        return replace(self, troubles=others | ({part: trouble} if trouble else {}))

    def advanced(self, policy: RolloutPolicy, reason: str, now: float) -> "RolloutState":
        if self.stage + 1 < len(policy.ladder):
            return self.at_stage(self.stage + 1, reason)
        return replace(self, ending="promoted", ended=now, reason=reason, alert=None)

    def stopped(self, policy: RolloutPolicy, reason: str, now: float, *, faulted: bool = False) -> "RolloutState":
        """Returns the state ended as rolled back, or as halted if it never started or its change is irreversible.

        An irreversible change can only be kept from new work.
        """
        ending: RolloutEnding = "halted" if policy.irreversible or self.stage == NOT_STARTED else "rolled_back"
        # A process may have raised the weight and died before it could say so, and the router must still be asked.
        routed = self.routed or self.weight(policy) or self.routed
        stopped = replace(self, ending=ending, ended=now, reason=reason, faulted=faulted, routed=routed)
        return replace(stopped, cleared=False, alert=None)
