"""`specmeter rebuild`."""

import datetime as dt
import importlib.util
from pathlib import Path

import click

from specmeter.cli.filters import zone_option
from specmeter.cli.output import count
from specmeter.instrumentation.presence import exists, is_dir
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
lazy from specmeter.collector import loader
lazy from specmeter.warehouse import jobs, merging, reader, reports
lazy from specmeter.warehouse.store import manifest


@click.command()
@click.option(
    "--from",
    "folders",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="HOME",
    help="Also take in this home's telemetry and assignments. May be repeated.",
)
@click.option("--since", metavar="DAY", help="The first day to take in: 2026-12-01 or yesterday.")
@click.option("--until", metavar="DAY", help="The last day to take in, included.")
@zone_option
@click.option(
    "--spark", metavar="MASTER", help="Run on this Spark cluster, such as spark://host:7077."
)
def command(
    folders: tuple[Path, ...], since: str | None, until: str | None, tz: str, spark: str | None
) -> None:
    """Derive calls and costs again, or merge other homes into this one.

    What several homes have counts once, and a parent in one names its children in another. With
    days, only their records are taken in, and the work is limited to what those touch. A change of
    settings, prices or version needs no rebuild.

    \b
    specmeter rebuild
    specmeter rebuild --from /mnt/east --from /mnt/west --since yesterday
    """
    home, others, period = Home.default(), [Home(path) for path in dict.fromkeys(folders)], None
    if since or until:
        if not others:
            raise click.UsageError("--since and --until need --from: they choose what to take in.")
        first, last = reports.day(since or "1970-01-01", tz), reports.day(until or "9000-01-01", tz)
        if first > last:
            raise click.UsageError(f"--since {first} is after --until {last}.")
        days = (first, last + dt.timedelta(days=1))
        period = merging.Period(
            *(reports.utc(dt.datetime.combine(d, dt.time.min), tz) for d in days)
        )
    if spark and not all(map(importlib.util.find_spec, ("pyspark", "sqlglot"))):
        raise SpecmeterError("--spark needs the extra `spark`: pip install 'specmeter[spark]'.")
    for other in others:
        if not is_dir(other.data):
            raise SpecmeterError(f"{other.path} is no specmeter home.")
        pruned = exists(other.manifest) and manifest.load(other).pruned_before
        if pruned and not (period and period.since >= pruned):
            click.echo(f"{other.path} is pruned, so it gives nothing before {pruned:%F}.", err=True)

    taken = ""
    if others or spark:
        taken = f", with {count(loader.merge(home, others, period, spark), 'new record')}"
    else:
        loader.submit(home, jobs.Rebuild())
    counts = "select (select count(*) from calls), (select count(*) from tool_calls)"
    ((calls, tool_calls),) = reader.query(home, counts).rows
    click.echo(f"Rebuilt{taken}. Model calls: {calls:,}; tool calls: {tool_calls:,}.")
