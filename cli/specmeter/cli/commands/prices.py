"""`specmeter prices`."""

import datetime as dt

import click

from specmeter.cli.output import format_option, show
from specmeter.warehouse.rows import Rows

_ABOUT_A_CALL = ("call_id", "started_at", "tier", "list_usd", "cost_usd", "cost_basis", "cost_note")


@click.command()
@click.argument("model", required=False, metavar="[MODEL | update]")
@click.option("--provider", help="Who sells MODEL, where its name does not show it.")
@click.option("--on", type=click.DateTime(["%Y-%m-%d"]), help="The UTC day.  [default: today]")
@click.option("--call", "call_id", metavar="CALL_ID", help="Show the rate that this call got.")
@click.option("--url", help="With update: fetch from this mirror of genai-prices' feed.")
@format_option
def command(
    model: str | None,
    provider: str | None,
    on: dt.datetime | None,
    call_id: str | None,
    url: str | None,
    output_format: str,
) -> None:
    """Show rates and where they came from, or fetch newer ones.

    With no MODEL: the standard rates of the models in the warehouse, and the unpriced models.

    \b
        specmeter prices claude-sonnet-5 --on 2026-11-30
        specmeter prices update
    """
    from specmeter.cli.state import current_home
    from specmeter.warehouse.home import Home
    from specmeter.warehouse.prices import table, views

    if url and model != "update":
        raise click.UsageError("--url goes with `prices update`.")
    if call_id and (model or on):
        raise click.UsageError("--call takes no MODEL or day: the call has its own.")
    if provider and model in (None, "update"):
        raise click.UsageError("--provider goes with a MODEL.")

    if model == "update":
        count = table.update(Home.default(), url)
        current_home()
        click.echo(f"Fetched the prices of {count:,} models. History is repriced with them.")
        return

    today = dt.datetime.now(dt.UTC).date()
    day = on.date() if on else today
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
    show(views.brief(rates) if is_table else rates, output_format)
    source, date = table.Table(Home.default()).edition
    age = (today - date).days
    click.echo(
        "\nRates are USD per million tokens, and per thousand searches.\n"
        f"List prices: {source}, of {date} ({age} day{'' if age == 1 else 's'} old). "
        "`specmeter prices update` fetches newer ones.",
        err=not is_table,
    )
