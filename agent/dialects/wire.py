"""The prompts that outside agents write themselves, in a provider's format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ..ports import Prompt, ToolSpec
from .base import Destination, Dialect, Json, Piece
from .gemini import field
from .responses import input_of
from .streams import Relay

MESSAGE_KEYS = ("messages", "input", "contents", "system", "instructions", "systemInstruction", "system_instruction")
PREVIOUS = "previous_response_id"


@dataclass(frozen=True, kw_only=True)
class WirePrompt(Prompt):
    """A prompt that an outside agent wrote itself."""

    dialect: Dialect
    body: Json
    pieces: Sequence[Piece]
    destination: Destination
    relay: Relay | None = None
    """It is there if the agent asked for a stream."""
    written_out: bool = False
    """Whether `body` holds a conversation that the agent only referred to."""
    shortened: Json | None = None
    """The request as the agent wrote it, where the provider already holds the start of `body`."""

    @classmethod
    def read(cls, dialect: Dialect, body: Json, destination: Destination, relay: Relay | None) -> Self:
        pieces = dialect.split(body)
        messages = [piece.message for piece in pieces]
        return cls(messages, dialect=dialect, body=body, pieces=pieces, destination=destination, relay=relay)

    def with_items(self, items: Sequence[Json]) -> "WirePrompt":
        """Returns the same request with another conversation."""
        body = _without(self.body, *MESSAGE_KEYS) | self.dialect.join(items)
        return replace(WirePrompt.read(self.dialect, body, self.destination, self.relay), written_out=True)

    @property
    def intact(self) -> bool:
        return list(self.messages) == [piece.message for piece in self.pieces]

    @property
    def as_written(self) -> bool:
        """Whether the provider gets what the agent wrote, and not what the proxy made of it."""
        return self.intact and bool(self.shortened or not self.written_out)

    @property
    def request(self) -> Json:
        """The agent's own body, edited only where a fault has changed the messages."""
        body = self.shortened or self.body
        if not self.intact:
            body = _without(self.body, *MESSAGE_KEYS) | self.dialect.write_prompt(self.messages, self.pieces)
        return self.dialect.sendable(body)

    @property
    def offered_tools(self) -> list[ToolSpec]:
        tools = self.body.get("tools")
        groups = [tool for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
        return [_read_tool(tool) for group in groups for tool in field(group, "functionDeclarations") or [group]]

    @property
    def settings(self) -> Json:
        """The rest of the agent's request, such as the model's name and the temperature."""
        return _without(self.body, *MESSAGE_KEYS, "tools")


class ResponseChains:
    """The conversations behind the `previous_response_id`s of one run, so that a fault can reach all of one."""

    def __init__(self) -> None:
        self._conversations: dict[str, Json] = {}
        self._held: set[str] = set()

    def expanded(self, prompt: WirePrompt) -> WirePrompt:
        """Returns a prompt with the conversation that it refers to written out."""
        if (previous := str(prompt.body.get(PREVIOUS))) not in self._conversations:
            return prompt
        earlier = self._conversations[previous]
        body = _without(prompt.body, PREVIOUS) | earlier | {"input": [*earlier["input"], *input_of(prompt.body)]}
        whole = WirePrompt.read(prompt.dialect, body, prompt.destination, prompt.relay)
        return replace(whole, written_out=True, shortened=prompt.body if previous in self._held else None)

    def remember(self, expanded: WirePrompt, response: Json, *, held: bool) -> None:
        """`held` says whether the provider has this conversation as the agent knows it."""
        if name := response.get("id"):
            start = {PREVIOUS: expanded.body[PREVIOUS]} if expanded.body.get(PREVIOUS) else {}
            self._conversations[name] = start | {"input": [*input_of(expanded.body), *response["output"]]}
            (self._held.add if held else self._held.discard)(name)


def _without(body: Json, *keys: str) -> Json:
    return {key: value for key, value in body.items() if key not in keys}


def _read_tool(tool: Json) -> ToolSpec:
    """Reads a tool's definition in any of the dialects. One that the provider runs is named by its type."""
    tool = tool["function"] if isinstance(tool.get("function"), dict) else tool
    parameters = tool.get("parameters") or tool.get("input_schema") or field(tool, "parametersJsonSchema")
    return ToolSpec(
        name=str(tool.get("name") or tool.get("type") or next(iter(tool), "")),
        description=str(tool.get("description") or ""),
        parameters=parameters if isinstance(parameters, dict) else {},
    )
