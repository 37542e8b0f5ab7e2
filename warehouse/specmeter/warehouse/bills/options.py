"""What a user can say about a file that the file does not say itself."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each settles only what a file leaves open, so one set can serve several files."""

    day_first: bool | None = None
    """`--day-first` or `--month-first`: how to read 09/11/2026."""
    decimal: Literal[".", ","] | None = None
    """`--decimal`: how to read 1,234 and 1.234."""
    sheet: str | None = None
    """`--sheet`: the name of the sheet to read."""
    rate: Decimal | None = None
    """`--rate`: US dollars for one unit of the file's currency."""
    currency: str | None = None
    """`--currency`: the ISO code of a file that names none."""
    provider: str | None = None
    """`--provider`: who charges, in a FOCUS or mapped file."""
    month: dt.date | None = None
    """`--month`: any day of the month of a file that has no dates."""
    mapping: Mapping[str, str] = field(default_factory=dict)
    """`--map FIELD=COLUMN`: read a file that has these columns by them and by its plain headings,
    whatever its format. A field with an empty name is not read."""
