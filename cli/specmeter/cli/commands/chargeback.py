"""`specmeter chargeback`."""

import datetime as dt
import itertools
import operator
from pathlib import Path

import click

from specmeter.cli import finance_options, output
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse.finance import focus, months, workbook


@click.command()
@finance_options.month()
@click.option(
    "--by",
    metavar="DIMENSION",
    default="spec",
    show_default=True,
    help="spec, agent, user, team or cost_centre.",
)
@finance_options.provider
@finance_options.account
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "focus", "xlsx"]),
    help="By default a table, or what the name of --output ends in. focus is FOCUS 1.2 as CSV.",
)
@click.option(
    "-o",
    "--output",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file to write.",
)
def command(
    month: dt.date,
    by: str,
    provider: str | None,
    account: str | None,
    output_format: str | None,
    path: Path | None,
) -> None:
    """Share each invoice over SPECs, agents, users or teams, to the cent.

    \b
    specmeter chargeback --month 2026-11 --by team
    specmeter chargeback --month 2026-11 --by cost_centre --output november.xlsx
    """
    kind = output_format or (path.suffix[1:].lower() if path else "table")
    if path and kind not in ("json", "csv", "focus", "xlsx"):
        raise click.UsageError("End --output in .xlsx, .csv or .json, or give such a --format.")
    if kind == "xlsx" and not path:
        raise click.UsageError("A workbook needs --output FILE.xlsx.")
    by = by.lower().replace("-", "_").replace("center", "centre").removesuffix("_id")
    with months.opened(current_home(), month, provider, account) as opened:
        rows = focus.rows(opened, by) if kind == "focus" else opened.chargeback(by)
        if not rows.rows:
            raise SpecmeterError(f"{month:%Y-%m} has no costs to share; import its bill first.")
        if kind == "table":
            _show(rows, by)
        elif not path:
            output.show(rows, kind.replace("focus", "csv"))
        else:
            text = rows.to_json() if kind == "json" else rows.to_csv()
            path.write_bytes(workbook.build(opened, by) if kind == "xlsx" else text.encode())
            click.echo(f"Wrote {path}.")


def _show(rows: Rows, by: str) -> None:
    """A table for each invoice, as each has its own currency and total."""
    whose = operator.itemgetter("provider", "account", "invoice", "currency")
    for at, (key, group) in enumerate(itertools.groupby(rows.records(), whose)):
        provider, account, invoice, currency = key
        shares = [(each[by], each["amount"]) for each in group]
        shares.append(("total", sum(amount for _, amount in shares)))
        state = f"invoice {invoice}" if invoice else "not closed, so the shares may change"
        click.echo("\n" * bool(at) + output.printable(f"{provider}, account {account}: {state}"))
        amounts = [f"{amount:,.2f}" for _, amount in shares]
        width = max(map(len, amounts))
        cells = [(name, text.rjust(width)) for (name, _), text in zip(shares, amounts, strict=True)]
        output.show(Rows([by, "amount"], [(n, f"{currency} {text}") for n, text in cells]), "table")
