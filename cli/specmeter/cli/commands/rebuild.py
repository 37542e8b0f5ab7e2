"""`specmeter rebuild`."""

from pathlib import Path

import click

from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home


@click.command()
@click.option(
    "--from",
    "others",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="HOME",
    help="Also take in this home's telemetry, counting what both have once. May be repeated.",
)
def command(others: tuple[Path, ...]) -> None:
    """Derive calls, usage and costs from the stored evidence again.

    A change of settings, prices or version does this by itself.

    \b
    specmeter rebuild
    """
    from specmeter.collector import loader
    from specmeter.warehouse import jobs, reader
    from specmeter.warehouse.store import manifest

    home = Home.default()
    if empty := [other for other in others if not manifest.evidence(Home(other))]:
        raise SpecmeterError(f"{empty[0]} holds no telemetry; name a specmeter home.")
    loader.submit(home, jobs.Rebuild([str(other) for other in others]))
    counts = "select (select count(*) from calls), (select count(*) from tool_calls)"
    ((calls, tool_calls),) = reader.query(home, counts).rows
    click.echo(f"Rebuilt. Model calls: {calls:,}; tool calls: {tool_calls:,}.")
