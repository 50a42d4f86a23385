"""What a `python:` agent is given and what it returns, as plain values that need only the standard library."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..common.enums import StrEnum


@dataclass(frozen=True)
class Message:
    """One earlier message of the conversation, from the `user` or the `assistant`."""

    role: str
    text: str = ""


@dataclass(frozen=True)
class Request:
    """One user turn."""

    text: str
    conversation: str = ""
    instructions: str = ""
    history: Sequence[Message] = ()


@dataclass(frozen=True)
class ToolSpec:
    """A tool's definition, as the agent sees it."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    writes: bool = False
    key_argument: str | None = None
    """The argument that makes a repeated write safe."""


class Ending(StrEnum):
    """How the agent says that its work ended."""

    COMPLETED = "completed"
    NEEDS_CLARIFICATION = "needs_clarification"
    REFUSED = "refused"
    HANDED_OFF = "handed_off"
    AUTHORIZATION_DENIED = "authorization_denied"
    APPROVAL_PENDING = "approval_pending"
    DEPENDENCY_UNAVAILABLE = "dependency_unavailable"
    BUDGET_REACHED = "budget_reached"


@dataclass(frozen=True)
class Answer:
    """What an agent tells the user. All but the text is optional."""

    text: str = ""
    ending: Ending | None = None
    claims: Sequence[str] | None = None
    """The names of the scenario's claims that it makes. Without them, claims are read from the text."""
    stopped: str | None = None
    """Why the agent's own supervisor stopped it."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise ValueError(f"an answer's text must be a string, and not {type(self.text).__name__}")
        if not isinstance(self.stopped, str | None):
            raise ValueError(f"an answer's `stopped` must be a string, and not {type(self.stopped).__name__}")
        if self.ending is not None:
            object.__setattr__(self, "ending", Ending(self.ending))
        if self.claims is not None:
            object.__setattr__(self, "claims", _claim_names(self.claims))


def _claim_names(claims: Any) -> tuple[str, ...]:
    if isinstance(claims, Iterable) and not isinstance(claims, str | Mapping):
        names = tuple(claims)
        if all(isinstance(name, str) for name in names):
            return names
    raise ValueError(f"an answer's claims must be a list of names, and not {claims!r}")
