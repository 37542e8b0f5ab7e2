"""`specmeter prune`."""

import datetime as dt

import click

from specmeter.warehouse.errors import SpecmeterError
lazy from specmeter.cli.state import current_home
lazy from specmeter.collector import loader
lazy from specmeter.warehouse import jobs, reader


@click.command()
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(1, 36500),
    metavar="DAYS",
    help="By age, in whole days.",
)
@click.option(
    "--before",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The first UTC day to keep.",
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
def command(days: int | None, before: dt.datetime | None, yes: bool) -> None:
    """Delete old spans, events and calls, and keep their totals.

    `usage`, bills and closed months stay whole. The pruned days keep the SPECs and prices that
    they have now, and take no more data. This cannot be undone.

    \b
    specmeter prune --older-than 400
    specmeter prune --before 2026-01-01 --yes
    """
    today = dt.datetime.combine(dt.datetime.now(dt.UTC).date(), dt.time.min)
    if (days is None) == (before is None):
        raise click.UsageError("Give either --older-than or --before.")
    horizon = before or today - dt.timedelta(days=days or 0)
    if horizon > today:
        raise SpecmeterError(f"{horizon:%F} is in the future; new usage would be dropped.")

    home = current_home()
    ((calls,),) = reader.query(
        home, "select count(*) from calls where started_at < ?", [horizon]
    ).rows
    if not yes:
        click.confirm(f"Delete the records of {calls:,} calls before {horizon:%F}?", abort=True)
    loader.submit(home, jobs.Prune(horizon))
    click.echo(f"Pruned {calls:,} calls before {horizon:%F}.")
    click.echo(
        "Their files are removed by the first load an hour from now, for open clients' sake."
    )
