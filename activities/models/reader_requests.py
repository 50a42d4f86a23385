"""Writes a reader's request in the format of its provider."""

from typing import NamedTuple
from urllib.parse import quote

from ...agent.dialects import CHAT, GEMINI, MESSAGES
from ...agent.dialects.base import Destination, Dialect, Json, Provider
from ...agent.dialects.wire import WirePrompt
from ...agent.ports import Prompt
from .metering import ALLOWANCE


class ReaderRoute(NamedTuple):
    """How one provider is asked for a reply."""

    provider: Provider
    dialect: Dialect
    path: str


READER_ROUTES = {
    "openai": ReaderRoute("openai", CHAT, CHAT.path),
    "anthropic": ReaderRoute("anthropic", MESSAGES, MESSAGES.path),
    "gemini": ReaderRoute("gemini", GEMINI, "/v1beta/models/{model}" + GEMINI.path),
    "azure": ReaderRoute("azure", CHAT, "/openai/v1" + CHAT.path),
}


def provider_of(reader: str) -> Provider:
    return READER_ROUTES[reader.partition(":")[0]].provider


def reader_request(reader: str, prompt: Prompt, schema: Json | None) -> WirePrompt:
    """Takes a reader's name as PROVIDER:MODEL. With a schema, the reply is asked for as structured output."""
    provider, _, model = reader.partition(":")
    route = READER_ROUTES[provider]
    dialect = route.dialect
    options: Json = {dialect.output_limits[0]: ALLOWANCE}
    if schema:
        options |= dialect.structured_output(schema)
    body = dialect.with_options({"model": model, **dialect.write_prompt(prompt.messages)}, options)
    destination = Destination(route.provider, route.path.format(model=quote(model)))
    return WirePrompt.read(dialect, body, destination, None)
