"""One model's list rates: its entry in the table, plus the published rules that the table lacks."""

import datetime as dt
import re
from decimal import Decimal
from typing import NamedTuple

from genai_prices import types

from specmeter.warehouse.prices.rules import TOKEN_UNITS, Rates

_TABLE_KEYS = {
    "input": "input_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_long": "cache_write_1h_mtok",
    "output": "output_mtok",
    "web_search": "web_searches_kcount",
}
_TIER_KEYS = ("processing", "service_tier", "speed")

_HALF = Decimal("0.5")
_OPENAI_TIERS = {"batch": _HALF, "flex": _HALF, "priority": Decimal(2), "fast": Decimal(2)}
# What a tier costs where the entry is silent, as a multiple of the standard rates.
_USUAL_TIERS = {
    "claude": {"batch": _HALF},
    "claude-opus": {"batch": _HALF, "fast": Decimal(2)},
    "gpt": _OPENAI_TIERS,
    "gemini": {"batch": _HALF, "flex": _HALF, "priority": Decimal("1.8")},
}
_FAMILY = re.compile(r"claude-opus|claude|gemini|gpt|^o\d|^text-embedding")
_FIRST_PARTIES = ("anthropic", "openai", "google", "aws", "azure")

_LONG_WRITE = 2  # Times the input rate: Anthropic's 1-hour cache and OpenAI's 12-hour one.
_REGIONAL = Decimal("1.1")
# The first version that pays the uplift. Bedrock has it in the entry, chosen by the model id.
_REGIONAL_SINCE = {
    ("anthropic", "claude"): (4, 6),
    ("azure", "claude"): (4, 6),
    ("google", "claude"): (4, 5),
    ("google", "gemini"): (3, 0),
    ("openai", "gpt"): (5, 4),
}
_GEMINI_REGIONAL_FROM = dt.date(2026, 7, 1)
# Not the 35 of Azure's `gpt-35-turbo`, nor the 20 of `gpt-oss-20b`.
_VERSION = re.compile(r"-(1?\d)\b(?:[-.](\d\d?)\b)?")
# The table follows the Gemini API. Vertex AI kept the rates of the day given.
_VERTEX_STAYS_AT = dict.fromkeys(("gemini-2.5-pro", "gemini-2.5-flash"), dt.date(2026, 11, 30))


class Terms(NamedTuple):
    """All that selects a rate, beside the model."""

    tier: str
    endpoint: str
    day: dt.date
    minute: int
    input_tokens: int


