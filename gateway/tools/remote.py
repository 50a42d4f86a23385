"""How a real tool is reached, as a world declares it. Secrets stay in the environment, as `${NAME}`."""

import os
import re
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import model_validator

from ...common.inputs.declared import Declared
from ...common.values import Row
from ...evidence.events import EndCause
from ..refusal import Halt
from .contract import Invocation

VARIABLE = re.compile(r"\$\{(\w+)\}")


class HttpTool(Declared):
    """The HTTP request that carries out a real tool's calls."""

    url: str
    """The address. `$args.NAME` and `${VARIABLE}` fill in values."""
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    """The HTTP method."""
    headers: dict[str, str] = {}
    """The request's headers."""
    body: Any = None
    """By default, the arguments: as the query of a GET or DELETE, and as the JSON body of the rest."""


class McpServer(Declared):
    """An MCP server, which is either started with `command` or reached at `url`."""

    command: str | None = None
    """Started once for each run, and spoken to on stdio."""
    env: dict[str, str] = {}
    """Variables for the command."""
    url: str | None = None
    """Its address, for streamable HTTP."""
    headers: dict[str, str] = {}
    """Sent with each request to that address."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        self.one_of("command", "url")
        return self


class McpTool(Declared):
    """A tool on one of the world's MCP `servers`."""

    server: str
    """The server's name under `servers`."""
    tool: str | None = None
    """Its name on the server, where that differs."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"server": value} if isinstance(value, str) else value


@dataclass(frozen=True)
class RealBackend:
    """A back end that works on a real system, whose state only the world's source shows."""

    writes: bool
    real = True
    handles_keys = True
    collections = ()

    def resources(self, call: Invocation) -> list[Row]:
        return []


def with_environment(text: str) -> str:
    """Replaces each `${NAME}` with that environment variable.

    Call it before any `$args` are filled in, so that an agent cannot name a variable.
    """
    try:
        return VARIABLE.sub(lambda match: os.environ[match[1]], text)
    except KeyError as missing:
        raise Halt(EndCause.HARNESS, f"the environment variable {missing} is not set") from None


def each_with_environment(values: dict[str, str]) -> Row:
    return {name: with_environment(value) for name, value in values.items()}


def variables(run: Row) -> dict[str, str]:
    """Returns the values of `$run` as `SEATRIAL_RUN_*` environment variables."""
    return {f"SEATRIAL_RUN_{name.upper()}": value for name, value in run.items()}
