"""`specmeter prices`."""

import datetime as dt

import click

from specmeter.cli import finance_options
from specmeter.cli.output import count, format_option, show
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse.home import Home
lazy from specmeter.warehouse.prices import table, views

_ABOUT_A_CALL = ("call_id", "started_at", "tier", "list_usd", "cost_usd", "cost_basis", "cost_note")


@click.command()
@click.argument("model", required=False, metavar="[MODEL | update]")
@click.option(
    "--provider", metavar="NAME", help="Who sells MODEL, where its name does not show it."
)
@finance_options.day("The UTC day.  [default: today]")
@click.option("--call", "call_id", metavar="CALL_ID", help="Show the rate that this call got.")
@click.option(
    "--url", metavar="URL", help="With update: fetch from this mirror of genai-prices' feed."
)
@format_option
def command(
    model: str | None,
    provider: str | None,
    day: dt.date | None,
    call_id: str | None,
    url: str | None,
    output_format: str,
) -> None:
    """Show rates and where they came from, or fetch newer ones.

    With no MODEL: the standard rates of the models in the warehouse, and the unpriced models.

    \b
    specmeter prices claude-sonnet-5 --day 2026-11-30
    specmeter prices update
    """
    if url and model != "update":
        raise click.UsageError("--url goes with `prices update`.")
    if call_id and (model or day):
        raise click.UsageError("--call takes no MODEL or day: the call has its own.")
    if provider and model in (None, "update"):
        raise click.UsageError("--provider goes with a MODEL.")

    if model == "update":
        models = table.update(Home.default(), url)
        current_home()
        click.echo(f"Fetched the prices of {models:,} models. History is repriced with them.")
        return

    today = dt.datetime.now(dt.UTC).date()
    day = day or today
    if call_id:
        rates = views.of_call(current_home(), call_id)
    elif model:
        rates = views.of_model(Home.default(), model, provider, day)
    else:
        rates = views.in_force(current_home(), day)

    is_table = output_format == "table"
    if is_table and call_id:
        call = rates.records()[0]
        show(Rows(_ABOUT_A_CALL, [[call[column] for column in _ABOUT_A_CALL]]), output_format)
        click.echo()
    if rates.rows or not is_table:
        show(views.brief(rates) if is_table else rates, output_format)
    else:
        click.echo("No model has been called yet. Name one: specmeter prices claude-sonnet-5")
    source, date = table.Table(Home.default()).edition
    age = count((today - date).days, "day")
    click.echo(
        "\nRates are USD per million tokens, and per thousand searches.\n"
        f"List prices: {source}, of {date} ({age} old). "
        "`specmeter prices update` fetches newer ones.",
        err=not is_table,
    )
