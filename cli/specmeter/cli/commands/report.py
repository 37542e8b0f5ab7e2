"""`specmeter report`."""

from typing import TYPE_CHECKING

import click

from specmeter.cli import output
from specmeter.cli.filters import filter_options
from specmeter.warehouse.dimensions import COLUMNS, PERIODS
from specmeter.warehouse.rows import Rows

if TYPE_CHECKING:
    from specmeter.warehouse.reports import Filters

_DIMENSIONS = [*COLUMNS, *PERIODS]
_SHOWN = {
    "calls": "calls",
    "uncached_input_tokens": "input",
    "cache_read_tokens": "cache_read",
    "cache_write_tokens": "cache_write",
    "output_tokens": "output",
    "cache_hit_ratio": "hit_ratio",
    "cost_usd": "cost_usd",
}


def _dimensions(_context: click.Context, _option: click.Parameter, text: str) -> list[str]:
    by_column = {column: dimension for dimension, column in COLUMNS.items()}
    words = (word.strip().lower().replace("-", "_") for word in text.split(","))
    by = list(dict.fromkeys(by_column.get(word, word) for word in words if word))
    if unknown := [word for word in by if word not in _DIMENSIONS]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(_DIMENSIONS)}.")
    return by


@click.command()
@click.option(
    "--by",
    default="spec,agent",
    show_default=True,
    callback=_dimensions,
    metavar="LIST",
    help=f"What to group by, with commas: {', '.join(_DIMENSIONS)}.",
)
@filter_options
@output.format_option
def command(by: list[str], filters: "Filters", output_format: str) -> None:
    """Show tokens by kind, cache hit ratio and cost.

    \b
    specmeter report --by day,model --spec 'SPEC-AUTH-*' --tz Asia/Tokyo
    """
    from specmeter.cli.state import current_home
    from specmeter.warehouse import reader, reports

    select = reports.usage(by, filters)
    with reader.connect(current_home()) as snapshot:
        rows = reader.fetch(snapshot, select)
        if output_format != "table":
            output.show(rows, output_format)
            return
        (total,) = reader.fetch(snapshot, reports.gaps(filters)).records()
        ((set_aside,),) = reader.fetch(snapshot, reports.SET_ASIDE).rows

    if rows.rows:
        output.show(_for_people(rows, list(rows.columns[: len(by)]), total), output_format)
    elif not filters.narrows:
        click.echo(
            "No usage yet. Run `specmeter import`, or `specmeter serve` and connect an agent."
        )
    else:
        click.echo("No usage matches these filters.")
    notes = reports.caveats(total)
    if set_aside and not filters.narrows:
        notes.append(f"Not in the total: records set aside as impossible ({set_aside:,}).")
    if notes:
        click.echo("\n".join(["", *map(output.printable, notes), "See `specmeter doctor`."]))


def _for_people(rows: Rows, keys: list[str], total: dict[str, object]) -> Rows:
    shown = _SHOWN | ({"unpriced_tokens": "unpriced"} if total["unpriced_tokens"] else {})
    lines = [
        [*(_name(key, row[key]) for key in keys), *(row[column] for column in shown)]
        for row in rows.records()
    ]
    if keys and len(lines) > 1:
        lines.append(["total", *[""] * (len(keys) - 1), *(total[column] for column in shown)])
    return Rows([*keys, *shown.values()], lines)


def _name(key: str, value: object) -> object:
    return "(unattributed)" if key == "spec_id" and value is None else value
