"""The options that choose and group usage, and what to say when they leave nothing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from specmeter.warehouse.dimensions import COLUMNS
lazy from specmeter.warehouse import reader, reports
lazy from specmeter.warehouse.home import Home
lazy from specmeter.warehouse.reports import Filters

Command = Callable[..., None]

zone_option = click.option(
    "--tz",
    "--timezone",
    metavar="ZONE",
    default="UTC",
    show_default=True,
    help="The time zone of days and times, such as Asia/Tokyo.",
)
spec_option = click.option(
    "--spec", metavar="PATTERN", multiple=True, help="Only this SPEC. Takes *; may be repeated."
)
_OTHERS = ("agent", "model", "team")
_OPTIONS = (
    click.option("--since", metavar="DAY", help="The first day: 2026-12-01, today or yesterday."),
    click.option("--until", metavar="DAY", help="The last day, included."),
    zone_option,
    spec_option,
    *(
        click.option(
            f"--{name}", metavar="PATTERN", multiple=True, help=f"Only this {name}, likewise."
        )
        for name in _OTHERS
    ),
)


def filter_options(command: Command) -> Command:
    """Add the options to `command`, which receives them as `filters: reports.Filters`."""

    @functools.wraps(command)
    def filtered(since: str | None, until: str | None, tz: str, **rest: Any) -> None:
        first, last = (None if text is None else reports.day(text, tz) for text in (since, until))
        patterns = [(name, pattern) for name in ("spec", *_OTHERS) for pattern in rest.pop(name)]
        command(filters=reports.Filters(first, last, tz, patterns), **rest)

    for option in reversed(_OPTIONS):
        filtered = option(filtered)
    return filtered


def by_option(choices: Sequence[str], default: str) -> Callable[[Command], Command]:
    """`--by`, as a list of `choices`. It is None if not given; `default` is only for the help."""

    def parse(_context: object, _option: object, texts: Sequence[str]) -> list[str] | None:
        by_column = {column: dimension for dimension, column in COLUMNS.items()}
        words = ",".join(texts).lower().replace("-", "_").replace(",", " ").split()
        by = list(dict.fromkeys(by_column.get(word, word) for word in words))
        if unknown := [word for word in by if word not in choices]:
            raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(choices)}.")
        return by if texts else None

    purpose = f"What to group by, with commas: {', '.join(choices)}.  [default: {default}]"
    return click.option("--by", multiple=True, callback=parse, metavar="LIST", help=purpose)


def why_empty(home: Home, filters: Filters, otherwise: str) -> str:
    """`otherwise`, unless there was no usage to look at: that must not read as a clean result."""

    def has_usage(condition: str) -> bool:
        return bool(reader.query(home, f"from usage_detail where {condition} limit 1").rows)

    if has_usage(reports.where(filters)):
        return otherwise
    if has_usage("true"):
        hint = " A pattern must fit the whole name, as in '*AUTH*'." if filters.patterns else ""
        return f"No usage matches these filters.{hint}"
    return "No usage yet. Run `specmeter import`, or `specmeter serve` and connect an agent."
