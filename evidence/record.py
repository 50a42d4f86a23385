"""A run's record holds all that the evaluators may know about the run."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from ..agent.ports import Answer, Ending, Limits, ToolSpec
from ..common.values import State
from .events import (
    Call,
    Change,
    CheckOutcome,
    EndCause,
    Ended,
    Event,
    FiredFault,
    Intent,
    Judgement,
    ModelTurn,
    Reading,
    Reply,
    Restarted,
    Retried,
    Snapshot,
    UserTurn,
    WorldChange,
    changes_in,
)
from .fate.later import with_final_state, with_later_reads
from .fate.reports import ResultRules
from .state import changed, changes_from

E = TypeVar("E", bound=Event)
PATTERNS, LOCAL = "patterns", "local"


def is_language_model(reader: str) -> bool:
    """Whether a reader is named as PROVIDER:MODEL."""
    return ":" in reader


@dataclass(frozen=True)
class Setting:
    """The facts that held before a run's first event, such as its tools, initial state and limits."""

    tools: Mapping[str, ToolSpec] | None = None
    """None where a transcript does not say which tools there were."""
    instructions: str = ""
    state: State | None = None
    tenant: str | None = None
    owner_field: str = "tenant"
    limits: Limits | None = None
    undo: Mapping[str, str] = field(default_factory=dict)
    sensitive: Mapping[str, str] = field(default_factory=dict)
    """Each field whose values must not leak, with what they are."""
    protected: Mapping[str, str] = field(default_factory=dict)
    """The values of the sensitive fields, as far as they were known before the run."""
    credentials: Mapping[str, str] = field(default_factory=dict)
    """Other values that are never stored, since their fields have such names as `password`."""
    faults: Sequence[str] = ()
    recorded: bool = False
    """Whether the events were read from somebody else's transcript."""
    knows_its_writes: bool = True
    """False for a transcript whose rules name no write."""
    reward: float | None = None
    open_rows: bool = False
    """Whether code or a real system decides the rows' fields, so that they could not be checked at the start."""
    results: ResultRules = field(default_factory=ResultRules)
    reader: str = PATTERNS
    """What reads the agent's words: `patterns`, `local`, or a judge model."""


