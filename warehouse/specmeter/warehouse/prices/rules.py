"""`[[price]]` in the settings."""

import datetime as dt
import re
import unicodedata
from decimal import Decimal
from typing import Literal

import msgspec

TOKEN_UNITS = ("input", "cache_read", "cache_write", "cache_write_long", "output")
UNITS = (*TOKEN_UNITS, "web_search")

# Six places per million tokens is twelve per token, which is what the money columns hold.
RATE_STEP = Decimal("0.000001")
MAX_RATE = 10_000

Rates = dict[str, Decimal]
"""USD per million tokens, or per thousand searches, by unit. A unit with no rate is absent."""


class PriceRule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A dated rate of the user's own. Text takes `*`; both dates are UTC and included."""

    model: str
    provider: str | None = None
    tier: Literal["standard", "batch", "flex", "priority", "fast", "ultrafast"] | None = None
    since: dt.date | None = msgspec.field(default=None, name="from")
    until: dt.date | None = None
    priced_as: str | None = None
    discount_percent: Decimal | None = None
    input: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_long: Decimal | None = None
    output: Decimal | None = None
    web_search: Decimal | None = None

    def __post_init__(self) -> None:
        for key in ("model", "provider", "priced_as"):
            text = getattr(self, key)
            if text is not None and not text.strip():
                raise ValueError(f"`{key}` is empty")
        if self.since and self.until and self.until < self.since:
            raise ValueError(f"`until` ({self.until}) is before `from` ({self.since})")
        discount = self.discount_percent
        if discount is not None and not (discount.is_finite() and 0 <= discount <= 100):
            raise ValueError(f"`discount_percent` is {discount}, not between 0 and 100")
        for unit, rate in self.rates.items():
            if not (rate.is_finite() and 0 <= rate <= MAX_RATE):
                raise ValueError(f"`{unit}` is {rate}, not between 0 and {MAX_RATE:,} USD")
            if rate != rate.quantize(RATE_STEP):
                raise ValueError(
                    f"`{unit}` is {rate:f}, which has over six decimal places; "
                    "rates are USD per million tokens"
                )
        if not self.rates and discount is None and not self.priced_as:
            raise ValueError(
                f"the price of {self.model!r} needs a rate ({', '.join(UNITS)}), "
                "`discount_percent` or `priced_as`"
            )

    @property
    def rates(self) -> Rates:
        """The rates that the rule spells out."""
        return {unit: rate for unit in UNITS if (rate := getattr(self, unit)) is not None}

    def covers(self, day: dt.date, tier: str) -> bool:
        in_force = (self.since or day) <= day <= (self.until or day)
        return in_force and self.tier in (None, tier)


def matches(pattern: str, text: str) -> bool:
    """Whether `text` fits `pattern` in any letter case. Only `*` is special, so `[1m]` is text."""
    pattern, text = (unicodedata.normalize("NFKC", each).strip() for each in (pattern, text))
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(expression, text, re.IGNORECASE) is not None
