"""Options that the finance commands share, and their way to the books."""

import datetime as dt
import functools
import re
from collections.abc import Callable
from typing import Any

import click

from specmeter.warehouse.bills import entered
lazy from specmeter.cli.state import current_home
lazy from specmeter.collector import loader
lazy from specmeter.warehouse.finance.ledgers import Submit
lazy from specmeter.warehouse.home import Home


def _month(text: str) -> dt.date:
    if found := re.fullmatch(r"([2-8]\d{3})[-/.](0?[1-9]|1[0-2])", text.strip()):
        return dt.date(int(found[1]), int(found[2]), 1)
    raise ValueError(f"{text!r} is not a month like 2026-11.")


def month(*, required: bool = True, help: str = "The month of the bill.") -> Callable[[Any], Any]:
    return click.option("--month", type=_month, metavar="YYYY-MM", required=required, help=help)


def _day(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a day like 2026-11-09.") from None


def day(help: str) -> Callable[[Any], Any]:
    return click.option("--day", type=_day, metavar="YYYY-MM-DD", help=help)


provider = click.option("--provider", metavar="NAME", help="Only this provider, such as anthropic.")
account = click.option("--account", metavar="NAME", help="Only this account.")
rate = click.option(
    "--rate", type=entered.number, help="US dollars for one unit of another currency."
)


def books() -> tuple[Home, Submit]:
    """The first two arguments of whatever changes the books."""
    home = current_home()
    return home, functools.partial(loader.submit, home)
