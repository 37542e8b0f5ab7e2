"""Query results, and their spellings as JSON and CSV."""

import csv
import datetime as dt
import io
import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

import msgspec

# A spreadsheet takes such text for a formula unless an apostrophe comes first.
FORMULA = r"^[=+\-@\t\r]"


class Rows(NamedTuple):
    """Column names and the rows under them."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def only(self, columns: Sequence[str]) -> Rows:
        return Rows(columns, [[row[name] for name in columns] for row in self.records()])

    def to_json(self) -> str:
        """A list of objects, with money as strings."""
        plain = Rows(self.columns, [[spell(value) for value in row] for row in self.rows])
        return msgspec.json.format(msgspec.json.encode(plain.records())).decode()

    def to_csv(self) -> str:
        """CSV in which a spreadsheet takes no text for a formula."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for row in [self.columns, *self.rows]:
            writer.writerow(_as_text(v) if isinstance(v, str) else spell(v) for v in row)
        return text.getvalue()


def spell(value: object) -> object:
    """Decimals in full without an exponent, ids in hex, times in ISO 8601; the rest as it is."""
    match value:
        case Decimal():
            digits = f"{value:f}"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case bytes():
            return value.hex()
        case dt.date():
            return value.isoformat()
    return value


def usd(amount: Decimal, places: int | None = None) -> str:
    """Money for people, by default with four places under a dollar. Something is never 0."""
    step = Decimal(10) ** -(places or (4 if 0 < abs(amount) < 1 else 2))
    rounded = amount.quantize(step, ROUND_HALF_UP)
    return f"<{step}" if amount > 0 and not rounded else f"{rounded + 0:,}"


def _as_text(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text
