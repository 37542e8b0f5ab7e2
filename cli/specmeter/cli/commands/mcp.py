"""`specmeter mcp`."""

import datetime as dt
import json
import logging
import math
import re
import textwrap
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from specmeter.cli.output import format_option, printable, show
from specmeter.instrumentation import estimates, posting
from specmeter.instrumentation.presence import exists
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import Rows
lazy from specmeter.collector.receiver import addresses
lazy from specmeter.instrumentation.mcp_economy import lock, menu, profile, proxy, survey
lazy from specmeter.instrumentation.mcp_economy.upstream import Target
lazy from specmeter.warehouse import durable
lazy from specmeter.warehouse.home import Home
lazy from specmeter.warehouse.prices import views

_HEADER = re.compile(r"([\w-]+):\s*([ -~]*)", re.ASCII)


class _WithoutTraceback(logging.Formatter):
    """The SDK logs one for each stray line that a server prints."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())


@click.group("mcp")
def command() -> None:
    """Profile an MCP server's token cost, gate it in CI, or shrink it.

    \b
    specmeter mcp profile -- python server.py
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutTraceback())
    logging.getLogger("mcp").addHandler(handler)


def _with_server(function: Callable[..., None]) -> Callable[..., None]:
    about = "With a URL: send this header. May be repeated."
    header = click.option("--header", "headers", metavar="'NAME: VALUE'", multiple=True, help=about)
    words = click.argument("words", metavar="(URL | -- CMD...)", nargs=-1, required=True)
    return header(words(function))


def _with_connection(function: Callable[..., None]) -> Callable[..., None]:
    protocol = click.option(
        "--protocol",
        type=click.Choice(["2026-07-28", "2025-11-25"]),
        help="Use only this revision.  [default: each that the server speaks]",
    )
    timeout = click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        default=60,
        show_default=True,
        metavar="SECONDS",
        help="How long one connection may take.",
    )
    return protocol(timeout(_with_server(function)))


def _target(words: tuple[str, ...], headers: tuple[str, ...]) -> Target:
    pairs = [found for header in headers if (found := _HEADER.fullmatch(header.strip()))]
    if len(pairs) != len(headers):
        raise click.BadParameter("write it as 'NAME: VALUE', in ASCII.", param_hint="--header")
    try:
        return Target(words, {pair[1]: pair[2] for pair in pairs})
    except ValueError as error:
        raise click.UsageError(f"Cannot use this server: {error}.") from error


def _call(text: str) -> tuple[str, dict[str, Any]]:
    name, _, given = text.partition("=")
    try:
        arguments = json.loads(given or "{}")
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{name}: not JSON: {error}", param_hint="--call") from error
    if not isinstance(arguments, dict):
        raise click.BadParameter(f"{name}: arguments are a JSON object.", param_hint="--call")
    return name, arguments


def _per_thousand_turns(model: str, provider: str | None) -> Callable[[int], dict[str, Decimal]]:
    today = dt.datetime.now(dt.UTC).date()
    rate = views.of_model(Home.default(), model, provider, today).records()[0]
    plain = rate["input_per_mtok"]
    write, read = (rate[f"cache_{unit}_per_mtok"] for unit in ("write", "read"))
    cached = (plain if write is None else write) + 999 * (plain if read is None else read)
    return lambda tokens: {
        "uncached_usd": tokens * plain * 1000 / 1_000_000,
        "cached_usd": tokens * cached / 1_000_000,
    }


def _ratio(ratio: float, output_format: str) -> float | str:
    """JSON has no infinity, and a table's percentage would read as a share of the whole."""
    return f"{ratio:.2f}" if output_format == "table" or math.isinf(ratio) else ratio


def _rows(records: list[dict[str, Any]]) -> Rows:
    columns = list(dict.fromkeys(key for record in records for key in record))
    return Rows(columns, [[record.get(column) for column in columns] for record in records])