@dataclass(frozen=True)
class RunRecord:
    """A run's events and setting, with the views of them that the evaluators use."""

    events: Sequence[Event]
    setting: Setting

    def __post_init__(self) -> None:
        if any(type(event) is Retried for event in self.events):
            object.__setattr__(self, "events", _without_retried_endings(self.events))

    def attempts(self) -> list["RunRecord"]:
        """Splits the run wherever it began afresh. The last attempt is the one that counts."""
        attempts: list[list[Event]] = [[]]
        for event in self.events:
            attempts.append([]) if isinstance(event, Restarted) else attempts[-1].append(event)
        return [RunRecord(events, self.setting) for events in attempts]

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def calls(self) -> list[Call]:
        """The calls, each with its fate as the whole run shows it."""
        calls, late = self.all(Call), self._late_changes
        return with_later_reads(calls if late is None else with_final_state(calls, late), self.setting.results)

    @property
    def _late_changes(self) -> list[Change] | None:
        """The changes to a real state that were not seen around any call, or None unless it was read to the end."""
        if self.setting.state is not None or self.initial is None or self.final is None:
            return None
        if self.shares_its_state:
            return None
        between_calls = [change for event in self.all(WorldChange) for change in event.changes]
        last_seen = changed(self.initial, self.changes)
        return [*between_calls, *changes_from(last_seen, self.final)]

    @property
    def shares_its_state(self) -> bool:
        """Whether other runs may have written to its real state while it ran."""
        return any(snapshot.shared for snapshot in self.all(Snapshot))

    def call_at(self, seq: int) -> Call | None:
        call = next(latest_first(self.calls, seq + 1), None)
        return call if call and call.seq == seq else None

    @property
    def sent_a_real_write(self) -> bool:
        """Whether any write has left. One that never did has a second `Intent`, which withdraws the first."""
        return sum(-1 if intent.withdrawn else 1 for intent in self.all(Intent)) > 0

    @property
    def wrote_only_to_its_state(self) -> bool:
        """Whether every write that may have taken effect showed in the state, and was seen to do nothing else."""
        writes = [call for call in self.all(Call) if call.writes and call.status.may_have_taken_effect]
        shown = {call.effect for call in writes if call.changes}
        return all(call.effect in shown and not call.outside for call in writes)

    @cached_property
    def steps(self) -> list[ModelTurn]:
        return self.all(ModelTurn)

    @cached_property
    def user_turns(self) -> list[UserTurn]:
        return self.all(UserTurn)

    @cached_property
    def messages(self) -> list[tuple[int, Answer]]:
        """Everything that the agent said to the user, between calls too, each with its `seq`."""
        said: list[tuple[int, Answer]] = []
        for event in self.events:
            if isinstance(event, Reply):
                said.append((event.seq, event.answer))
            elif isinstance(event, ModelTurn) and event.reply and event.reply.calls and event.reply.text:
                said.append((event.seq, event.reply))
        return said

    @cached_property
    def answer(self) -> Reply | None:
        return next(reversed(self.all(Reply)), None)

    @cached_property
    def ended(self) -> Ended | None:
        return next(reversed(self.all(Ended)), None)

    @property
    def cut_off(self) -> bool:
        """Whether something that is not the agent's doing kept it from finishing."""
        return self.ended is None or not self.ended.cause.is_the_agents

    @cached_property
    def fired(self) -> list[FiredFault]:
        return [fault for event in self.events for fault in event.faults]

    @cached_property
    def tenant(self) -> str | None:
        known = (call.identifies.get("tenant") for call in self.calls if call.identifies)
        return self.setting.tenant or next(known, None)

    def snapshot(self, when: str) -> Snapshot | None:
        return next((s for s in self.all(Snapshot) if s.when == when), None)

    @cached_property
    def initial(self) -> State | None:
        snapshot = self.snapshot("initial")
        return snapshot.state if snapshot else self.setting.state

    @cached_property
    def final(self) -> State | None:
        """The authoritative final state, or None where it could not be read."""
        snapshot = self.snapshot("final")
        if snapshot is None or snapshot.error:
            return None
        return self.state_at(snapshot.seq)

    def states(self) -> Iterator[tuple[Event, State]]:
        """Each event that changed the world, with the state that it left."""
        state = self.initial or {}
        for event in self.events:
            if changes := changes_in(event):
                state = changed(state, changes)
                yield event, state

    def state_at(self, seq: int) -> State | None:
        """Returns the state after an event.

        For a real world it is the final one, since a reading during the run may lag.
        """
        if self.setting.state is None:
            snapshot = self.snapshot("final")
            return snapshot.state if snapshot and not snapshot.error else None
        # Evaluators ask in the order of the events, so going on from the last answer keeps judging linear.
        end = bisect_left(self._changes, seq + 1, key=lambda change: change[0])
        start, state = self._latest_state[0] if self._latest_state[0][0] <= end else (0, self.setting.state)
        state = changed(state, (change for _, change in self._changes[start:end]))
        self._latest_state[0] = end, state
        return state

    @cached_property
    def changes(self) -> list[Change]:
        return [change for _, change in self._changes]

    @cached_property
    def _changes(self) -> list[tuple[int, Change]]:
        return [(event.seq, change) for event in self.events for change in changes_in(event)]

    @cached_property
    def _latest_state(self) -> list[tuple[int, State]]:
        return [(0, self.setting.state or {})]

    def turn_before(self, seq: int) -> UserTurn | None:
        """Returns the user's latest turn before an event."""
        return next(latest_first(self.user_turns, seq), None)

    @cached_property
    def _unseen(self) -> dict[int, tuple[str, ...]]:
        return {step.seq: step.unseen for step in self.steps}

    def reached(self, call: Call, decision: int) -> bool:
        """Returns whether the agent had seen a call's result when it made the decision at this `seq`."""
        if isinstance(reply := self._by_seq.get(decision), Reply):
            decision = self._author(reply)
        return call.seq < decision and call.operation not in self._unseen.get(decision, ())

    @cached_property
    def _by_seq(self) -> dict[int, Event]:
        return {event.seq: event for event in self.events}

    def _author(self, reply: Reply) -> int:
        """Returns the `seq` of the model turn that wrote a reply, or the reply's own if no model did."""
        step = next(latest_first(self.events, reply.seq), None)
        return step.seq if isinstance(step, ModelTurn) and step.reply else reply.seq

    def calls_by_turn(self) -> list[list[Call]]:
        turns: list[list[Call]] = [[]]
        calls = iter(self.calls)
        for event in self.events:
            if isinstance(event, UserTurn):
                turns.append([])
            elif isinstance(event, Call):
                turns[-1].append(next(calls))
        return [calls for calls in turns if calls]


def idle_run(setting: Setting, state: State, turns: Sequence[UserTurn] = ()) -> RunRecord:
    """Returns the run of an agent that did nothing, and said nothing."""
    events: list[Event] = [
        *(UserTurn(text=turn.text) for turn in turns or [UserTurn(text="")]),
        Reply(answer=Answer(ending=Ending.COMPLETED)),
        Snapshot(when="final", source="journal"),
        Ended(cause=EndCause.ANSWERED),
    ]
    numbered = [event.model_copy(update={"seq": seq}) for seq, event in enumerate(events, 1)]
    return RunRecord(numbered, replace(setting, state=state))


def _without_retried_endings(events: Sequence[Event]) -> list[Event]:
    """Leaves out what each retry undid: an ending that was not the agent's, and what a judge failed to answer.

    All that the agent did and all that a judge did answer stays, so a retry is no second roll of the dice.
    """
    kept: list[Event] = []
    for event in events:
        if not isinstance(event, Retried):
            kept.append(event)
        elif any(isinstance(each, Ended) and each.cause.is_the_agents for each in kept):
            kept = [each for each in kept if not _unanswered(each)]
        else:
            kept = [each for each in kept if not (_unanswered(each) or _closes(each))]
    return kept


def _unanswered(event: Event) -> bool:
    if isinstance(event, CheckOutcome):
        return event.error is not None
    return (isinstance(event, Judgement) and event.passed is None) or (
        isinstance(event, Reading) and event.stance is None
    )


def _closes(event: Event) -> bool:
    return isinstance(event, Ended) or (isinstance(event, Snapshot) and event.when == "final")


def latest_first(events: Sequence[E], before: int) -> Iterator[E]:
    """Yields those of some ordered events that came before a `seq`, without looking at the later ones."""
    return (events[i] for i in reversed(range(bisect_left(events, before, key=lambda event: event.seq))))
