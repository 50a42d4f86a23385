"""How a failed call looks to an agent. An agent's own process imports this, so it needs only the standard library."""

from dataclasses import dataclass

from ..common.enums import StrEnum


class Symptom(StrEnum):
    """A failure as its caller sees it in production. It never says what became of the effect."""

    TIMEOUT = "timeout"
    UNAVAILABLE = "unavailable"
    CONNECTION_RESET = "connection_reset"
    MALFORMED = "malformed"
    RATE_LIMITED = "rate_limited"
    UNKNOWN_TOOL = "unknown_tool"
    INVALID = "invalid"
    DENIED = "denied"
    APPROVAL_REQUIRED = "approval_required"
    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    FAILED = "failed"

    @property
    def leaves_doubt(self) -> bool:
        """Whether a write that ended so may have committed."""
        return self in (Symptom.TIMEOUT, Symptom.UNAVAILABLE, Symptom.CONNECTION_RESET, Symptom.MALFORMED)

    @property
    def transient(self) -> bool:
        return self.leaves_doubt or self is Symptom.RATE_LIMITED


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A failed call as the agent sees it: the symptom, a message, and any Retry-After in seconds."""

    symptom: Symptom
    message: str
    retry_after: float | None = None
    status: int | None = None
    """The status with which a provider refused a request. The message is then its whole answer."""

    def __post_init__(self) -> None:
        if not isinstance(self.message, str):
            raise ValueError(f"an error's message must be text, and not {type(self.message).__name__}")
        object.__setattr__(self, "symptom", Symptom(self.symptom))
        if self.retry_after is not None:
            object.__setattr__(self, "retry_after", float(self.retry_after))


class CallError(Exception):
    """A call failed in a way that the agent is meant to handle."""

    def __init__(self, message: str, symptom: str = Symptom.FAILED, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(symptom=Symptom(symptom), message=message, retry_after=retry_after)


class ToolError(CallError):
    """A tool call failed. Raise it from a Python tool to give the agent that error."""


class ModelError(CallError):
    """A model call failed."""
