"""Writes the schema and command references: `make docs`. A test fails when they are stale."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from specmeter.cli.group import specmeter
from specmeter.collector import loader
from specmeter.warehouse import reader, schema
from specmeter.warehouse.home import Home

_GENERATED = "<!-- Written by `make docs`. -->"
_COLUMNS = """
    select column_name, data_type, comment from duckdb_columns()
    where database_name = 'warehouse' and table_name = ? order by column_index
"""


def main(folder: Path) -> None:
    (folder / "schema.md").write_text("\n".join(_schema()))
    (folder / "cli.md").write_text("\n".join([_GENERATED, "# Commands\n", *_help(specmeter, None)]))


def _schema() -> Iterator[str]:
    yield f"{_GENERATED}\n# Schema\n"
    yield "The same descriptions are in the database, as comments. Times are UTC.\n"
    yield ", ".join(f"[{r.name}](#{r.name})" for r in schema.relations()) + "\n"
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch))
        loader.drain(home)
        for relation in schema.relations():
            yield f"## {relation.name}\n\n{relation.comment}\n"
            yield "| Column | Type | Meaning |\n|---|---|---|"
            for name, kind, comment in reader.query(home, _COLUMNS, [relation.name]).rows:
                yield f"| `{name}` | {kind} | {comment} |"
            yield ""


def _help(
    command: click.Command, parent: click.Context | None, name: str = "specmeter"
) -> Iterator[str]:
    settings = {**command.context_settings, "terminal_width": 100, "max_content_width": 100}
    context = click.Context(command, parent, info_name=name, **settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            yield from _help(command.get_command(context, each), context, each)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
