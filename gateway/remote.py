"""How a real tool is reached, as a world declares it. Secrets stay in the environment, as `${NAME}`."""

import os
import re
from typing import Any, Literal, Self

from pydantic import model_validator

from seatrial.evidence.values import Row
from seatrial.gateway.declared import Declared

VARIABLE = re.compile(r"\$\{(\w+)\}")


class HttpTool(Declared):
    url: str
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[str, str] = {}
    body: Any = None
    """By default, the arguments: as the query of a GET or DELETE, and as the JSON body of the rest."""


class McpServer(Declared):
    command: str | None = None
    """Started once for each run, and spoken to on stdio."""
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        self.one_of("command", "url")
        return self


class McpTool(Declared):
    server: str
    tool: str | None = None
    """Its name on the server, where that differs."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"server": value} if isinstance(value, str) else value


def with_environment(text: str) -> str:
    """Done before any `$args` are filled in, so that an agent cannot name a variable."""
    try:
        return VARIABLE.sub(lambda match: os.environ[match[1]], text)
    except KeyError as missing:
        raise LookupError(f"the environment variable {missing} is not set") from None


def each_with_environment(values: dict[str, str]) -> Row:
    return {name: with_environment(value) for name, value in values.items()}
