"""`specmeter report`."""

import click

from specmeter.cli import output
from specmeter.cli.filters import by_option, filter_options, why_empty
from specmeter.warehouse.dimensions import COLUMNS, PERIODS
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse import reader, reports
lazy from specmeter.warehouse.reports import Filters

_DEFAULT_BY = ("spec", "agent")
_TABLE_ROWS = 1000
_SHOWN = {
    "calls": "calls",
    "uncached_input_tokens": "input",
    "cache_read_tokens": "cache_read",
    "cache_write_tokens": "cache_write",
    "output_tokens": "output",
    "cache_hit_ratio": "hit_ratio",
    "cost_usd": "cost_usd",
}


@click.command()
@by_option([*COLUMNS, *PERIODS], ",".join(_DEFAULT_BY))
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Only the N dearest rows.  [default: {_TABLE_ROWS} in a table without periods, else all]",
)
@filter_options
@output.format_option
def command(by: list[str] | None, top: int | None, filters: Filters, output_format: str) -> None:
    """Show tokens by kind, cache hit ratio and cost.

    \b
    specmeter report --by spec --top 10
    specmeter report --by conversation --spec 'SPEC-AUTH-*' --since yesterday
    specmeter report --by day,model --tz Asia/Tokyo
    """
    by = list(_DEFAULT_BY) if by is None else by
    is_cut = top is None and output_format == "table" and not set(by) & set(PERIODS)
    top = _TABLE_ROWS if is_cut else top
    select, home = reports.usage(by, filters, top), current_home()
    with reader.connect(home) as snapshot:
        rows = reader.fetch(snapshot, select)
        if output_format != "table":
            output.show(rows, output_format)
            return
        (total,) = reader.fetch(snapshot, reports.gaps(filters)).records()
        ((set_aside,),) = reader.fetch(snapshot, reports.SET_ASIDE).rows

    if rows.rows:
        label = "total of all" if len(rows.rows) == top else "total"
        output.show(_for_people(rows, list(rows.columns[: len(by)]), total, label), output_format)
    else:
        click.echo(why_empty(home, filters, "No usage."))
    if is_cut and len(rows.rows) == top:
        click.echo(f"\nThese are the {top:,} dearest rows. For more, use --top or --format csv.")
    notes = reports.caveats(total)
    if set_aside and not filters.narrows:
        notes.append(f"Not in the total: records set aside as impossible ({set_aside:,}).")
    if notes:
        click.echo("\n".join(["", *map(output.printable, notes), "See `specmeter doctor`."]))


def _for_people(rows: Rows, keys: list[str], total: dict[str, object], label: str) -> Rows:
    shown = dict(_SHOWN)
    if total["plan_list_usd"]:  # Under a flat plan every cost is 0, which ranks nothing.
        shown["list_usd"] = "list_usd"
    if total["unpriced_tokens"]:
        shown["unpriced_tokens"] = "unpriced"
    lines = [
        [*(_name(key, row[key]) for key in keys), *(row[column] for column in shown)]
        for row in rows.records()
    ]
    if len(lines) > 1 or label != "total":
        lines.append([label, *[""] * (len(keys) - 1), *(total[column] for column in shown)])
    return Rows([*keys, *shown.values()], lines)


def _name(key: str, value: object) -> object:
    return "(unattributed)" if key == "spec_id" and value is None else value
