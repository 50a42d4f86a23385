"""Every transcript format is read into the types of this module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from ..agent.ports import Message, ToolSpec

MAX_TRIAL = 2**31 - 1
"""The largest number that every database holds."""


@dataclass(frozen=True)
class Transcript:
    """One recorded conversation, in the same shape whichever format it was read from."""

    name: str
    messages: Sequence[Message]
    trial: int = 1
    tools: Mapping[str, ToolSpec] | None = None
    reward: float | None = None
    seconds: float | None = None
    cost: float | None = None
    broke: str | None = None
    """Why its source says that the run itself broke."""
    blind: bool = False
    """Whether it records that tools were called, but not with what."""
    began: float | None = None
    unread: Sequence[str] = ()
    """The parts that could hold a call, and were not read."""

    def __post_init__(self) -> None:
        if abs(self.trial) > MAX_TRIAL:
            raise ValueError(f"its trial's number is over {MAX_TRIAL:,}")

    @property
    def gaps(self) -> list[str]:
        """Returns the parts that were not read. A call that has lost its name could have been to any tool."""
        return [*self.unread, *(["a call without a name"] if any(not name.strip() for name in self.tool_names) else [])]

    @property
    def instructions(self) -> str:
        return "\n".join(message.text for message in self.messages if message.role == "system")

    @property
    def tool_names(self) -> set[str]:
        """Returns the names of the tools that it offers or calls."""
        return {*(self.tools or ()), *(call.name for message in self.messages for call in message.calls)}


@dataclass(frozen=True)
class Unreadable:
    """A record that could not be read, with where it is and what is wrong."""

    place: str
    problem: str

    @classmethod
    def because(cls, place: str, error: Exception) -> "Unreadable":
        match error:
            case KeyError():
                return cls(place, f"{error} is missing")
            case TypeError() | AttributeError() | IndexError():
                return cls(place, "a field has the wrong type")
            case RecursionError():
                return cls(place, "it is nested too deeply")
            case ValidationError():
                first = error.errors()[0]
                return cls(place, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
        return cls(place, str(error).partition("\n")[0])


def tools_in(definitions: Any) -> dict[str, ToolSpec] | None:
    """Tool definitions in OpenAI's, Anthropic's or Inspect's shape."""
    functions = [definition.get("function") or definition for definition in definitions or ()]
    specs = (
        ToolSpec(
            name=f["name"],
            description=str(f.get("description") or ""),
            parameters=f.get("parameters") or f.get("input_schema") or {},
        )
        for f in functions
        if "name" in f
    )
    return {spec.name: spec for spec in specs} or None
