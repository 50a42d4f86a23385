"""The address and the credentials of each provider, from the variables that its own clients read."""

import os
from typing import NamedTuple

from .dialects.base import Provider


class Account(NamedTuple):
    """The variables that configure one provider."""

    address: str
    usual_address: str | None
    keys: dict[str, str]
    """For each variable that holds a credential, the header that carries it. Only Anthropic is sent more than one."""
    headers: dict[str, str] = {}
    """The other variables that become headers."""


ACCOUNTS: dict[Provider, Account] = {
    "openai": Account(
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        {"OPENAI_API_KEY": "authorization"},
        {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"},
    ),
    "anthropic": Account(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        {"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": "authorization"},
    ),
    "gemini": Account(
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        {"GOOGLE_API_KEY": "x-goog-api-key", "GEMINI_API_KEY": "x-goog-api-key"},
    ),
    "azure": Account(
        "AZURE_OPENAI_ENDPOINT", None, {"AZURE_OPENAI_AD_TOKEN": "authorization", "AZURE_OPENAI_API_KEY": "api-key"}
    ),
}
NOT_THE_RUNS_KEY = "Seatrial's model proxy takes only the run's token as a key"
"""The proxy's answer to an agent that sends a key of its own."""
ANTHROPIC_VERSION = "2023-06-01"
"""The version that Seatrial's own requests are written for. An agent's request keeps the one that it names."""


def unconfigured(provider: Provider) -> str | None:
    """Returns what the user must set to reach a provider, or None. A local server needs only its address."""
    account = ACCOUNTS[provider]
    if os.environ.get(account.address):
        return None
    if account.usual_address is None:
        return f"set {account.address}"
    keyed = any(map(os.environ.get, account.keys))
    return None if keyed else f"set {next(iter(account.keys))}, or {account.address} for a local server"


def address_of(provider: Provider) -> str:
    account = ACCOUNTS[provider]
    return (os.environ.get(account.address) or account.usual_address or "").rstrip("/")


def headers_of(provider: Provider) -> dict[str, str]:
    account = ACCOUNTS[provider]
    headers = {"anthropic-version": ANTHROPIC_VERSION} if provider == "anthropic" else {}
    keys = [(header, os.environ[name].strip()) for name, header in account.keys.items() if os.environ.get(name)]
    # A local server needs no key, but some insist on the header.
    for header, key in keys[: None if provider == "anthropic" else 1] or [(next(iter(account.keys.values())), "none")]:
        headers[header] = f"Bearer {key}" if header == "authorization" else key
    headers |= {header: os.environ[name] for name, header in account.headers.items() if os.environ.get(name)}
    custom = (line.partition(":") for line in os.environ.get(f"{provider.upper()}_CUSTOM_HEADERS", "").splitlines())
    return headers | {name.strip().lower(): value.strip() for name, colon, value in custom if colon}
