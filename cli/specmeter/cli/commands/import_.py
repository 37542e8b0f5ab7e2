"""`specmeter import`."""

import sys
from pathlib import Path

import click

from specmeter.cli.output import count, printable
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
lazy from specmeter.collector.importing import Import
lazy from specmeter.collector.transcripts import files
lazy from specmeter.collector.transcripts.sweep import Summary

_TITLES = {
    "claude-code": "Claude Code transcript",
    "codex": "Codex transcript",
    "gemini-cli": "Gemini CLI transcript",
    "otlp": "OTLP file",
}
_LISTED = 10


@click.command("import")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(True, path_type=Path))
@click.option(
    "--to",
    "--endpoint",
    metavar="URL",
    help="Send the usage, never content, to this OTLP/HTTP collector, with $SPECMETER_TOKEN.",
)
@click.option("--again", is_flag=True, help="Read from the start. Nothing is counted twice.")
def command(paths: tuple[Path, ...], to: str | None, again: bool) -> None:
    """Read what is new in agents' transcripts and OTLP files.

    With no PATH, it looks in the folders of Claude Code, Codex and Gemini CLI. A file that cannot
    be read makes the exit status 1; the rest still load.

    \b
    specmeter import
    specmeter import --to http://collector.internal:4318
    """
    work = Import(Home.default(), paths, to=to, again=again)
    is_hidden = not (work.size and sys.stderr.isatty())
    with click.progressbar(
        length=work.size, label="Importing", file=sys.stderr, hidden=is_hidden
    ) as progress:
        summary = work.run(progress.update)
    has_found = bool(summary.read.total() or summary.unchanged)
    if has_found:
        _tell(summary, to)
    if summary.failures:
        raise SpecmeterError(_listed(summary.failures))
    if not has_found:
        folders = _listed([f"  {folder}" for folder in files.default_folders()])
        click.echo(f"Found no transcripts in:\n{folders}")
        click.echo("Name a folder with `specmeter import PATH`, or try `specmeter demo`.")
    elif to is None:
        click.echo("See the result with `specmeter report`.")


def _tell(summary: Summary, to: str | None) -> None:
    read = [count(summary.read[kind], noun) for kind, noun in _TITLES.items() if summary.read[kind]]
    if read:
        size = (
            f"{summary.size / 1e6:,.1f} MB" if summary.size > 1e5 else count(summary.size, "byte")
        )
        sent = f" and sent the usage to {printable(to)}" if to else ""
        click.echo(f"Read {', '.join(read)} ({size}){sent}.")
    else:
        click.echo("Nothing is new.")
    skipped = {"unchanged file": summary.unchanged, "other file": summary.unknown}
    if any(skipped.values()):
        click.echo(f"Skipped {' and '.join(count(n, noun) for noun, n in skipped.items() if n)}.")
    if summary.unfinished:
        click.echo(f"Left {count(summary.unfinished, 'half-written line')} for the next import.")
    if summary.damaged_lines:
        lines = count(summary.damaged_lines, "line")
        click.echo(f"Could not read {lines}; the first in each file:", err=True)
        click.echo(_listed([f"  {place}" for place in summary.damage]), err=True)


def _listed(lines: list[str]) -> str:
    more = [f"  and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
    return "\n".join(map(printable, lines[:_LISTED] + more))
