"""`specmeter cache`."""

import click

from specmeter.cli import output
from specmeter.cli.filters import by_option, filter_options, why_empty
from specmeter.warehouse.dimensions import COLUMNS
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse import cache, reader
lazy from specmeter.warehouse.reports import Filters

_ECONOMICS = ("input_tokens", "cache_hit_ratio", "sends_per_write", "break_even_sends", "saved_usd")
_CAUSES = ("cause", "misses", "lost_tokens", "excess_cost_usd", "avoidable_usd")
_MISSES = ("started_at", "spec_id", "agent", "cause", "detail", "lost_tokens", "excess_cost_usd")


@click.command("cache")
@by_option(("spec", "agent", "model", "team"), "agent")
@click.option("--causes", is_flag=True, help="Show only the misses by cause.")
@click.option(
    "--misses", type=click.IntRange(min=1), metavar="N", help="List the N dearest misses."
)
@filter_options
@output.format_option
def command(
    by: list[str] | None, causes: bool, misses: int | None, filters: Filters, output_format: str
) -> None:
    """Show what the prompt cache saved, and why it missed.

    \b
    specmeter cache --by spec --since 2026-12-01
    specmeter cache --misses 10 --agent implementer
    """
    if misses and (causes or by):
        raise click.UsageError("--misses lists single calls; it takes neither --by nor --causes.")
    groups = by or ([] if causes else ["agent"])
    keys = [COLUMNS[group] for group in groups]
    if misses:
        tables = {cache.misses(filters, misses): [*_MISSES, "call_id"]}
    elif causes:
        tables = {cache.causes(filters, groups): [*keys, *_CAUSES]}
    else:
        tables = {cache.economics(groups, filters): [*keys, *_ECONOMICS]}
        if output_format == "table":
            tables[cache.causes(filters)] = [*_CAUSES]

    home = current_home()
    with reader.connect(home) as snapshot:
        results = [(reader.fetch(snapshot, select), shown) for select, shown in tables.items()]
    if output_format != "table":
        output.show(results[0][0], output_format)
        return
    if not results[0][0].rows:
        said = "No cache misses." if misses or causes else "No call reports its use of the cache."
        click.echo(why_empty(home, filters, said))
    for place, (rows, shown) in enumerate(results):
        if rows.rows:
            click.echo(nl=place > 0)
            output.show(output.with_gaps(rows, shown), "table")
