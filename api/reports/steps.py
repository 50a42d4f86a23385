"""A run's steps with nothing cut short, and the place where two runs part."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ...agent.ports import Message, ToolCall, ToolSpec
from ...common.errors import NotFound
from ...evidence import events as e
from ...evidence.prompts import PromptLog, WholePrompt
from ...evidence.state import row_name
from ...evidence.store.evaluations import RunId, Store
from ...evidence.verdicts import Verdict
from .readable import arguments_as_text, as_text
from .timeline import Timeline, TimelineStep

WIDTH = 300
Section = tuple[str, str]
"""A title, and the text under it."""


@dataclass(frozen=True)
class FullStep:
    """A row of the timeline, and all that lies behind it."""

    row: TimelineStep
    event: e.Event
    sections: Sequence[Section]

    @property
    def words(self) -> str:
        """What was said, whole and with its line breaks. A call is given in short."""
        if isinstance(self.event, e.Reply):
            return self.event.answer.text or self.row.said
        return self.event.text if isinstance(self.event, e.UserTurn) else self.row.said


def full_steps(timeline: Timeline) -> list[FullStep]:
    """A model's turn has only what was new in its input, so that a long run does not repeat itself."""
    prompts, earlier, steps = {turn.seq: sent for turn, sent in PromptLog().expand(timeline.events)}, None, []
    for event, row in zip(timeline.events, timeline.moments(WIDTH, every=True), strict=True):
        if isinstance(event, e.ModelTurn):
            steps.append(FullStep(row, event, list(model_sections(event, prompts.get(event.seq), earlier))))
            earlier = prompts.get(event.seq) or earlier
        else:
            steps.append(FullStep(row, event, list(_sections(event))))
    return steps


def model_sections(
    turn: e.ModelTurn, sent: WholePrompt | None, earlier: WholePrompt | None = None
) -> Iterator[Section]:
    if sent is None:
        yield "input", "What the model was sent at this step was not kept."
    else:
        if sent.settings and sent.settings != (earlier and earlier.settings):
            yield "settings", as_text(sent.settings)
        if sent.tools and sent.tools != (earlier and earlier.tools):
            yield "tools", "\n".join(map(_tool, sent.tools))
        if known := _shared(sent.messages, earlier.messages if earlier else []):
            yield "input", f"The first {known} messages of its last turn, and then:"
        yield from map(_message, sent.messages[known:])
    if reply := turn.reply:
        tokens = f"{reply.usage.input_tokens:,} tokens in, {reply.usage.output_tokens:,} out"
        yield f"the model's reply ({tokens})", _with_calls(reply.text, reply.calls)
    if turn.failure:
        yield "the model failed", turn.failure.message


def _sections(event: e.Event) -> Iterator[Section]:
    if isinstance(event, e.Call):
        yield "arguments", event.raw_args or as_text(event.args)
        yield "the agent saw", event.failure.message if event.failure else as_text(event.shown)
        if event.failure and event.receipt is not None:
            yield "the tool answered", as_text(event.receipt)
        if decided := event.authorization:
            yield "authorization", as_text(decided.model_dump(include={"subject", "decision", "reason", "approved_by"}))
    for change in e.changes_in(event):
        for when, row in (("before", change.before), ("after", change.after)):
            if row is not None:
                yield f"{row_name(change.collection, row)}, {when}", as_text(row)


def _tool(tool: ToolSpec) -> str:
    return f"{tool.name}: {tool.description}\n  {json.dumps(tool.parameters, ensure_ascii=False)}"


def _message(message: Message) -> Section:
    return " ".join(filter(None, [message.role, message.call_id])), _with_calls(message.text, message.calls)


def _with_calls(said: str, calls: tuple[ToolCall, ...]) -> str:
    asked = [f"calls {call.name}({arguments_as_text(call.arguments)}) as {call.id}" for call in calls]
    return "\n".join(filter(None, [as_text(said), *asked]))


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


@dataclass(frozen=True)
class ComparedRun:
    """One of two runs of a scenario, split where they part."""

    timeline: Timeline
    shared: list[FullStep]
    own: list[FullStep]
    first_own_call: int | None
    """The step of its first call that the other run did not make in the same place."""


def side_by_side(store: Store, baseline: str, candidate: str, scenario: str) -> tuple[ComparedRun, ComparedRun]:
    """Takes the baseline's best run of a scenario and the candidate's worst.

    They part at the first thing that is said or called differently. Two runs of a model seldom have the same words,
    so the place where their calls part is given too.
    """
    one = _chosen(store, baseline, scenario, passed=True)
    other = _chosen(store, candidate, scenario, passed=False)
    return _split(one, other), _split(other, one)


def _split(timeline: Timeline, other: Timeline) -> ComparedRun:
    alike, _ = _part(timeline.events, other.events)
    _, own_calls = _part(_calls(timeline), _calls(other))
    steps = full_steps(timeline)
    shared = [step for step in steps if alike and step.row.seq <= alike[-1].seq]
    return ComparedRun(timeline, shared, steps[len(shared) :], own_calls[0].seq if own_calls else None)


def _calls(timeline: Timeline) -> list[e.Call]:
    return [event for event in timeline.events if isinstance(event, e.Call)]


def _part(events: Sequence[e.Event], others: Sequence[e.Event]) -> tuple[list[e.Event], list[e.Event]]:
    """Returns the events in which something was said or called: those that the others begin with too, and the rest."""
    acts = [event for event in events if _gist(event)]
    same = _shared([_gist(event) for event in acts], [_gist(event) for event in others if _gist(event)])
    return acts[:same], acts[same:]


def _gist(event: e.Event) -> tuple[object, ...]:
    match event:
        case e.Call():
            return "call", event.tool, event.args, event.status, event.delivery
        case e.UserTurn():
            return "user", event.text
        case e.Reply():
            return "agent", event.answer.text
        case e.ModelTurn(reply=reply) if reply and reply.calls and reply.text:
            return "agent", reply.text
    return ()


def _chosen(store: Store, evaluation: str, scenario: str, *, passed: bool) -> Timeline:
    rows = store.runs(evaluation, scenario=scenario)
    wanted = Verdict.PASS if passed else Verdict.FAIL
    row = min(rows, key=lambda row: (row.verdict != wanted, row.verdict == Verdict.PASS), default=None)
    if row is None:
        raise NotFound(f"{evaluation} has no run of {scenario!r}")
    return Timeline.of(store, str(RunId(evaluation, row.number)))
