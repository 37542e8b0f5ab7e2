"""`specmeter chargeback`."""

import datetime as dt
from pathlib import Path

import click

from specmeter.cli import finance_options, output
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import Rows


@click.command()
@finance_options.month()
@click.option(
    "--by", default="spec", show_default=True, help="spec, agent, user, team or cost_centre."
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
    specmeter chargeback --month 2026-11 --by team --output november.xlsx
    """
    from specmeter.cli.state import current_home
    from specmeter.warehouse import durable
    from specmeter.warehouse.finance import focus, months, workbook

    kind = output_format or (path.suffix[1:].lower() if path else "table")
    if path and kind not in ("json", "csv", "focus", "xlsx"):
        raise click.UsageError("End --output in .xlsx, .csv or .json, or give such a --format.")
    if kind == "xlsx" and not path:
        raise click.UsageError("A workbook needs --output FILE.xlsx.")
    by = by.lower().replace("-", "_")
    with months.opened(current_home(), month, provider, account) as opened:
        rows = focus.rows(opened, by) if kind == "focus" else opened.chargeback(by)
        if not rows.rows:
            raise SpecmeterError(f"{month:%Y-%m} has no costs to share; import its bill first.")
        if not path:
            output.show(
                _for_people(rows) if kind == "table" else rows, kind.replace("focus", "csv")
            )
            return
        if kind == "xlsx":
            durable.write(path, workbook.build(opened, by))
        else:
            durable.write(path, (rows.to_json() if kind == "json" else rows.to_csv()).encode())
    click.echo(f"Wrote {path}.")


def _for_people(rows: Rows) -> Rows:
    amounts = [f"{row[4]:,.2f}" for row in rows.rows]
    width = max(map(len, amounts))
    return Rows(
        rows.columns[:5],
        [
            [*row[:4], f"{row[5]} {text:>{width}}"]
            for row, text in zip(rows.rows, amounts, strict=True)
        ],
    )
