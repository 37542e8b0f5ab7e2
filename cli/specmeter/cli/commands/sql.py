"""`specmeter sql`."""

import collections
import sys
from collections.abc import Callable
lazy from concurrent.futures import ThreadPoolExecutor, wait

import click

from specmeter.cli import output
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse import reader


@click.command()
@click.argument("query", required=False)
@output.format_option
def command(query: str | None, output_format: str) -> None:
    """Run one query, or open a SQL shell.

    Without QUERY it reads standard input. The warehouse is read-only, and the time zone is UTC.

    \b
    specmeter sql "select spec_id, sum(cost_usd) from usage group by all"
    """
    home = current_home()
    # DuckDB does not always look for Ctrl-C, so this thread waits while another queries.
    with reader.connect(home) as connection, ThreadPoolExecutor(1) as beside:

        def run(statement: str) -> None:
            reader.refresh(connection, home)
            answer = beside.submit(reader.fetch, connection, statement)
            try:
                rows = answer.result()
            except KeyboardInterrupt:
                while wait([answer], 0.05).not_done:
                    connection.interrupt()
                raise
            _show(rows, output_format)

        if query is None and sys.stdin.isatty():
            _shell(run)
        else:
            run(sys.stdin.read() if query is None else query)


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


def _shell(run: Callable[[str], None]) -> None:
    import readline  # noqa: F401 (importing it gives `input` editing and history)

    click.echo("End a statement with ; and leave with Ctrl-D. Try: show tables;")
    lines: list[str] = []
    while True:
        try:
            lines.append(input("       ...> " if lines else "specmeter> "))
            if lines[-1].rstrip().endswith(";"):
                statement, lines = "\n".join(lines), []
                run(statement)
        except SpecmeterError as error:
            click.echo(error, err=True)
        except KeyboardInterrupt:
            lines = []
            click.echo()
        except EOFError:
            click.echo()
            return