@command.command("profile")
@click.option(
    "--call",
    "calls",
    metavar="TOOL[=JSON]",
    multiple=True,
    help="Call this tool once and profile its response. No other tool is called.",
)
@click.option(
    "--overhead-blocks",
    type=click.IntRange(0),
    default=0,
    metavar="K",
    help="The last K blocks of a response are rules or hints, not data.",
)
@click.option(
    "--risk-ceilings",
    type=(int, int, int),
    default=estimates.RISK_CEILINGS,
    show_default=True,
    metavar="LOW MEDIUM HIGH",
    help="The most tokens in a response of each class.",
)
@click.option(
    "--model",
    metavar="NAME",
    default="claude-sonnet-5",
    show_default=True,
    help="Whose prices to use.",
)
@click.option(
    "--provider", metavar="NAME", help="Who sells the model, where its name does not show it."
)
@format_option
@_with_connection
def profile_command(
    calls: tuple[str, ...],
    overhead_blocks: int,
    risk_ceilings: tuple[int, int, int],
    model: str,
    provider: str | None,
    output_format: str,
    protocol: str | None,
    timeout: float,
    headers: tuple[str, ...],
    words: tuple[str, ...],
) -> None:
    """Estimate what a server's tools and responses cost.

    It connects three times, to see whether the list is stable. The table shows the whole list,
    each definition, each response and advice; JSON and CSV tell these apart by `kind`.

    \b
    specmeter mcp profile -- python server.py
    specmeter mcp profile --call 'list_invoices={"year": 2026}' -- python server.py
    """
    if list(risk_ceilings) != sorted(risk_ceilings):
        raise click.BadParameter("they must rise.", param_hint="--risk-ceilings")
    target, named = _target(words, headers), list(map(_call, calls))
    cost = _per_thousand_turns(model, provider)
    found = survey.take(target, protocol, named, seconds=timeout)
    for name, result in found.results:
        if result.get("isError"):
            said = " ".join(block.get("text", "") for block in result["content"])
            click.echo(printable(f"{name} failed: {textwrap.shorten(said, 300)}"), err=True)
    responses = [profile.response(*each, overhead_blocks, risk_ceilings) for each in found.results]
    vague, total = profile.vagueness(found.tools), menu.tokens(*found.tools)
    whole = {
        "server": found.server,
        "protocols": ", ".join(dict.fromkeys(found.protocols)),
        "tools": len(found.tools),
        "tokens": total,
        **cost(total),
        "is_list_stable": found.is_list_stable,
        "is_order_stable": found.is_order_stable,
    }
    sections = {
        "menu": [whole],
        "definition": [
            each._asdict()
            | {"unbounded": ", ".join(each.unbounded) or None, "is_vague": each.tool in vague}
            for each in sorted(map(profile.definition, found.tools), key=lambda each: -each.tokens)
        ],
        "response": [
            each._asdict() | {"overhead_ratio": _ratio(each.overhead_ratio, output_format)}
            for each in responses
        ],
        "advice": [each._asdict() for each in profile.advice(found, responses)],
    }
    if output_format == "table":
        for records in filter(None, sections.values()):
            show(_rows(records), output_format)
            click.echo()
    else:
        flat = [
            {"kind": kind, "is_estimate": True} | r for kind in sections for r in sections[kind]
        ]
        show(_rows(flat), output_format)
    click.echo(
        f"Tokens are estimates, at {estimates.CHARACTERS_PER_TOKEN} characters each. "
        f"USD is for the tool list over 1,000 turns of {model}.",
        err=output_format != "table",
    )


@command.command("lock")
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the tools became worse.")
@click.option(
    "--file",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="specmeter-mcp.lock",
    show_default=True,
    help="The lockfile.",
)
@click.option(
    "--tolerance",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    metavar="PERCENT",
    help="How much a definition, or all together, may grow.",
)
@_with_connection
def lock_command(
    check: bool,
    path: Path,
    tolerance: int,
    protocol: str | None,
    timeout: float,
    headers: tuple[str, ...],
    words: tuple[str, ...],
) -> None:
    """Write or check a lockfile of a server's tools.

    \b
    specmeter mcp lock -- python server.py
    specmeter mcp lock --check -- python server.py
    """
    target = _target(words, headers)
    if check and not exists(path):
        raise SpecmeterError(f"{path} does not exist. Write it with `specmeter mcp lock`.")
    try:
        # Also before writing: a mistyped --file must not replace something else.
        old = lock.read(path) if exists(path) and (check or path.stat().st_size) else {}
    except ValueError as error:
        raise SpecmeterError(f"{error}. Remove it, then run `specmeter mcp lock`.") from error
    found = survey.take(target, protocol, connections=2, seconds=timeout)
    new = lock.of(found)
    problems = list(lock.regressions(old, new, tolerance)) if check else []
    if not found.is_order_stable:
        problems.append("the order changes between connections; `mcp proxy --sort` fixes it")
    for problem in problems:
        click.echo(printable(problem))
    if problems:
        raise SystemExit(1)
    if not check:
        durable.write(path.resolve(), lock.text(new).encode())
        click.echo(f"Wrote {path}.")
    elif old == new:
        click.echo(f"The tools match {path}.")
    else:
        click.echo("The tools changed, but not for the worse. `specmeter mcp lock` records it.")


@command.command("proxy")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Show N rows of a collection.")
@click.option("--select", is_flag=True, help="Let the model ask for only some fields.")
@click.option("--toon", is_flag=True, help="Write tables as TOON where that is smaller.")
@click.option("--group", is_flag=True, help="Offer tools as the actions of a few.")
@click.option("--sort", is_flag=True, help="List tools by name, as every option above also does.")
@click.option(
    "--endpoint",
    metavar="URL",
    help="The collector's OTLP/HTTP address. Its token is read from $SPECMETER_TOKEN.  "
    f"[default: $OTEL_EXPORTER_OTLP_ENDPOINT, or {posting.DEFAULT_ENDPOINT}]",
)
@_with_server
def proxy_command(
    endpoint: str | None, headers: tuple[str, ...], words: tuple[str, ...], **levers: Any
) -> None:
    """Stand in for a server, measuring and shrinking its calls.

    It is the command to put into a client's settings, and speaks stdio. With none of the first
    five options, it changes nothing.

    \b
    specmeter mcp proxy --limit 50 --toon -- python server.py
    """
    endpoint = endpoint and addresses.base_url(endpoint)
    raise SystemExit(proxy.run(_target(words, headers), menu.Levers(**levers), endpoint))
