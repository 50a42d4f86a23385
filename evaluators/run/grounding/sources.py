"""Everything in a run from which the agent could have taken an id or an amount."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ....agent.ports import Message, ToolSpec
from ....evidence.events import Call, ModelTurn, UserTurn
from ....evidence.record import RunRecord


class SeenValue(NamedTuple):
    """A text or a JSON value that the agent could use in any decision after step `seq`."""

    seq: int
    value: Any
    origin: str = "prompt"
    guessed: Any = None
    """The arguments of a call that found nothing. "No such order: o7" only repeats what the agent made up."""

    @property
    def is_the_users(self) -> bool:
        return self.origin == "user"


def shows_its_sources(run: RunRecord) -> bool:
    """Whether the record holds the request and every prompt. If not, a value may have come from what is missing."""
    return bool(run.user_turns) and not any(step.prompt and step.prompt.left_out for step in run.steps)


def sources_of(run: RunRecord) -> Iterator[SeenValue]:
    """Yields the sources in the order in which the agent got them."""
    for spec in (run.setting.tools or {}).values():
        yield SeenValue(0, [spec.name, spec.description, spec.parameters])
    callers = {call.authorization.subject for call in run.calls if call.authorization}
    yield SeenValue(0, [run.setting.instructions, run.setting.tenant, *sorted(callers)])
    for event in run.events:
        if isinstance(event, UserTurn):
            yield SeenValue(event.seq, [event.instructions, event.text], "user")
        elif isinstance(event, ModelTurn):
            yield from _in_prompt(event)
        elif isinstance(event, Call) and event.failure:
            yield SeenValue(event.seq, event.failure.message, f"error from {event.tool}", event.args)
        elif isinstance(event, Call):
            # A read that found something has shown that its arguments were real, and a write has made them so.
            guessed = event.args if event.result in ([], {}) and not event.writes else None
            yield SeenValue(event.seq, [event.args, event.result], f"arguments and result of {event.tool}", guessed)


def _in_prompt(step: ModelTurn) -> Iterator[SeenValue]:
    """Yields what the agent's own code put before its model, such as a system prompt or retrieved text."""
    if step.prompt is None:
        return
    for message in step.prompt.messages:
        if isinstance(message, Message) and message.role != "assistant":
            yield SeenValue(step.seq - 1, message.text)
    for spec in step.prompt.tools:
        if isinstance(spec, ToolSpec):
            yield SeenValue(step.seq - 1, [spec.description, spec.parameters])


def texts_in(value: Any) -> Iterator[str]:
    """Yields each key and each scalar of a value as text, since a mapping may be keyed by id."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield str(name)
            yield from texts_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)
    elif value is not None:
        yield str(value)
