"""Amounts, currencies and rates that a user enters, in a command or in a form."""

import re
from decimal import Decimal

from specmeter.warehouse.errors import SpecmeterError

# Their product fits a bill's columns.
_MAX_AMOUNT = 10**10
_MAX_RATE = 1000


def number(text: str) -> Decimal:
    """1234.50, 1,234.50 or $1,234.50. A decimal comma is refused, as it could be misread."""
    if not re.fullmatch(r"-?\$?(\d+|\d{1,3}(,\d{3})+(?=\.))?(\.\d+)?(?<=\d)", text.strip()):
        raise ValueError(f"{text!r} is not a number like 1234.50.")
    return Decimal(re.sub(r"[$,]", "", text))


def amount(value: Decimal) -> Decimal:
    if not (value.is_finite() and abs(value) < _MAX_AMOUNT):
        raise SpecmeterError(f"{value} is not an amount below ten billion.")
    return value


def rate(value: Decimal | None, currency: str) -> Decimal:
    if value is None:
        raise SpecmeterError(f"Pass --rate with the dollars that one {currency} is worth.")
    if not (value.is_finite() and 0 < value < _MAX_RATE):
        raise SpecmeterError(f"--rate must be above 0 and below {_MAX_RATE:,}, not {value}.")
    return value


def currency(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", text):
        raise SpecmeterError(f"--currency takes a code such as EUR, not {text!r}.")
    return text.upper()
