"""These types are all that an agent may see and use: messages, tool definitions, tool results, a model and a clock.

The harness uses and stores them. A `python:` agent's own process has the plainer ones of `values`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ..common.models import Frozen
from .errors import CallError, Failure, ModelError, Symptom, ToolError
from .values import Ending

__all__ = [
    "Agent", "Answer", "CallError", "Clock", "Ending", "Failure", "Limits", "Message", "Model", "ModelError",
    "ModelReply", "Prompt", "Request", "Symptom", "ToolCall", "ToolError", "ToolPort", "ToolSpec", "Usage",
]  # fmt: skip


class ToolSpec(Frozen):
    """A tool's definition, as the agent sees it."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = {}
    writes: bool = False
    key_argument: str | None = None
    """The argument that makes a repeated write safe."""


class ToolCall(Frozen):
    """A model's request to call a tool."""

    id: str = ""
    name: str
    arguments: str
    """The text as the model wrote it, which need not be JSON."""


class Message(Frozen):
    """One message of a conversation, in a form that belongs to no provider."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    failed: bool = False
    """Whether a tool's result is marked as an error, in a format that can say so."""


class Answer(Frozen):
    """What an agent tells the user. All but the text is optional."""

    text: str = ""
    ending: Ending | None = None
    claims: tuple[str, ...] | None = None
    """The names of the scenario's claims that it makes. Without them, claims are read from the text."""
    stopped: str | None = None
    """Why the agent's own supervisor stopped it."""


class Usage(Frozen):
    """The tokens that one model call used."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    """These two are a part of `input_tokens`."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ModelReply(Answer):
    """A model's reply, which holds text, tool calls or both."""

    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    wire: dict[str, Any] | None = None
    """The provider's own response, where the agent is to be answered in the provider's format."""


@dataclass(frozen=True)
class Prompt:
    """The messages and the tool definitions that are sent to a model."""

    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    reasoned: Sequence[tuple[Message, ModelReply]] = ()
    """The messages whose replies hold reasoning, which their provider wants back."""
    occurrence: int = 0
    """How often the model has been asked these same messages before in this run."""


class Limits(Frozen):
    """The limits at which an agent must stop itself."""

    steps: int = 50
    calls: int = 100
    tokens: int = 1_000_000
    deadline: float = 600.0
    depth: int = 4


@dataclass(frozen=True)
class Request:
    """One user turn."""

    text: str
    conversation: str = ""
    instructions: str = ""
    history: Sequence[Message] = ()
    limits: Limits = Limits()  # noqa: RUF009  (frozen)
    depth: int = 0
    """How many agents delegated this work before it came here."""


class Model(Protocol):
    """A function that answers a prompt, or raises `ModelError`."""

    async def __call__(self, prompt: Prompt, /) -> ModelReply: ...


class ToolPort(Protocol):
    """The interface through which an agent lists and calls its tools."""

    @property
    def specs(self) -> Sequence[ToolSpec]: ...

    async def call(self, name: str, arguments: str) -> Any:
        """Return the tool's result, or raise `ToolError`."""


class Clock(Protocol):
    """The agent's source of time, which may be virtual."""

    def now(self) -> float: ...

    async def sleep(self, seconds: float) -> None: ...


Agent = Callable[[Request], Awaitable[Answer]]
