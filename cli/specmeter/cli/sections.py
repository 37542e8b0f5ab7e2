"""Prints sections of `warehouse.work`, for `tools` and `layers`."""

import math
from collections.abc import Callable, Sequence

import click

from specmeter.cli import output
from specmeter.cli.filters import Command, filter_options, why_empty
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse import reader, work
lazy from specmeter.warehouse.reports import Filters

_MOST_ROWS = 15
# The rest is in JSON and CSV.
_LEFT_OUT = ("result_tokens", "is_over_limit", "carried_tokens", "unpriced_calls")


def options(names: Sequence[str]) -> Callable[[Command], Command]:
    """The argument that names one of the sections, the filters and `--format`."""
    choice = click.Choice(names, case_sensitive=False)
    section = click.argument("section", type=choice, required=False, metavar="[SECTION]")
    return lambda command: section(filter_options(output.format_option(command)))


def show(names: Sequence[str], filters: Filters, output_format: str) -> bool:
    """Print the sections that have rows; as JSON or CSV, the first. Says if a table was shown."""
    selects = {name: work.query(name, filters) for name in names}
    home = current_home()
    with reader.connect(home) as snapshot:
        if output_format != "table":
            output.show(reader.fetch(snapshot, selects[names[0]]), output_format)
            return False
        found = {name: reader.fetch(snapshot, select) for name, select in selects.items()}

    for name, rows in found.items():
        if not rows.rows:
            continue
        most = _MOST_ROWS if len(names) > 1 else len(rows.rows)
        click.secho(work.SECTIONS[name].title, bold=True)
        output.show(_for_people(Rows(rows.columns, rows.rows[:most])), output_format)
        if rest := rows.rows[most:]:
            click.echo(f"And {len(rest):,} more; name the section `{name}` to see them.")
        if unpriced := sum(row.get("unpriced_calls", 0) for row in rows.records()):
            click.echo(f"Not in the cost: {unpriced:,} unpriced calls.")
        click.echo()
    if empty := [name for name, rows in found.items() if not rows.rows]:
        within = " within these filters" if filters.narrows else ""
        said = f"Nothing recorded{within} for: {', '.join(empty)}."
        click.echo(why_empty(home, filters, said) if len(empty) == len(names) else said)
    return len(empty) < len(names)


def _for_people(rows: Rows) -> Rows:
    records = rows.records()
    known = {name for row in records for name in row if row[name] is not None}
    zeros = {name for name in known if name.endswith("_usd") and not any(r[name] for r in records)}
    on_plans = {name for name in known if name.startswith("plan_")}
    # A charge of nothing is worth showing, but not beside a value under flat plans.
    shown = known - (zeros if on_plans - zeros else on_plans)
    columns = [name for name in rows.columns if name in shown and name not in _LEFT_OUT]
    for row in records:
        # It is overhead to data, and a percentage would read as a share of the whole.
        if (ratio := row.get("overhead_ratio")) is not None:
            mark = " !" if row["is_over_limit"] else ""
            row["overhead_ratio"] = "no data !" if math.isinf(ratio) else f"{ratio:.2f}{mark}"
    return Rows(columns, [[row[name] for name in columns] for row in records])
