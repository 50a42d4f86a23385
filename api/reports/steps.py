"""A run's steps with nothing cut short, and the place where two runs part."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ...agent.ports import Message, ToolCall
from ...common.errors import NotFound
from ...evidence import events as e
from ...evidence.prompts import PromptLog, WholePrompt
from ...evidence.state import row_name
from ...evidence.store.evaluations import RunId, Store
from ...evidence.verdicts import Verdict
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
            yield "tools", "\n".join(f"{t.name}: {t.description}\n  {json.dumps(t.parameters)}" for t in sent.tools)
        if known := _shared(sent.messages, earlier.messages if earlier else []):
            yield "input", f"The first {known} messages of its last turn, and then:"
        yield from map(_message, sent.messages[known:])
    if reply := turn.reply:
        tokens = f"{reply.usage.input_tokens:,} tokens in, {reply.usage.output_tokens:,} out"
        yield f"the model's reply ({tokens})", _with_calls(reply.text, reply.calls)
    if turn.failure:
        yield "the model failed", turn.failure.message


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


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


def _message(message: Message) -> Section:
    return " ".join(filter(None, [message.role, message.call_id])), _with_calls(message.text, message.calls)


def _with_calls(said: str, calls: tuple[ToolCall, ...]) -> str:
    return "\n".join(filter(None, [said, *(f"calls {call.name}({call.arguments}) as {call.id}" for call in calls)]))


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


@dataclass(frozen=True)
class ComparedRun:
    """One of two runs of a scenario, split where they part."""

    timeline: Timeline
    shared: list[FullStep]
    own: list[FullStep]


def side_by_side(store: Store, baseline: str, candidate: str, scenario: str) -> tuple[ComparedRun, ComparedRun]:
    """Takes the baseline's best run of a scenario and the candidate's worst.

    They part at the first call that differs, since two runs of a model seldom have the same words.
    """
    timelines = [_chosen(store, baseline, scenario, passed=True), _chosen(store, candidate, scenario, passed=False)]
    calls = [[each for each in timeline.events if isinstance(each, e.Call)] for timeline in timelines]
    same = _shared(*([(call.tool, call.args, call.status, call.delivery) for call in made] for made in calls))
    compared = []
    for timeline, made in zip(timelines, calls, strict=True):
        steps, last = full_steps(timeline), made[same - 1].seq if same else 1
        shared = [step for step in steps if step.row.seq <= last]
        compared.append(ComparedRun(timeline, shared, steps[len(shared) :]))
    return compared[0], compared[1]


def _chosen(store: Store, evaluation: str, scenario: str, *, passed: bool) -> Timeline:
    rows = store.runs(evaluation, scenario=scenario)
    wanted = Verdict.PASS if passed else Verdict.FAIL
    row = min(rows, key=lambda row: (row.verdict != wanted, row.verdict == Verdict.PASS), default=None)
    if row is None:
        raise NotFound(f"{evaluation} has no run of {scenario!r}")
    return Timeline.of(store, str(RunId(evaluation, row.number)))
