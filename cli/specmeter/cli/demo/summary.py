"""The demo's short report."""

import click

from specmeter.cli import output
from specmeter.warehouse import findings, reader, reports
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows, usd

_MEASURES = ("calls", "cache_hit_ratio", "cost_usd")
_ROWS = 7


def show(home: Home) -> None:
    """Print the costliest SPECs, agents and models, the total, and the largest findings."""
    everything = reports.Filters()
    for by in (["spec"], ["agent"], ["provider", "model"]):
        rows = reader.query(home, reports.usage(by, everything))
        costliest = Rows(rows.columns, rows.rows[:_ROWS])
        click.echo()
        output.show(costliest.only([*rows.columns[: len(by)], *_MEASURES]), "table")
        if len(rows.rows) > _ROWS:
            click.echo(f"and {len(rows.rows) - _ROWS} more")
    (total,) = reader.query(home, reports.gaps(everything)).records()
    click.echo(f"\n{total['calls']:,} simulated calls cost ${usd(total['cost_usd'])}.")
    click.echo("\n".join([*reports.caveats(total), ""]))
    largest = f"select cause, spec_id, agent, saving_usd from ({findings.ranked(everything, 3)})"
    output.show(reader.query(home, largest), "table")
    click.echo("See `specmeter advise` for all the findings, and what to do about each.\n")