class Listing:
    """What `provider` lists for the model of `entry`."""

    def __init__(self, provider: str, entry: types.ModelInfo) -> None:
        self.entry = entry
        found = _FAMILY.search(entry.id.lower())
        family = found[0] if found else ""
        if found and family not in _USUAL_TIERS:
            family = "gpt"
        self._maker = family.partition("-")[0]
        self._usual = _USUAL_TIERS.get(family, {}) if provider in _FIRST_PARTIES else {}

        self._variants: dict[str, list[types.PriceVariant]] = {}
        for variant in entry.price_variants or ():
            for key in _TIER_KEYS:
                if variant.when.keys() == {key} and variant.when[key] != "default":
                    self._variants.setdefault(variant.when[key], []).append(variant)
        self.tiers = {*self._variants, *self._usual}

        self.endpoints = set()
        since = _REGIONAL_SINCE.get((provider, self._maker))
        version = _VERSION.search(entry.id) if self._maker in entry.id else None
        if since and version and since <= (int(version[1]), int(version[2] or 0)):
            self.endpoints.add("regional")
        if provider == "google" and entry.id in _VERTEX_STAYS_AT:
            self.endpoints.add("vertex")
        self.has_free_searches = provider == "google" and self._maker == "gemini"

        # Where a rate can change.
        self.days = {_GEMINI_REGIONAL_FROM}
        self.minutes: set[int] = set()
        self.input_tokens: set[int] = set()
        self._keys: set[str] = set()
        prices = entry.prices
        dated = prices if isinstance(prices, list) else [types.ConditionalPrice(prices=prices)]
        for each in (*dated, *(entry.price_variants or ())):
            self._note_changes(each)

    def _note_changes(self, each: types.ConditionalPrice | types.PriceVariant) -> None:
        match each.constraint:
            case types.StartDateConstraint(day):
                self.days.add(day)
            case types.TimeOfDateConstraint(start, end):
                self.minutes |= {_utc_minute(start), _utc_minute(end)}
        for key, price in vars(each.prices).items():
            if price is not None:
                self._keys.add(key)
            if isinstance(price, types.TieredPrices):
                self.input_tokens |= {tier.start + 1 for tier in price.tiers}

    def rates(self, terms: Terms) -> Rates:
        """The list rates under `terms`."""
        if not self._keys:
            return dict.fromkeys(TOKEN_UNITS, Decimal(0)) if self._is_free() else {}
        if terms.endpoint == "vertex":
            terms = terms._replace(
                day=min(terms.day, _VERTEX_STAYS_AT.get(self.entry.id, terms.day))
            )
        rates = self._of_tier(terms)
        if "input" in rates:
            if "cache_write" in rates and self._maker in ("claude", "gpt"):
                rates.setdefault("cache_write_long", rates["input"] * _LONG_WRITE)
            elif self._maker != "claude":  # Other makers list a write only if it costs extra.
                rates.setdefault(
                    "cache_write_long", rates.setdefault("cache_write", rates["input"])
                )
        return _scaled(rates, _REGIONAL) if self._pays_uplift(terms) else rates

    def doubt(self, terms: Terms) -> str | None:
        """Why a cost at these rates is not exact, if it is not."""
        tier = terms.tier
        if self._maker == "gemini" and self._pays_uplift(terms):
            return "no regional rate is listed; the usual 1.1 times global is used"
        if tier not in self._variants and self._usual.get(tier, 0) > 1:
            return f"no {tier} rate is listed; the usual {self._usual[tier]} times standard is used"
        if any(key.startswith(("output_", "requests_")) for key in self._keys - {"output_mtok"}):
            return "text rates only; the model also charges for other output or by the request"
        return None

    def _pays_uplift(self, terms: Terms) -> bool:
        is_early = self._maker == "gemini" and terms.day < _GEMINI_REGIONAL_FROM
        return terms.endpoint == "regional" and "regional" in self.endpoints and not is_early

    def _is_free(self) -> bool:
        """An entry with no rates is more often a gap in the table, or part of a subscription."""
        comment = (self.entry.price_comments or "").lower()
        return self.entry.id.endswith((":free", "moderation")) or "free of charge" in comment

    def _of_tier(self, terms: Terms) -> Rates:
        standard = self._read(terms)
        variants = self._variants.get(terms.tier)
        if not variants:
            return _scaled(standard, self._usual.get(terms.tier, Decimal(1)))
        context = variants[0].when
        first_day = min(getattr(each.constraint, "start_date", dt.date.min) for each in variants)
        if terms.day >= first_day:
            return self._read(terms, context)
        # The table dates a tier from when it was recorded, not from when it was first sold.
        first = terms._replace(day=first_day)
        before, after = self._read(first), self._read(first, context)
        return {
            unit: rate * after[unit] / before[unit] if before.get(unit) else rate
            for unit, rate in standard.items()
        }

    def _read(self, terms: Terms, context: dict[str, str] | None = None) -> Rates:
        moment = dt.datetime.combine(terms.day, dt.time(*divmod(terms.minute, 60)), dt.UTC)
        prices = vars(self.entry.get_prices(moment, context))
        rates = {}
        for unit, key in _TABLE_KEYS.items():
            rate = prices.get(key)
            if isinstance(rate, types.TieredPrices):
                passed = [tier.price for tier in rate.tiers if terms.input_tokens > tier.start]
                rate = passed[-1] if passed else rate.base
            if rate is not None:
                rates[unit] = rate
        return rates


def _scaled(rates: Rates, factor: Decimal) -> Rates:
    """Tiers and regions change what tokens cost, not the fee for a search."""
    return {unit: rate * factor if unit in TOKEN_UNITS else rate for unit, rate in rates.items()}


def _utc_minute(time: dt.time) -> int:
    offset = (time.utcoffset() or dt.timedelta()) // dt.timedelta(minutes=1)
    return (time.hour * 60 + time.minute - offset) % (24 * 60)
