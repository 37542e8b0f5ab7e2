"""The two tables that `priced.sql` joins: `models` and `prices`."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.columns import PRICE_COLUMNS
from specmeter.warehouse.prices.rules import PriceRule
from specmeter.warehouse.prices.table import Table
lazy from specmeter.warehouse.prices import lookup
lazy from specmeter.warehouse.prices.schedule import Schedule

_MODELS = pa.schema(
    {
        "sent_provider": pa.string(),
        "sent_model": pa.string(),
        "provider": pa.string(),
        "tiers": pa.list_(pa.string()),
        "has_regional_rate": pa.bool_(),
        "has_vertex_rate": pa.bool_(),
        "is_vertex": pa.bool_(),
        "has_free_searches": pa.bool_(),
        "note": pa.string(),
    }
)
_NOT_TEXT = {
    **dict.fromkeys(("valid_from", "valid_until", "list_date"), pa.date32()),
    **dict.fromkeys(("first_minute", "last_minute"), pa.int32()),
    **dict.fromkeys(("min_input_tokens", "max_input_tokens"), pa.int64()),
    **{name: pa.decimal128(12, 6) for name in PRICE_COLUMNS if "_per_" in name},
}
_PRICES = pa.schema({name: _NOT_TEXT.get(name, pa.string()) for name in PRICE_COLUMNS})

# Only their makers and the clouds sell these makers' models, so a gateway passes the price on.
_CLOSED_MAKERS = ("anthropic", "openai", "google", "aws", "azure")


class PriceBook:
    """Rates for the models that senders name, under the home's table and the user's rules."""

    def __init__(self, home: Home, rules: Sequence[PriceRule]) -> None:
        self._table = Table(home)
        self._rules = rules
        self._models: dict[tuple[str, str], dict[str, Any]] = {}
        self._schedules: dict[tuple[str, str], Schedule] = {}
        self._prices: dict[tuple[str, str], pa.Table] = {}

    def tables(self, models: Iterable[tuple[str | None, str | None]]) -> dict[str, pa.Table]:
        """`models` and `prices` for these (provider, model) pairs, spelled as they were sent."""
        pairs = sorted({(provider or "", model or "") for provider, model in models})
        for pair in pairs:
            if pair not in self._models:
                self._models[pair] = self._resolve(*pair)
        resolved = [self._models[pair] for pair in pairs]
        sold = sorted({(each["provider"] or "", each["sent_model"]) for each in resolved})
        rates = [self._prices[key] for key in sold]
        return {
            "models": pa.Table.from_pylist(resolved, _MODELS),
            "prices": pa.concat_tables([_PRICES.empty_table(), *rates]).combine_chunks(),
        }

    def _resolve(self, sent_provider: str, model: str) -> dict[str, Any]:
        providers = self._table.providers
        provider = lookup.seller(providers, sent_provider, model)
        key = (provider or "", model)
        if key not in self._schedules:
            self._schedules[key] = Schedule(self._table, self._rules, *key)
            self._prices[key] = pa.Table.from_pylist(self._schedules[key].rows, _PRICES)
        schedule = self._schedules[key]

        note = None
        named = lookup.spelled(providers, sent_provider)
        is_hosted = (sent_provider and not named) or (named != provider and "/" in model)
        if is_hosted and provider in providers and provider not in _CLOSED_MAKERS:
            note = "the seller is inferred from the model's name; other hosts charge differently"
        elif "us-gov." in model:
            note = "GovCloud may charge more than the regional rate"
        return {
            "sent_provider": sent_provider,
            "sent_model": model,
            "provider": provider,
            "tiers": schedule.tiers,
            "has_regional_rate": "regional" in schedule.endpoints,
            "has_vertex_rate": "vertex" in schedule.endpoints,
            "is_vertex": lookup.is_vertex(sent_provider, model),
            "has_free_searches": schedule.has_free_searches,
            "note": note,
        }
