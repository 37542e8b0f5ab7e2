"""`specmeter close`."""

import datetime as dt
from typing import Any

import click

from specmeter.cli import finance_options, output
from specmeter.warehouse.bills import entered
lazy from specmeter.warehouse.finance import closing


@click.command()
@finance_options.month(required=False)
@finance_options.provider
@finance_options.account
@click.option("--invoice", "number", help="The invoice's number.")
@click.option("--total", type=entered.number, help="The invoice's total.")
@click.option("--currency", metavar="CODE", help="The invoice's currency, if it is not the bill's.")
@finance_options.rate
@click.option(
    "--accept-difference",
    is_flag=True,
    help="Close although the total differs from the bill, leaving the difference unexplained.",
)
@click.option("--reopen", "reason", metavar="REASON", help="Reopen the month, and record why.")
@output.format_option
def command(
    month: dt.date | None,
    provider: str | None,
    account: str | None,
    reason: str | None,
    output_format: str,
    **invoice: Any,
) -> None:
    """Tie a month to its invoice and freeze it.

    Later data and prices appear as adjustments. Without --month this lists the closings.

    \b
    specmeter close --month 2026-11 --provider anthropic --invoice INV-0042 --total 131.08
    specmeter close --month 2026-11 --provider anthropic --reopen 'Credit note CN-7'
    """
    home, submit = finance_options.books()
    stated = [invoice[name] is not None for name in ("number", "total")]
    if month and reason is not None and not any(stated):
        said = closing.reopen(home, submit, month, reason, provider, account)
    elif month and reason is None and all(stated):
        said = closing.close(home, submit, month, closing.Invoice(**invoice), provider, account)
    elif month or reason is not None or any(stated):
        raise click.UsageError("Give --month with either --invoice and --total, or --reopen.")
    else:
        closings = closing.history(home, None, provider, account)
        if closings.rows or output_format != "table":
            output.show(closings, output_format)
        else:
            click.echo("No month is closed. See `specmeter close --help`.")
        return
    click.echo(output.printable(said), err=output_format != "table")
    if output_format != "table":
        output.show(closing.history(home, month, provider, account), output_format)
