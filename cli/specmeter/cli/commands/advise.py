"""`specmeter advise`."""

from typing import Any

import click

from specmeter.cli import output
from specmeter.cli.filters import filter_options, why_empty
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import Rows, usd
lazy from specmeter.cli.state import current_home
lazy from specmeter.instrumentation import routing
lazy from specmeter.warehouse import alternatives, cache, findings, reader
lazy from specmeter.warehouse.home import Home
lazy from specmeter.warehouse.reports import Filters

_WHAT_IFS = "cache, batch, model=NAME, profile=NAME, preset=NAME, leader or leader=MODEL"
_REPLAYED = ["scenario", "agent", "occurrences", "saving_usd"]
_REPRICED = ["agent", "model", "new_model", "calls", "cost_usd", "new_cost_usd", "saving_usd"]
_SHOWN_CALLS = 3


@click.command("advise")
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many findings.  [default: 10; all in JSON and CSV]",
)
@click.option("--what-if", metavar="CHANGE", help=f"Price a change instead: {_WHAT_IFS}.")
@filter_options
@output.format_option
def command(top: int | None, what_if: str | None, filters: Filters, output_format: str) -> None:
    """Rank where money was lost and what to do, or price a change.

    \b
    specmeter advise --spec 'SPEC-PAY-*'
    specmeter advise --what-if cache
    specmeter advise --what-if model=claude-haiku-4-5 --agent documenter
    """
    if top and what_if is not None:
        raise click.UsageError("--top counts findings; it does not go with --what-if.")
    home = current_home()
    if what_if is not None:
        _what_if(home, what_if, filters, output_format)
        return
    if output_format != "table":
        output.show(reader.query(home, findings.ranked(filters, top)), output_format)
        return
    found = reader.query(home, findings.ranked(filters, top or 10, totals=True)).records()
    if not found:
        click.echo(why_empty(home, filters, "No findings."))
        return
    for finding in found:
        click.echo("\n".join([*map(output.printable, _paragraph(finding)), ""]))
    count, total, covered = (found[0][c] for c in ("findings", "total_usd", "total_list_usd"))
    saving = f", worth ${usd(total)} together" if total else ""
    if covered:
        saving += f", {'and' if total else 'worth'} ${usd(covered)} at list price under flat plans"
    more = f" Use --top {count} for all." if count > len(found) else ""
    click.echo(f"{output.count(count, 'finding')}{saving}.{more}")


def _paragraph(finding: dict[str, Any]) -> list[str]:
    saving, alone = finding["saving_usd"], finding["saving_alone_usd"]
    worth = "no price" if saving is None else f"${usd(saving)}"
    notes = ["estimated"] if finding["is_estimate"] and saving is not None else []
    if saving != alone:
        notes.append(f"${usd(alone)} with the turns that a loop's finding claims")
    if finding["plan_list_usd"]:
        notes.append(f"${usd(finding['plan_list_usd'])} at list price under a flat plan")
    if notes:
        worth += f" ({'; '.join(notes)})"
    about = ", ".join(filter(None, [finding["spec_id"], finding["agent"], finding["subject"]]))
    calls = finding["call_ids"]
    return [
        f"{finding['rank']}. {worth}  {finding['cause']}  {about}".rstrip(),
        f"   {finding['evidence']}",
        f"   Do: {finding['action']}",
        *([f"   Calls: {', '.join(calls[:_SHOWN_CALLS])}"] if calls else []),
    ]


def _what_if(home: Home, change: str, filters: Filters, output_format: str) -> None:
    kind, _, name = (part.strip() for part in change.partition("="))
    kind = kind.lower()
    if (kind, name) == ("cache", ""):
        rows, shown = reader.query(home, cache.what_ifs(["agent"], filters)), _REPLAYED
    else:
        rows, shown = _repriced(home, kind, name, filters), _REPRICED
    if output_format != "table":
        output.show(rows, output_format)
    elif not any(map(_is_changed, rows.records())):
        click.echo(why_empty(home, filters, "There are no calls that this would change."))
    elif kind == "cache":
        output.show(output.with_gaps(rows, shown), "table")
        click.echo("\nScenarios overlap: do not add them up.")
    else:
        *parts, total = rows.records()
        lines = [list(row.values()) for row in (*parts, total | {"agent": "total"})]
        has_plan = total["list_saving_usd"] != total["saving_usd"]
        shown = [*shown, *(["list_saving_usd"] if has_plan else [])]
        output.show(output.with_gaps(Rows(rows.columns, lines), shown), "table")
        click.echo("\nThese are the same tokens at other rates.")
        if kind == "leader" and (saving := total["saving_usd"]):
            amount = f"${usd(abs(saving))}, {abs(total['actual_saving_ratio'] or 0):.0%}"
            click.echo(f"The workers {'saved' if saving < 0 else 'lost'} {amount} of the whole.")


def _is_changed(row: dict[str, Any]) -> bool:
    if "scenario" in row:
        return True
    return bool(row["new_model"] != row["model"] or row["list_saving_usd"] != 0)


def _repriced(home: Home, kind: str, name: str, filters: Filters) -> Rows:
    try:
        match kind, bool(name):
            case "batch", False:
                return alternatives.batch(home, filters)
            case "model", True:
                model = routing.load().aliases.get(name.lower(), name)
                return alternatives.other_model(home, filters, model)
            case "profile", True:
                return alternatives.routed(home, filters, routing.load(profile=name))
            case "preset", True:
                return alternatives.routed(home, filters, routing.load(preset=name))
            case "leader", _:
                leader = routing.load().aliases.get(name.lower(), name)
                return alternatives.without_workers(home, filters, leader)
    except routing.RoutingError as error:
        raise SpecmeterError(output.printable(str(error))) from error
    raise click.BadParameter(f"choose {_WHAT_IFS}.", param_hint="'--what-if'")
