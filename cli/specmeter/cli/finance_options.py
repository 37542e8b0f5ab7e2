"""Options that the finance commands share."""

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import click


def _month(text: str) -> dt.date:
    if found := re.fullmatch(r"([2-8]\d{3})[-/.](0?[1-9]|1[0-2])", text.strip()):
        return dt.date(int(found[1]), int(found[2]), 1)
    raise ValueError(f"{text!r} is not a month like 2026-11.")


def number(text: str) -> Decimal:
    """1234.50, 1,234.50 or $1,234.50. A decimal comma is refused, as it could be misread."""
    if not re.fullmatch(r"-?\$?(\d+|\d{1,3}(,\d{3})+(?=\.))?(\.\d+)?(?<=\d)", text.strip()):
        raise ValueError(f"{text!r} is not a number like 1234.50.")
    return Decimal(re.sub(r"[$,]", "", text))


def month(*, required: bool = True, help: str | None = None) -> Callable[[Any], Any]:
    return click.option("--month", type=_month, metavar="YYYY-MM", required=required, help=help)


provider = click.option("--provider", help="Only this provider, such as anthropic.")
account = click.option("--account", help="Only this account.")
rate = click.option("--rate", type=number, help="US dollars for one unit of another currency.")
