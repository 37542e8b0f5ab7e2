"""All the rates of one provider's model, list and own, as rows that never overlap."""

import datetime as dt
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from specmeter.warehouse.prices import lookup
from specmeter.warehouse.prices.columns import rate_column
from specmeter.warehouse.prices.listing import Listing, Terms
from specmeter.warehouse.prices.rules import RATE_STEP, UNITS, PriceRule, Rates, matches
from specmeter.warehouse.prices.table import Table

_DAY = dt.timedelta(days=1)
_FIRST_DAY = dt.date(1970, 1, 1)
_MINUTES_A_DAY = 24 * 60
_RATE_LIMIT = 999_999


class _Quote(NamedTuple):
    listed_as: str | None
    listed: Rates
    own: Rates
    rule: int | None
    doubt: str | None


class _Rule(NamedTuple):
    number: int
    rule: PriceRule
    listing: Listing | None


class Schedule:
    """The rates of `model`, spelled as its calls spell it, at `provider`."""

    def __init__(self, table: Table, rules: Sequence[PriceRule], provider: str, model: str) -> None:
        self._table, self._provider, self._model = table, provider, model
        self._listing = self._find(model)
        names = {model, lookup.clean(model), self._listing.entry.id if self._listing else model}
        self._rules = [
            _Rule(number, rule, self._find(rule.priced_as) if rule.priced_as else self._listing)
            for number, rule in enumerate(rules, start=1)
            if self._is_provider(rule.provider) and any(matches(rule.model, n) for n in names)
        ]
        listings = [self._listing, *(each.listing for each in self._rules)]
        self._listings = [listing for listing in listings if listing]

        tiers: set[str] = {each.rule.tier for each in self._rules if each.rule.tier}
        tiers = tiers.union(*(each.tiers for each in self._listings))
        self.tiers = ["standard", *sorted(tiers - {"standard"})]
        self.endpoints = sorted({"global"}.union(*(each.endpoints for each in self._listings)))
        self.has_free_searches = any(each.has_free_searches for each in self._listings)
        self.rows = list(self._rows())

    def _find(self, model: str) -> Listing | None:
        entry = lookup.find(self._table.providers, self._provider, model)
        return Listing(self._provider, entry) if entry else None

    def _is_provider(self, pattern: str | None) -> bool:
        if pattern is None or matches(pattern, self._provider):
            return True
        return lookup.spelled(self._table.providers, pattern) == self._provider

    def _rows(self) -> Iterator[dict[str, Any]]:
        days = {day for each in self._listings for day in each.days}
        for _, rule, _ in self._rules:
            days.add(rule.since or _FIRST_DAY)
            if rule.until and rule.until < dt.date.max:
                days.add(rule.until + _DAY)
        minutes = {minute for each in self._listings for minute in each.minutes}
        sizes = {size for each in self._listings for size in each.input_tokens}

        def by_size(*terms: Any) -> list[tuple[int, int | None, _Quote]]:
            return _runs(0, sizes, lambda size: self._quote(Terms._make((*terms, size))))

        def by_minute(*terms: Any) -> list[tuple[int, int | None, Any]]:
            return _runs(0, minutes, partial(by_size, *terms))

        for tier, endpoint in product(self.tiers, self.endpoints):
            for day, next_day, windows in _runs(
                _FIRST_DAY, days, partial(by_minute, tier, endpoint)
            ):
                for minute, next_minute, bands in windows:
                    for size, next_size, quote in bands:
                        if quote.own:
                            yield self._row(
                                quote,
                                tier=tier,
                                endpoint=endpoint,
                                valid_from=None if day == _FIRST_DAY else day,
                                valid_until=next_day - _DAY if next_day else None,
                                first_minute=minute,
                                last_minute=(next_minute or _MINUTES_A_DAY) - 1,
                                min_input_tokens=size,
                                max_input_tokens=next_size - 1 if next_size else None,
                            )

    def _row(self, quote: _Quote, **terms: Any) -> dict[str, Any]:
        row = {"provider": self._provider, "model": self._model, **terms}
        for unit in UNITS:
            row[rate_column(unit)] = quote.own.get(unit)
            row[f"list_{rate_column(unit)}"] = quote.listed.get(unit)
        is_part_of_day = terms["last_minute"] - terms["first_minute"] < _MINUTES_A_DAY - 1
        edition = self._table.edition
        return row | {
            "price_id": hashlib.sha256(repr(row).encode()).hexdigest()[:12],
            "listed_as": quote.listed_as,
            "list_source": edition.source if quote.listed else None,
            "list_date": edition.date if quote.listed else None,
            "source": f"specmeter.toml, price {quote.rule}" if quote.rule else edition.source,
            "note": quote.doubt
            or ("time-of-day rate; the table knows no weekdays" if is_part_of_day else None),
        }

    def _quote(self, terms: Terms) -> _Quote:
        for each in self._rules:
            if each.rule.covers(terms.day, terms.tier):
                quote = _quote(terms, each.listing, each)
                if quote.own:  # A discount on no list price leaves the call to the next rule.
                    return quote
        return _quote(terms, self._listing, None)


def _quote(terms: Terms, listing: Listing | None, applied: _Rule | None) -> _Quote:
    listed = listing.rates(terms) if listing else {}
    own = listed
    doubt = listing.doubt(terms) if listing else None
    if terms.tier != "standard" and not (listing and terms.tier in listing.tiers):
        doubt = f"no {terms.tier} rate is known; the standard rate is used"
    if applied:
        rule = applied.rule
        base = terms._replace(tier=rule.tier or "standard", endpoint="global", input_tokens=0)
        own = _own_rates(rule, listed, listing.rates(base) if listing else {})
        if rule.tier and rule.rates:
            doubt = None
    listed_as = listing.entry.id if listing and listed else None
    number = applied.number if applied else None
    return _Quote(listed_as, _rounded(listed), _rounded(own), number, doubt)


def _own_rates(rule: PriceRule, listed: Rates, base: Rates) -> Rates:
    """A rule's rates stand for `base`; tiers, regions and cliffs move them as the list does."""
    kept = 1 - (rule.discount_percent or Decimal(0)) / 100
    own = {unit: rate * kept for unit, rate in listed.items()}
    for unit, rate in rule.rates.items():
        own[unit] = rate * listed[unit] / base[unit] if base.get(unit) and unit in listed else rate
    # Where the list has no premium for a write, the user's own rates have none either.
    for unit, plain in (("cache_write", "input"), ("cache_write_long", "cache_write")):
        if unit not in rule.rates and unit in listed and listed[unit] == listed.get(plain):
            own[unit] = own[plain]
    return own


def _rounded(rates: Rates) -> Rates:
    """The rates as their columns hold them. One that no column can hold counts as unknown."""
    held = {unit: rate for unit, rate in rates.items() if 0 <= rate < _RATE_LIMIT}
    return {unit: rate.quantize(RATE_STEP, ROUND_HALF_UP) for unit, rate in held.items()}


def _runs[Point: (int, dt.date), Value](
    first: Point, changes: Iterable[Point], value_at: Callable[[Point], Value]
) -> list[tuple[Point, Point | None, Value]]:
    """Each longest stretch with one value, as (its start, the next one's start, the value)."""
    runs: list[tuple[Point, Point | None, Value]] = [(first, None, value_at(first))]
    for point in sorted(changes):
        start, _, value = runs[-1]
        if point > start and (changed := value_at(point)) != value:
            runs[-1:] = [(start, point, value), (point, None, changed)]
    return runs
