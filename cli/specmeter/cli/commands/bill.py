"""`specmeter bill`."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any
lazy import tempfile

import click

from specmeter.cli import finance_options, output
from specmeter.warehouse.bills import entered
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse import reader
lazy from specmeter.warehouse.bills import fetch, reading
lazy from specmeter.warehouse.bills.bill import Bill
lazy from specmeter.warehouse.bills.options import Options
lazy from specmeter.warehouse.finance import imports, invoice_lines
lazy from specmeter.warehouse.finance.imports import Imported
lazy from specmeter.warehouse.views import bills

_LISTED = (
    *("import_id", "status", "file", "format", "provider", "account"),
    *("first_day", "last_day", "rows", "total_usd"),
)

_account = click.option(
    "--account",
    metavar="NAME",
    help="The organisation or billing account, by any name that you keep to.",
)
_import_ids = click.argument("import_ids", nargs=-1, required=True, metavar="IMPORT_ID...")


@click.group("bill")
def command() -> None:
    """Bring in providers' bills, for `reconcile`.

    \b
    specmeter bill import cost.csv usage.csv
    """


def _mapping(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> object:
    if wrong := [pair for pair in pairs if "=" not in pair[1:]]:
        raise click.BadParameter(f"{wrong[0]!r} is not FIELD=COLUMN.")
    return dict(pair.split("=", 1) for pair in pairs)


@command.command("import")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@_account
@click.option("--day-first/--month-first", default=None, help="How to read 09/11/2026.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of 1,234.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook that holds the bill.")
@click.option("--currency", metavar="CODE", help="The currency of a file that names none.")
@finance_options.rate
@click.option("--provider", metavar="NAME", help="Who charges, in your own sheet or a FOCUS file.")
@finance_options.month(required=False, help="The month of a file that has no dates.")
@click.option(
    "--map",
    "mapping",
    multiple=True,
    callback=_mapping,
    metavar="FIELD=COLUMN",
    help="Say which column of your own sheet holds what. Without COLUMN, leave the field out.",
)
@output.format_option
def import_(files: Sequence[Path], account: str | None, output_format: str, **options: Any) -> None:
    """Import providers' exports or your own sheets, all or none.

    A sheet needs headings such as Date or Month, Model and Cost. Each file replaces the days that
    it covers; what it replaces is kept.

    \b
    specmeter bill import cost.csv usage.csv
    specmeter bill import november.xlsx --provider anthropic
    specmeter bill import zai.csv --provider zai --map amount=Net
    """
    _store([reading.read(path, Options(**options)) for path in files], account, output_format)


@command.command("fetch")
@click.argument("provider", type=click.Choice(["anthropic", "openai"]))
@finance_options.month()
@_account
@click.option("--legacy", is_flag=True, help="Use Anthropic's legacy reports.")
@click.option("--base-url", metavar="URL", help="Another address for the admin API.")
@output.format_option
def fetch_command(
    provider: str, month: dt.date, account: str | None, output_format: str, **options: Any
) -> None:
    """Fetch and import a month's cost and usage from an admin API.

    The key comes from ANTHROPIC_ADMIN_KEY or OPENAI_ADMIN_KEY, and is never stored.

    \b
    specmeter bill fetch anthropic --month 2026-11
    """
    fetched = []
    with tempfile.TemporaryDirectory() as folder:
        for name, content in fetch.fetch(provider, month, **options):
            Path(folder, name).write_bytes(content)
            fetched.append(reading.read(Path(folder, name), Options()))
    _store(fetched, account, output_format)


@command.command()
@click.option("--provider", metavar="NAME", required=True, help="Who charges.")
@finance_options.month()
@click.option(
    "--type",
    type=str.lower,
    metavar="TYPE",
    required=True,
    help="seats, commitment, plan, fee, credit, discount, tax or rounding.",
)
@click.option("--amount", required=True, type=entered.number, help="As on the invoice.")
@click.option("--description", help="The invoice's words for it.")
@click.option(
    "--plan", metavar="NAME", help="The flat plan that it pays for, as a [[billing]] rule names it."
)
@_account
@click.option(
    "--currency", metavar="CODE", default="USD", show_default=True, help="The amount's currency."
)
@finance_options.rate
@output.format_option
def add(output_format: str, **line: Any) -> None:
    """Type in an invoice line that no export has.

    \b
    specmeter bill add --provider anthropic --month 2026-11 --type tax --amount 21.01
    """
    _show([invoice_lines.add(*finance_options.books(), invoice_lines.Line(**line))], output_format)


@command.command("list")
@finance_options.month(required=False, help="Only imports with days in this month.")
@output.format_option
def list_(month: dt.date | None, output_format: str) -> None:
    """List the imports and typed lines, replaced ones too.

    \b
    specmeter bill list --month 2026-11
    """
    rows = reader.query(current_home(), bills.files(month)).only(_LISTED)
    if rows.rows or output_format != "table":
        output.show(rows, output_format)
    else:
        when = f" for {month:%Y-%m}" if month else ""
        click.echo(f"No bill is imported{when}. See `specmeter bill import --help`.")


@command.command()
@_import_ids
def restore(import_ids: Sequence[str]) -> None:
    """Bring back imports that were replaced or removed.

    \b
    specmeter bill restore 3f9a01c2
    """
    notes = imports.restore(*finance_options.books(), *import_ids)
    click.echo(output.printable(" ".join([f"Restored {', '.join(import_ids)}.", *notes])))


@command.command()
@_import_ids
def remove(import_ids: Sequence[str]) -> None:
    """Withdraw imports or typed lines; what they replaced stands again.

    \b
    specmeter bill remove 3f9a01c2
    """
    notes = imports.remove(*finance_options.books(), *import_ids)
    undo = f"To undo: specmeter bill restore {' '.join(import_ids)}"
    click.echo(output.printable(" ".join([f"Removed {', '.join(import_ids)}.", *notes, undo])))


def _store(given: Sequence[Bill], account: str | None, output_format: str) -> None:
    _show(imports.store(*finance_options.books(), given, account), output_format)


def _show(imported: Sequence[Imported], output_format: str) -> None:
    columns = ["file", "format", "rows", "total_usd"]
    if output_format == "table":
        columns += ["account", "import_id"]
    rows = [[getattr(each, column) for column in columns] for each in imported]
    output.show(Rows(columns, rows), output_format)
    for each in imported:
        for note in each.notes:
            click.echo(output.printable(f"{each.file}: {note}"), err=True)
