"""`specmeter explain`."""

import click

from specmeter.cli import output
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import usd
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse import reader

_WHY = {
    "assignment": "it was assigned by hand; see `specmeter assign`",
    "record": "a report of it has that spec.id",
    "ancestor": "a span above it has that spec.id",
    "resource": "its sender's resource has that spec.id",
    "branch": "the git branch names it",
    "worktree": "the worktree names it",
    "prompt": "an earlier /moai prompt names it",
    None: "no report, ancestor, resource, branch, worktree or prompt names one",
}
_REPORTS = """
    select calls.spec_id, calls.spec_source, signal, scope, name, is_lead,
        sent_input_tokens, sent_cache_read_tokens, sent_cache_write_tokens, sent_output_tokens,
        record_id
    from call_reports
    inner join calls using (call_id)
    where call_id = $1
    order by is_lead desc, call_reports.started_at, record_id
"""


@click.command()
@click.argument("call_id")
@output.format_option
def command(call_id: str, output_format: str) -> None:
    """Show which reports made a call, and why it has its SPEC.

    \b
    specmeter explain msg_01BlOEmqGeEU1ZA5QE8XpIEFQg
    """
    with reader.connect(current_home()) as snapshot:
        calls = reader.fetch(snapshot, "from calls where call_id = $1", [call_id]).records()
        if not calls:
            raise SpecmeterError(
                f"There is no call {call_id!r}. `advise` and `cache --misses` list ids, "
                "as does the `calls` relation."
            )
        reports = reader.fetch(snapshot, _REPORTS, [call_id])

    if output_format == "table":
        (call,) = calls
        cost = "unknown" if call["cost_usd"] is None else f"${usd(call['cost_usd'])}"
        lines = [
            f"Call   {call['provider']} {call['model']}, {call['started_at']:%F %T} UTC",
            f"SPEC   {call['spec_id'] or 'none'}, because {_WHY[call['spec_source']]}",
            f"Agent  {call['agent'] or 'none'}, in conversation {call['conversation_id'] or '-'}",
            f"Cost   {cost} ({', '.join(filter(None, [call['cost_basis'], call['cost_note']]))})",
        ]
        click.echo("\n".join([*map(output.printable, lines), ""]))
        shown = reports.only(reports.columns[2:-1])
        reports = shown._replace(columns=[name.removesuffix("_tokens") for name in shown.columns])
    output.show(reports, output_format)
