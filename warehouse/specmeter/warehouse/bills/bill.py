"""A bill as read from one file, and the shape of its lines."""

import datetime as dt
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import polars as pl

from specmeter.warehouse.bills.tables.numbers import NUMBER

Kind = Literal["cost", "usage", "estimate"]

TOKEN_KINDS = ("uncached_input", "cache_read", "cache_write", "cache_write_long", "output")

_TEXT = pl.Categorical()

COLUMNS: dict[str, tuple[pl.DataType, str]] = {
    "provider": (_TEXT, "Who charges: anthropic, openai, google, aws, azure, openrouter, ..."),
    "account": (_TEXT, "The organisation or billing account, if the file names it."),
    "workspace": (_TEXT, "The workspace, project, subscription or linked account, as written."),
    "api_key": (_TEXT, "The id or label of the API key."),
    "user": (_TEXT, "The person or service account."),
    "day": (pl.Date(), "The day of the charge, in the provider's time zone."),
    "last_day": (pl.Date(), "The last day of a line that spans several; otherwise `day`."),
    "month": (pl.Date(), "The first day of the month that it is invoiced in."),
    "invoice": (_TEXT, "The invoice number."),
    "line_type": (_TEXT, "usage, tool_fee, fixed_fee, discount, credit, tax, rounding or other."),
    "in_ai_total": (pl.Boolean(), "False for estimates and for `other`, a non-AI cloud line."),
    "model": (_TEXT, "The model's id in its maker's API, as far as it can be derived."),
    "model_as_written": (_TEXT, "The model as the file has it."),
    "tier": (_TEXT, "standard, batch, flex, priority or fast."),
    "region": (_TEXT, "global, regional, or a geography such as us."),
    "long_context": (pl.Boolean(), "Whether the line is in the long-context band."),
    "token_kind": (_TEXT, f"{', '.join(TOKEN_KINDS)}. No two overlap."),
    "tokens": (pl.Int64(), "Whole tokens."),
    "requests": (pl.Int64(), "Model requests; on a tool_fee line, searches or tool calls."),
    "billed_usd": (NUMBER, "The charge. NULL on a line that only counts."),
    "list_usd": (NUMBER, "The charge before discounts, if the file has it."),
    "amount": (NUMBER, "The charge in the file's currency."),
    "rounding_usd": (NUMBER, "The step that the charge is rounded to; 0 if it is exact."),
    "request_id": (pl.String(), "The provider's id of the request."),
    "description": (_TEXT, "The file's words for the line."),
    "source_row": (pl.UInt32(), "The row as a spreadsheet numbers it, or the nth API result."),
}
SCHEMA = pl.Schema({name: dtype for name, (dtype, _) in COLUMNS.items()})


@dataclass(frozen=True, kw_only=True, eq=False)
class Bill:
    """`lines.billed_usd` sums exactly to `total_usd`."""

    file: str
    sha256: str
    sheet: str | None
    format: str
    kind: Kind
    provider: str | None
    """None if the lines have several."""
    accounts: tuple[str, ...]
    time_zone: str
    days: tuple[dt.date, ...]
    """The days that the file speaks for, in order, idle ones too."""
    refreshed_at: dt.datetime | None
    """Up to when the provider had counted, if it says."""
    invoice: str | None
    """None if the lines have none or several."""
    stated_total: Decimal | None
    """The total above the table, such as an invoice's amount due, in `currency`."""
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

    @property
    def has_tokens(self) -> bool:
        """Whether the file is a view of usage, as some files of cost also are."""
        return self.lines["tokens"].count() > 0

    @property
    def ai_total_usd(self) -> Decimal | None:
        if self.total_usd is None:
            return None
        return total(self.lines["billed_usd"].filter(self.lines["in_ai_total"]))


def total(amounts: pl.Series) -> Decimal:
    """The exact sum, with no zeros after the cents."""
    whole, _, fraction = f"{Decimal(amounts.sum()):f}".partition(".")
    return Decimal(f"{whole}.{fraction.rstrip('0'):0<2}")
