"""Printing rows, and the `--format` of every command that does."""

import datetime as dt
import re
import sys
from collections.abc import Sequence
from decimal import Decimal

import click
lazy from tabulate import tabulate

from specmeter.warehouse.rows import Rows, spell, usd

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
    help="JSON and CSV carry money exactly; the table rounds it.",
)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(rows: Rows, output_format: str) -> None:
    """Print `rows` to standard output."""
    if output_format == "json":
        click.echo(rows.to_json())
    elif output_format == "csv":
        text = rows.to_csv()
        if sys.stdout.isatty():
            text = "\n".join(map(printable, text.split("\n")))
        click.echo(text, nl=False, color=True)  # Without `color`, Click would alter the text.
    else:
        click.echo(_table(rows))


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def with_gaps(rows: Rows, columns: Sequence[str]) -> Rows:
    """Only `columns`, and those of flat plans and unpriced usage if they hold anything."""
    gaps = [
        name
        for at, name in enumerate(rows.columns)
        if name.startswith(("plan_list_usd", "unpriced_")) and any(row[at] for row in rows.rows)
    ]
    return rows.only([*columns, *gaps])


def _table(rows: Rows) -> str:
    places = [_places(column) for column in zip(*rows.rows, strict=True)]
    cells = [
        [_cell(*cell) for cell in zip(rows.columns, row, places, strict=True)] for row in rows.rows
    ]
    alignments = [
        "right" if any(isinstance(value, int | float | Decimal) for value in column) else "left"
        for column in zip(*rows.rows, strict=True)
    ]
    return tabulate(cells, list(rows.columns), colalign=alignments, disable_numparse=True)


def _places(column: Sequence[object]) -> int:
    """Money lines up in a column: to the cent, unless all of it is small and finer."""
    amounts = [value for value in column if isinstance(value, Decimal)]
    is_in_cents = all(amount * 100 == int(amount * 100) for amount in amounts)
    return 2 if is_in_cents or any(abs(amount) >= 1 for amount in amounts) else 4


def _cell(column: str, value: object, places: int) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case Decimal() if column.endswith("usd"):
            return usd(value, places)
        case float() if column.endswith("_ratio"):
            return f"{value:.1%}"
        case float() if "sends" in column:
            return f"{value:.2f}"
        case dt.datetime():
            return value.isoformat(" ", "seconds")
    return printable(str(spell(value)))
