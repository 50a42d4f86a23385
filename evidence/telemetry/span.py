"""A span of a trace that was received or read from a file."""

from dataclasses import dataclass

from ...agent.dialects.base import Json


@dataclass(frozen=True)
class Span:
    """One span of a trace, in the same shape whichever format it was read from."""

    trace: str
    id: str
    parent: str | None
    name: str
    start: float
    end: float
    attributes: Json
    """Its resource's, its events' and its own."""
    error: str | None = None
    remote_parent: bool | None = None
    """Whether its parent is in another process, where the exporter says."""
