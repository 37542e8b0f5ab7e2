"""`specmeter diet`."""

import contextlib
import os
from pathlib import Path
lazy from collections import Counter

import click

from specmeter.cli import output
from specmeter.instrumentation import hook, names, posting
from specmeter.instrumentation.diet.limits import DietError, Limits, parse
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows
lazy from specmeter.collector import otlp
lazy from specmeter.collector.receiver import addresses
lazy from specmeter.instrumentation.diet import command as dieted
lazy from specmeter.instrumentation.diet import instructions, saving
lazy from specmeter.warehouse import inbox, settings
lazy from specmeter.warehouse.store import manifest

_SESSIONS = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")
_PATIENCE_SECONDS = 3


@click.command("diet", context_settings={"allow_interspersed_args": False})
@click.option("--spec", metavar="ID", help="The SPEC to record under.  [default: the branch's]")
@click.option(
    "--endpoint",
    metavar="URL",
    help="Record at this collector, not in the local warehouse. Its token is $SPECMETER_TOKEN.",
)
@click.option(
    "--instructions",
    "checks_instructions",
    is_flag=True,
    help="Measure the always-loaded instruction files instead. Exits 1 above the limit.",
)
@click.option(
    "--limit",
    metavar="TOKENS",
    type=click.IntRange(min=1),
    help=f"With --instructions: the limit.  [default: {Limits().max_instruction_tokens}]",
)
@output.format_option
@click.argument("program", metavar="-- CMD...", nargs=-1, type=click.UNPROCESSED)
def command(
    spec: str | None,
    endpoint: str | None,
    checks_instructions: bool,
    limit: int | None,
    output_format: str,
    program: tuple[str, ...],
) -> None:
    """Run a command with its output in a file, and print only the tail.

    It exits as the command did, and records the tokens that it kept out of the context.

    \b
    specmeter diet -- pytest -v
    specmeter diet --instructions
    """
    if checks_instructions == bool(program):
        raise click.UsageError("Give either a command after --, or --instructions.")
    if program and (limit or output_format != "table"):
        raise click.UsageError("--limit and --format go with --instructions.")
    home = Home.default()
    try:
        limits = parse(settings.load(home).diet)
    except DietError as error:
        raise SpecmeterError(f"{home.settings}: {error}") from error
    if checks_instructions:
        _measure(limit or limits.max_instruction_tokens, output_format)
    else:
        _run(program, limits, home, spec, endpoint)


def _run(
    program: tuple[str, ...], limits: Limits, home: Home, spec: str | None, endpoint: str | None
) -> None:
    endpoint = endpoint and addresses.base_url(endpoint)
    session = next(filter(None, map(os.environ.get, _SESSIONS)), None)
    cwd = str(Path.cwd())
    whose = saving.whose(cwd) | ({names.SPEC_ID: spec} if spec else {})
    try:
        result = dieted.run(program, cwd=cwd, session=session, limits=limits, passes_signals=True)
    except DietError as error:
        raise SpecmeterError(str(error)) from error
    except OSError as error:
        click.echo(f"Error: cannot run {program[0]!r}: {error.strerror}", err=True)
        raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from error

    # From here on, nothing may change the exit status: not a closed pipe, nor a full home.
    with contextlib.suppress(OSError):
        os.write(1, os.fsencode(result.summary))
    size = result.size
    if os.environ.get("CLAUDECODE"):
        size = saving.shown_by_claude_code(size, has_failed=result.status != 0)
    try:
        _record(home, endpoint, session, saving.attributes(result.summary, size) | whose)
    except (OSError, SpecmeterError) as error:
        click.echo(f"specmeter diet: the saving was not recorded: {error}", err=True)
    dieted.exit_as(result.status)


def _record(home: Home, endpoint: str | None, session: str | None, facts: dict[str, str]) -> None:
    body = hook.request_body("diet", session or "", [(names.TOOL_EVENT, facts)])
    if endpoint:
        url, headers = f"{endpoint}/v1/logs", posting.token_header()
        posting.detach(lambda: posting.post(url, body, headers, _PATIENCE_SECONDS))
        return
    manifest.prepare(home)
    inbox.post(home, [otlp.to_request("logs", body, is_json=True)])


def _measure(limit: int, output_format: str) -> None:
    here = Path.cwd()
    totals: Counter[str] = Counter()
    lines = []
    for loaded in instructions.find(here):
        totals[loaded.agent] += loaded.tokens
        path = loaded.path.relative_to(here) if loaded.path.is_relative_to(here) else loaded.path
        lines.append([loaded.agent, str(path), loaded.size, loaded.tokens])
    if lines or output_format != "table":
        output.show(Rows(["agent", "file", "bytes", "tokens"], lines), output_format)
    said = [
        f"{agent}: about {count:,} token{'s' * (count != 1)} in every call, "
        + (f"{count - limit:,} over" if count > limit else "within")
        + f" the limit of {limit:,}."
        for agent, count in totals.items()
    ]
    text = "\n".join(["", *said]) if said else "No instruction file is loaded here."
    click.echo(text, err=output_format != "table")
    if max(totals.values(), default=0) > limit:
        raise SystemExit(1)
