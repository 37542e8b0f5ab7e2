"""`specmeter sql`."""

import collections
import sys

import click

from specmeter.cli import output
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows


@click.command()
@click.argument("query", required=False)
@output.format_option
def command(query: str | None, output_format: str) -> None:
    """Run one query, or open a SQL shell.

    Without QUERY it reads standard input. The warehouse is read-only, and the time zone is UTC.

    \b
    specmeter sql "select spec_id, sum(cost_usd) from usage group by all"
    """
    from specmeter.cli.state import current_home
    from specmeter.warehouse import reader

    home = current_home()
    if query is None and sys.stdin.isatty():
        _shell(home, output_format)
    else:
        _show(reader.query(home, sys.stdin.read() if query is None else query), output_format)


def _show(rows: Rows, output_format: str) -> None:
    if output_format == "table" and rows.columns == ["explain_key", "explain_value"]:
        for _, plan in rows.rows:
            click.echo("\n".join(map(output.printable, plan.splitlines())))
        return
    # A join can give two columns one name, and a JSON object would keep only the last.
    seen: collections.Counter[str] = collections.Counter()
    names = []
    for name in rows.columns:
        names.append(f"{name}:{seen[name]}" if seen[name] else name)
        seen[name] += 1
    output.show(Rows(names, rows.rows), output_format)


def _shell(home: Home, output_format: str) -> None:
    import readline  # noqa: F401 (importing it gives `input` editing and history)

    from specmeter.warehouse import reader

    click.echo("End a statement with ; and leave with Ctrl-D. Try: show tables;")
    lines: list[str] = []
    with reader.connect(home) as connection:
        while True:
            try:
                lines.append(input("       ...> " if lines else "specmeter> "))
                if lines[-1].rstrip().endswith(";"):
                    statement, lines = "\n".join(lines), []
                    reader.refresh(connection, home)
                    _show(reader.fetch(connection, statement), output_format)
            except SpecmeterError as error:
                click.echo(error, err=True)
            except KeyboardInterrupt:
                lines = []
                click.echo()
            except EOFError:
                click.echo()
                return
