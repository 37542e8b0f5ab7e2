"""A bill as read from one file, and the shape of its lines."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

import polars as pl

from specmeter.warehouse.bills.tables.numbers import NUMBER

Kind = Literal["cost", "usage", "estimate"]

TOKEN_KINDS = ("uncached_input", "cache_read", "cache_write", "cache_write_long", "output")

_TEXT = pl.Categorical()

# The comments of `bill_lines` say what these mean. NULL means that the file does not say.
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("provider", "account", "workspace", "api_key", "user"), _TEXT),
        **dict.fromkeys(("day", "last_day", "month"), pl.Date()),
        **dict.fromkeys(("invoice", "line_type", "description"), _TEXT),
        **dict.fromkeys(("model", "tier", "region", "token_kind"), _TEXT),
        **dict.fromkeys(("in_ai_total", "long_context"), pl.Boolean()),
        **dict.fromkeys(("tokens", "requests"), pl.Int64()),
        **dict.fromkeys(("billed_usd", "list_usd", "amount", "rounding_usd"), NUMBER),
        "request_id": pl.String(),
        "source_row": pl.UInt32(),
    }
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Bill:
    """`lines.billed_usd` sums exactly to `total_usd`."""

    file: str
    sha256: str
    sheet: str | None
    format: str
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column that each field was read from, where no known format settles that."""
    kind: Kind
    provider: str | None
    """None if the lines have several."""
    accounts: tuple[str, ...]
    time_zone: str
    days: tuple[dt.date, ...]
    """The days that the file speaks for, in order, idle ones too."""
    refreshed_at: dt.datetime | None
    """Up to when the provider had counted, if it says."""
    currency: str
    rate: Decimal | None
    """The user's rate, if it was used."""
    rows: int
    """Charge or usage rows of the file. A row with several kinds of token is several lines."""
    total_usd: Decimal | None
    """Every charge, non-AI lines included. None for a file of usage alone."""
    notes: tuple[str, ...]
    """What the user should be told about how the file was read."""
    lines: pl.DataFrame


def total(amounts: pl.Series) -> Decimal:
    """The exact sum, with no zeros after the cents."""
    whole, _, fraction = f"{Decimal(amounts.sum()):f}".partition(".")
    return Decimal(f"{whole}.{fraction.rstrip('0'):0<2}")
