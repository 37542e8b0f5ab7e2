"""`specmeter cache`."""

from typing import TYPE_CHECKING

import click

from specmeter.cli import output
from specmeter.cli.filters import filter_options
from specmeter.warehouse.rows import Rows

if TYPE_CHECKING:
    from specmeter.warehouse.reports import Filters

_ECONOMICS = ("input_tokens", "cache_hit_ratio", "sends_per_write", "break_even_sends", "saved_usd")
_CAUSES = ("cause", "misses", "lost_tokens", "excess_cost_usd", "avoidable_usd")
_MISSES = ("started_at", "spec_id", "agent", "cause", "detail", "lost_tokens", "excess_cost_usd")


@click.command("cache")
@click.option(
    "--by",
    type=click.Choice(["spec", "agent", "model", "team"], case_sensitive=False),
    multiple=True,
    help="What to group by; may be repeated.  [default: agent]",
)
@click.option("--causes", is_flag=True, help="Show only the misses by cause.")
@click.option(
    "--misses", type=click.IntRange(1, 10**9), metavar="N", help="List the N dearest misses."
)
@filter_options
@output.format_option
def command(
    by: tuple[str, ...], causes: bool, misses: int | None, filters: "Filters", output_format: str
) -> None:
    """Show what the prompt cache saved, and why it missed.

    \b
    Examples:
      specmeter cache --by spec --since 2026-12-01
      specmeter cache --misses 10 --agent implementer
    """
    from specmeter.cli.state import current_home
    from specmeter.warehouse import cache, reader
    from specmeter.warehouse.dimensions import COLUMNS

    if misses and (causes or by):
        raise click.UsageError("--misses lists single calls; it takes neither --by nor --causes.")
    groups = list(dict.fromkeys(by or ([] if causes else ["agent"])))
    keys = [COLUMNS[group] for group in groups]
    if misses:
        tables = {cache.misses(filters, misses): [*_MISSES, "call_id"]}
    elif causes:
        tables = {cache.causes(filters, groups): [*keys, *_CAUSES]}
    else:
        tables = {cache.economics(groups, filters): [*keys, *_ECONOMICS]}
        if output_format == "table":
            tables[cache.causes(filters)] = [*_CAUSES]

    with reader.connect(current_home()) as snapshot:
        results = [(reader.fetch(snapshot, select), shown) for select, shown in tables.items()]
    if output_format != "table":
        output.show(results[0][0], output_format)
        return
    if not results[0][0].rows:
        what = "cache misses" if misses or causes else "usage"
        click.echo(f"No {what} {'within these filters' if filters.narrows else 'yet'}.")
    for place, (rows, shown) in enumerate(results):
        if rows.rows:
            click.echo(nl=place > 0)
            output.show(for_people(rows, shown), "table")


def for_people(rows: Rows, shown: list[str]) -> Rows:
    """The columns `shown`, and those of plans and unpriced usage if they hold anything."""
    records = rows.records()
    beside = [c for c in rows.columns if c == "plan_list_usd" or c.startswith("unpriced_")]
    columns = [*shown, *(column for column in beside if any(row[column] for row in records))]
    return Rows(columns, [[_cell(column, row[column]) for column in columns] for row in records])


def _cell(column: str, value: object) -> object:
    return round(value, 2) if "sends" in column and isinstance(value, float) else value
