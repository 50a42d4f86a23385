"""What a model costs: the user's own price, or else the list price in the data that `genai-prices` comes with."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from ...agent.accounts import address_of
from ...agent.dialects.base import Provider
from ...agent.ports import Usage
from ...common.models import Frozen, RegisterEntry
from ...evidence.store import register
from ...evidence.store.evaluations import Store
from ...scenarios.formats.config import LIST_CURRENCY, Price, Prices

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

RATES = {
    "input": ("input_mtok",),
    "output": ("output_mtok", "output_reasoning_mtok"),
    "cache_read": ("cache_read_mtok",),
    "cache_write": ("cache_write_mtok",),
}
"""For each part of a price, the list's rates for those tokens. The dearest counts."""


class Tariff(Frozen):
    """A model's prices, which may rise with the length of the prompt."""

    tiers: dict[int, Price]
    """Each price holds for the whole of a request that has more input tokens than its key."""

    def of(self, usage: Usage) -> float:
        reached = max((start for start in self.tiers if usage.input_tokens > start), default=0)
        return self.tiers[reached].of(usage)

    def most_for(self, usage: Usage) -> float:
        """Returns what a request may cost. Its input is only an estimate as yet, so it may fall into any tier."""
        return max(price.most_for(usage) for price in self.tiers.values())


class ListPrice(RegisterEntry):
    """The list price that an evaluation pays for a model. The first that is stored holds for all of its workers."""

    stored_as = "ListPrice"

    provider: Provider
    model: str
    tariff: Tariff
    source: str
    """The list's version, and the day for which it was read."""


def tariff_of(own: Prices | None, provider: Provider, model: str) -> Tariff | None:
    """Returns today's price, for what is spent or checked before there is an evaluation."""
    if _decides_alone(own, model):
        return _own_tariff(own, model)
    listed = _look_up(provider, model)
    return listed.tariff if listed else None


def tariff_in(store: Store, evaluation: str, own: Prices | None, provider: Provider, model: str) -> Tariff | None:
    """Returns an evaluation's price, which is the same whatever a worker's list, address or date is."""

    def stored() -> Tariff | None:
        entries = register.entries(store, ListPrice, evaluation, oldest_first=True)
        return next((each.tariff for each in entries if (each.provider, each.model) == (provider, model)), None)

    if _decides_alone(own, model):
        return _own_tariff(own, model)
    if known := stored():
        return known
    if listed := _look_up(provider, model):
        register.add_entry(store, evaluation, listed)
    return stored()


def list_prices_used(store: Store, evaluation: str) -> str | None:
    """Returns the version and the date of the list prices that an evaluation has paid, if any."""
    entries = register.entries(store, ListPrice, evaluation, oldest_first=True)
    return ", ".join(dict.fromkeys(each.source for each in entries)) or None


def no_list_price(own: Prices | None) -> str:
    """Returns the words for why a model needs a price of the user's."""
    return f"no list price in {own.currency}" if own and own.currency != LIST_CURRENCY else "no list price"


def _decides_alone(own: Prices | None, model: str) -> bool:
    """Whether the list has no say, since the user's table names the model or is in another currency."""
    return own is not None and (model in own.per_million_tokens or own.currency != LIST_CURRENCY)


def _own_tariff(own: Prices | None, model: str) -> Tariff | None:
    price = own.per_million_tokens.get(model) if own else None
    return Tariff(tiers={0: price}) if price else None


def _look_up(provider: Provider, model: str) -> ListPrice | None:
    # This takes a quarter of a second, which a command that needs no list price must not wait for.
    import genai_prices

    today, listed = datetime.now(UTC).date(), _listed_model(provider, model)
    tariff = _tariff_on(today, listed) if listed else None
    if tariff is None:
        return None
    source = f"genai-prices {genai_prices.__version__} on {today}"
    return ListPrice(provider=provider, model=model, tariff=tariff, source=source)


def _listed_model(provider: Provider, model: str) -> "ModelInfo | None":
    """Finds a model among those of the host at the provider's address. Behind a gateway, its name tells its maker."""
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    # The package's own snapshot may have been replaced from the network by other code in this process.
    bundled, address = DataSnapshot(providers, from_auto_update=False), address_of(provider)
    host = next((each.id for each in providers if re.match(each.api_pattern, address)), None)
    # Under `litellm`, the package reads MAKER/MODEL, or else guesses the maker from the name.
    for seller in [host] if host else ["litellm", provider]:
        with suppress(LookupError):
            found = bundled.find_provider_model(model, None, seller, None)[1]
            # What a maker gives away, another host may charge for, and a price of nothing would lift the cap.
            is_free = not any(vars(found.get_prices(datetime.now(UTC))).values())
            return None if is_free and not host else found
    return None


def _tariff_on(day: date, model: "ModelInfo") -> Tariff | None:
    """Returns the prices at the day's dearest hour, or None for a model that is not paid for by its tokens alone."""
    hours = [vars(model.get_prices(datetime(day.year, day.month, day.day, hour, tzinfo=UTC))) for hour in range(24)]
    if any(rates.get("requests_kcount") or (rates and rates.get("input_mtok") is None) for rates in hours):
        return None
    starts = {tier.start for rates in hours for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    tiers = {}
    for start in sorted({0, *starts}):
        parts = {"input": 0.0, "output": 0.0}
        for part, keys in RATES.items():
            listed = [rates[key] for rates in hours for key in keys if rates.get(key) is not None]
            if listed:
                parts[part] = max(_rate_above(start, rate) for rate in listed)
        tiers[start] = Price(**parts)
    return Tariff(tiers=tiers)


def _rate_above(input_tokens: int, rate: Any) -> float:
    if not hasattr(rate, "tiers"):
        return float(rate)
    reached = [tier.price for tier in rate.tiers if tier.start <= input_tokens]
    return float(reached[-1] if reached else rate.base)
