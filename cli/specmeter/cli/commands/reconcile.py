"""`specmeter reconcile`."""

import datetime as dt
from decimal import Decimal

import click

from specmeter.cli import finance_options, output
from specmeter.warehouse.bills import entered
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse.finance import months, stories
lazy from specmeter.warehouse.finance.months import Month


def _tolerance(text: str) -> tuple[Decimal, bool]:
    amount = entered.number(text.removesuffix("%"))
    if amount < 0:
        raise ValueError("it cannot be negative.")
    return amount, text.endswith("%")


@click.command()
@finance_options.month()
@finance_options.provider
@finance_options.account
@click.option(
    "--show",
    type=click.Choice(["bridge", "detail", "lines", "accounts", "stories", "plans"]),
    help="detail is the bridge by day, model and token kind; lines are the bill's own rows.",
)
@finance_options.day("Drill down to this day.")
@click.option("--model", metavar="PATTERN", help="Drill down to this model. Takes *.")
@click.option(
    "--tolerance",
    type=_tolerance,
    metavar="USD|N%",
    help="Exit with 3 if a provider's usage, rate and unexplained differences exceed this.",
)
@output.format_option
def command(
    month: dt.date,
    provider: str | None,
    account: str | None,
    show: str | None,
    day: dt.date | None,
    model: str | None,
    tolerance: tuple[Decimal, bool] | None,
    output_format: str,
) -> None:
    """Explain the gap between what was metered and what was billed.

    \b
    specmeter reconcile --month 2026-11
    specmeter reconcile --month 2026-11 --day 2026-11-09 --model claude-sonnet-5
    """
    if (day or model) and show not in (None, "detail", "lines"):
        raise click.UsageError("--day and --model go with --show detail or --show lines.")
    show = show or ("detail" if day or model else "bridge")
    with months.opened(current_home(), month, provider, account) as opened:
        views = {
            "bridge": opened.bridge,
            "detail": lambda: opened.detail(day, model),
            "lines": lambda: opened.lines(day, model),
            "accounts": opened.accounts,
            "stories": lambda: Rows(stories.Story._fields, stories.told(opened)),
            "plans": opened.plans,
        }
        rows = views[show]()
        if output_format != "table":
            output.show(rows, output_format)
        elif show == "bridge":
            _explain(opened)
        elif rows.rows:
            output.show(_without_blanks(rows), output_format)
        else:
            click.echo(f"{month:%Y-%m} has no {show}{' for that' if day or model else ''}.")
        problems = opened.beyond(*tolerance) if tolerance else []
    for problem in problems:
        click.echo(output.printable(problem), err=True)
    if problems:
        raise SystemExit(3)


def _explain(month: Month) -> None:
    plans = month.plans()
    accounts = month.accounts()
    billed = [each["provider"] for each in accounts.records() if each["account"] != "no bill"]
    for rows in (month.bridge_for_people(), accounts, plans):
        if rows.rows:
            output.show(rows, "table")
            click.echo()
    for story in stories.told(month):
        account = f", {story.account}" if billed.count(story.provider) > 1 else ""
        click.echo(output.printable(f"{story.provider}{account}: {story.sentence}"))
    if not billed:
        usage = "" if accounts.rows or plans.rows else " and no usage"
        click.echo(f"{month.month:%Y-%m} has no bill{usage}. See `specmeter bill import --help`.")


def _without_blanks(rows: Rows) -> Rows:
    """Columns with nothing in them only widen a table."""
    records = rows.records()
    return rows.only([name for name in rows.columns if any(each[name] for each in records)])
