"""`specmeter export`."""

from pathlib import Path

import click

from specmeter.cli import output
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse.export import export


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "kind",
    type=click.Choice(["duckdb", "parquet", "csv"]),
    help="Needed only for a folder; otherwise the name of PATH tells.",
)
@click.option(
    "--relation",
    "names",
    multiple=True,
    metavar="NAME",
    help="Any relation instead; may be repeated.",
)
def command(path: Path, kind: str | None, names: tuple[str, ...]) -> None:
    """Write a self-contained copy as DuckDB, Parquet or CSV.

    A .duckdb file gets the main relations as keyed tables, and a folder a file for each. A
    .parquet or .csv file gets one, by default `usage`. Existing files are replaced.

    \b
    specmeter export spend.duckdb
    specmeter export calls.csv --relation calls
    specmeter export out/ --format parquet
    """
    sizes = export(current_home(), path, kind, names)
    output.show(Rows(["relation", "rows"], list(sizes.items())), "table")
