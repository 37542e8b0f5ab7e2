"""What describes a format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from specmeter.warehouse.bills.bill import TOKEN_KINDS, Kind
from specmeter.warehouse.bills.tables.table import key, keys

# A format gives its columns these roles. Any other role is a word that tells what a row means.
DATES = ("day", "end", "month", "month_end")
MONEY = ("amount", "usd", "list", "net", "search_cost")
# `input` includes cache reads and writes, and `all_writes` includes the long ones.
COUNTS = (*TOKEN_KINDS, "input", "all_writes", "requests", "searches")
NUMBERS = (*MONEY, *COUNTS, "quantity")
OWNERS = ("account", "workspace", "api_key", "user")
COPIED = (*OWNERS, "invoice", "request_id", "currency", "note")

Words = dict[str, str]
"""A row's words by role, with "" for none. `meaning.of` lists the roles that it understands."""


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    kind: Kind = "cost"
    provider: str | None = None
    needs: Sequence[str]
    """The columns that identify the format. `a|b` is either."""
    columns: Mapping[str, str]
    """The column for each role. In `a|b`, b serves the rows in which a is empty."""
    always: Sequence[str] = ()
    """Roles that every exported row fills, which tells it from a row that was typed in."""
    translate: Callable[[Words], Words] | None = None
    """From the format's own words to the common ones, which are added to them."""
    adjust: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    is_json: bool = False
    in_cents: bool = False
    time_zone: str = "UTC"
    day_first: bool | None = None
    end_is_inclusive: bool = False
    is_monthly: bool = False
    """Whether a row is for the whole month of its `day`."""
    totals_rounded_rows: bool = False
    """Whether the provider's totals may add up rows that are rounded otherwise than ours."""


def recognise(formats: Sequence[Format], header: Sequence[str]) -> Format | None:
    """The first format whose identifying columns are all in `header`."""
    present = {each for title in header if title for each in keys(title)}
    for format in formats:
        if all(present.intersection(map(key, names.split("|"))) for names in format.needs):
            return format
    return None
