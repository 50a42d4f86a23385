"""Writes a reader's request in the format of its provider."""

from typing import NamedTuple, cast
from urllib.parse import quote

from ...agent.dialects import CHAT, GEMINI, MESSAGES
from ...agent.dialects.base import Destination, Dialect, Json, Provider
from ...agent.dialects.wire import WirePrompt
from ...agent.ports import Prompt
from .metering import ALLOWANCE


class ReaderRoute(NamedTuple):
    """How one provider is asked for a reply."""

    dialect: Dialect
    path: str


READER_ROUTES: dict[Provider, ReaderRoute] = {
    "openai": ReaderRoute(CHAT, CHAT.path),
    "anthropic": ReaderRoute(MESSAGES, MESSAGES.path),
    "gemini": ReaderRoute(GEMINI, "/v1beta/models/{model}" + GEMINI.path),
    "azure": ReaderRoute(CHAT, "/openai/v1" + CHAT.path),
}


def provider_of(reader: str) -> Provider:
    return cast(Provider, reader.partition(":")[0])


def reader_request(reader: str, prompt: Prompt, schema: Json | None) -> WirePrompt:
    """Takes a reader's name as PROVIDER:MODEL. With a schema, the reply is asked for as structured output."""
    provider, model = provider_of(reader), reader.partition(":")[2]
    route = READER_ROUTES[provider]
    dialect = route.dialect
    options: Json = {dialect.output_limits[0]: ALLOWANCE}
    if schema:
        options |= dialect.structured_output(schema)
    body = dialect.with_options({"model": model, **dialect.write_prompt(prompt.messages)}, options)
    destination = Destination(provider, route.path.format(model=quote(model)))
    return WirePrompt.read(dialect, body, destination, None)
