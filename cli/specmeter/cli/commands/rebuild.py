"""`specmeter rebuild`."""

import click

from specmeter.warehouse.home import Home


@click.command()
def command() -> None:
    """Derive calls, usage and costs from the stored evidence again.

    A change of settings, prices or version does this by itself.

    \b
    specmeter rebuild
    """
    from specmeter.collector import loader
    from specmeter.warehouse import jobs, reader

    home = Home.default()
    loader.submit(home, jobs.Rebuild())
    counts = "select (select count(*) from calls), (select count(*) from tool_calls)"
    ((calls, tool_calls),) = reader.query(home, counts).rows
    click.echo(f"Rebuilt. Model calls: {calls:,}; tool calls: {tool_calls:,}.")
