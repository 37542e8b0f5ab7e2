"""`specmeter doctor`."""

import itertools
import re
from typing import Any

import click

from specmeter.cli import output
from specmeter.warehouse.rows import Rows, usd
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse import health, reader

_SHOWN = 10
_NOT_SERVED = "not running, so only imports reach this home. Start it with `specmeter serve`."


@click.command()
@output.format_option
def command(output_format: str) -> None:
    """Show what arrives, what is missing, and the next step.

    \b
    specmeter doctor
    """
    home = current_home()
    with reader.connect(home) as snapshot:
        senders = reader.fetch(snapshot, health.SENDERS)
        problems = health.problems(home, snapshot)

    if output_format != "table":
        arrivals = [
            ("arrives", f"{s['service']} {s['user_name'] or ''}".strip(), _what(s), s["records"])
            for s in senders.records()
        ]
        rows = [*((*arrival, None, None) for arrival in arrivals), *problems.rows]
        output.show(Rows(problems.columns, rows), output_format)
        return

    click.echo(f"Home: {home.path}")
    if (is_served := health.is_served(home)) is not None:
        click.echo(f"Server: {'running' if is_served else _NOT_SERVED}")
    if not senders.rows:
        click.echo("\nNothing has arrived yet.")
        click.echo("  Next: Run `specmeter import` for past work, `specmeter setup` for new work.")
    else:
        _section("arrives", [_sender(sender) for sender in senders.records()])
    for topic, of_topic in itertools.groupby(problems.records(), lambda row: row["topic"]):
        rows_of_topic = list(of_topic)
        _section(topic, [_problem(row) for row in rows_of_topic])
        for step in dict.fromkeys(row["next_step"] for row in rows_of_topic[:_SHOWN]):
            click.echo(f"  Next: {step}")
    if senders.rows and not problems.rows:
        click.echo("\nAll usage is priced exactly and has a SPEC.")


def _section(title: str, lines: list[str]) -> None:
    click.secho(f"\n{title.capitalize()}", bold=True)
    for line in lines[:_SHOWN]:
        click.echo(f"  {output.printable(line)}")
    if len(lines) > _SHOWN:
        click.echo(f"  and {len(lines) - _SHOWN:,} more; `--format csv` lists them all")


def _what(sender: dict[str, Any]) -> str:
    return f"{sender['signals']}; last at {sender['last_at']:%F %T} UTC"


def _sender(sender: dict[str, Any]) -> str:
    # Under an API key, an agent knows its user only by a long hash.
    user = re.sub(r"^([0-9a-f]{8})[0-9a-f]{24,}$", r"anonymous \1", sender["user_name"] or "")
    user = user and f" ({user})"
    name = sender["service"] or "(no service)"
    return f"{name}{user}: {sender['records']:,} records from {_what(sender)}"


def _problem(row: dict[str, Any]) -> str:
    sizes = [
        *([f"count {row['records']:,}"] if row["records"] else []),
        *([f"${usd(row['list_usd'])} at list price"] if row["list_usd"] else []),
    ]
    return f"{row['subject']}: {row['detail']}" + (f" ({', '.join(sizes)})" if sizes else "")
