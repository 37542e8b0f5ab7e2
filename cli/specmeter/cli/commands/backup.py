"""`specmeter backup`."""

from pathlib import Path

import click

from specmeter.instrumentation.presence import exists
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
lazy from specmeter.collector import loader
lazy from specmeter.warehouse.backup import backup


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Copy the home to FOLDER, also while it is served.

    A second backup to the same folder copies only what is new, and replaces the first. To
    restore, copy the folder to any path and point $SPECMETER_HOME at it.

    \b
    specmeter backup /mnt/backups/specmeter
    """
    home = Home.default()
    if not exists(home.path):
        raise SpecmeterError(f"{home.path} does not exist. Is SPECMETER_HOME set?")
    loader.drain(home)
    click.echo(f"Backed up to {folder} ({backup(home, folder) / 1e6:,.1f} MB copied).")
