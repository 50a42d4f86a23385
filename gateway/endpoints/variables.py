"""The environment variables that point the providers' clients at the model proxy."""

import os
from collections.abc import Iterable, Mapping

from ...agent.accounts import ACCOUNTS, unconfigured
from ...agent.dialects.base import Provider
from .labels import label_of
from .proxy import PREFIXES

TOKEN_AS_KEY: tuple[Provider, ...] = ("openai", "anthropic")
"""For the others the token is in the address too, since their clients may sign in with something else than a key."""
OLDER_NAMES: dict[Provider, tuple[str, ...]] = {"openai": ("OPENAI_API_BASE",)}
WITHHELD = "withheld-name-it-in-the-agents-env"
"""Stands in for a key of the worker's where the agent's calls do not come through the proxy."""


def provider_variables(base: str, token: str, own: Mapping[str, str]) -> dict[str, str]:
    """Returns one run's addresses and keys, for an agent whose own `env` is `own`. That may leave a key empty."""
    variables: dict[str, str] = {}
    for provider in ACCOUNTS:
        variables |= _without_keys(provider, own) | _without_headers(provider, own)
    for provider in _proxied(own):
        if provider in TOKEN_AS_KEY:
            variables |= dict.fromkeys(_addresses(provider), f"{base}{label_of(token)}{PREFIXES[provider]}")
            variables |= {name: token for name in ACCOUNTS[provider].keys if own.get(name) != ""}
        else:
            variables |= dict.fromkeys(_addresses(provider), f"{base}/{token}{PREFIXES[provider]}")
            variables |= dict.fromkeys(_inherited(ACCOUNTS[provider].keys, own), token)
    return variables


def _without_keys(provider: Provider, own: Mapping[str, str]) -> dict[str, str]:
    """Beside a key that the agent's `env` names, a stand-in for the provider's other one might be sent in its place."""
    keys = ACCOUNTS[provider].keys
    has_its_own = any(own.get(name) for name in keys)
    return dict.fromkeys(_inherited(keys, own), "" if has_its_own else WITHHELD)


def _without_headers(provider: Provider, own: Mapping[str, str]) -> dict[str, str]:
    """The proxy adds these headers itself, and they often hold a gateway's key."""
    return dict.fromkeys(_inherited([f"{provider.upper()}_CUSTOM_HEADERS"], own), "")


def _inherited(names: Iterable[str], own: Mapping[str, str]) -> list[str]:
    """Returns those of these variables that an agent would get from the worker, since its `env` does not name them."""
    return [name for name in names if os.getenv(name) and name not in own]


def _addresses(provider: Provider) -> tuple[str, ...]:
    return ACCOUNTS[provider].address, *OLDER_NAMES.get(provider, ())


def _proxied(own: Mapping[str, str]) -> list[Provider]:
    """An agent that names its own address for a provider goes there directly.

    So does one that signs in to Gemini or Azure by itself, where the worker has no key to do it with.
    """
    return [
        provider
        for provider, account in ACCOUNTS.items()
        if own.keys().isdisjoint(_addresses(provider))
        and (provider in TOKEN_AS_KEY or (any(map(os.getenv, account.keys)) and not unconfigured(provider)))
    ]
