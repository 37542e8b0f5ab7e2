"""`specmeter route`."""

import dataclasses
from pathlib import Path
lazy import difflib

import click

from specmeter.cli import output
from specmeter.cli.filters import filter_options
from specmeter.instrumentation.presence import is_dir, is_file
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.rows import Rows
lazy from specmeter.cli.state import current_home
lazy from specmeter.instrumentation import routing
lazy from specmeter.instrumentation.routing import Routing, agent_files, sources
lazy from specmeter.instrumentation.routing.table import PHASES, TIERS
lazy from specmeter.warehouse import drift, user_files
lazy from specmeter.warehouse.moai import specs as moai_specs
lazy from specmeter.warehouse.reports import Filters

_SHOWN = ("agent", "drift", "declared", "observed", "calls", "cost_usd", "drift_usd")


@click.command("route")
@click.argument("name", metavar="[AGENT]", required=False)
@click.option("--tier", metavar="S|M|L", help="A SPEC's size. Alone, it lists each phase.")
@click.option("--phase", metavar="PHASE", help="plan, run, sync or mx. Alone, it lists each tier.")
@click.option("--profile", metavar="NAME", help="high, medium or low, instead of the declared one.")
@click.option("--preset", metavar="NAME", help="moai, hybrid or none, instead of the declared one.")
@click.option("--apply", is_flag=True, help="Write model and effort into .claude/agents.")
@click.option("--dry-run", is_flag=True, help="With --apply: show the change without making it.")
@click.option("--check", is_flag=True, help="Compare with observed calls. Exits 1 on drift.")
@filter_options
@output.format_option
def command(
    name: str | None,
    tier: str | None,
    phase: str | None,
    profile: str | None,
    preset: str | None,
    apply: bool,
    dry_run: bool,
    check: bool,
    filters: Filters,
    output_format: str,
) -> None:
    """Show, apply or check which model and effort each agent gets.

    --check compares all history with today's routes, so narrow it with --since after a change.

    \b
    specmeter route manager-develop --profile low
    specmeter route --tier M --phase run
    specmeter route --check --since 2026-12-01
    """
    if apply + check + bool(tier or phase) > 1:
        raise click.UsageError("Choose one of --apply, --check and --tier with --phase.")
    if dry_run and not apply:
        raise click.UsageError("--dry-run goes with --apply.")
    if filters.narrows and not check:
        raise click.UsageError("Filters go with --check. Name one agent as in `route AGENT`.")
    try:
        routes = routing.load(preset=preset, profile=profile)
        if apply:
            _apply(routes, name, dry_run)
        elif check:
            _check(routes, name, filters, output_format)
        else:
            output.show(_cells(routes, name, tier, phase), output_format)
    except routing.RoutingError as error:
        raise SpecmeterError(output.printable(str(error))) from error


def _cells(routes: Routing, agent: str | None, tier: str | None, phase: str | None) -> Rows:
    asked: list[dict[str, str]] = [
        {"agent": name} for name in ([agent] if agent else routes.agents)
    ]
    if tier or phase:
        asked = [
            ({"agent": agent} if agent else {}) | {"tier": size.upper(), "phase": step.lower()}
            for size in ([tier] if tier else TIERS)
            for step in ([phase] if phase else PHASES)
        ]
    found = [(keys, routes.resolve(**keys)) for keys in asked]
    return Rows(
        [*(asked[0] if asked else ["agent"]), "profile", "model", "effort", "source"],
        [[*keys.values(), routes.profile, r.model, r.effort, r.source] for keys, r in found],
    )


def _apply(routes: Routing, agent: str | None, dry_run: bool) -> None:
    top = sources.checkouts(Path())[0]
    folder = top / ".claude/agents"
    if not is_dir(folder):
        raise SpecmeterError(f"There is no {folder}, so there are no agent files to route.")
    wanted = {name.lower(): name for name in ([agent] if agent else routes.agents)}
    changes, found = {}, set()
    for path in sorted(filter(is_file, folder.rglob("*.md"))):
        old, shown = user_files.read(path), path.relative_to(top)
        if (name := (agent_files.agent_name(old) or "").lower()) not in wanted:
            continue
        found.add(name)
        if (new := agent_files.routed(old, routes)) == old:
            continue
        if not path.resolve().is_relative_to(top):
            click.echo(output.printable(f"Left alone: {shown} links outside the repository."))
            continue
        user_files.require_writable(path)
        changes[path] = new
        lines = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
        click.echo(output.printable(f"{shown}:"))
        for line in list(lines)[2:]:
            if not line.startswith("@@"):
                click.echo(f"  {line[0]} {output.printable(line[1:])}")

    if dry_run:
        click.echo("This was a dry run: nothing was written.")
    else:
        for path, text in changes.items():
            user_files.write(path, text)
        click.echo(f"Updated {len(changes)} agent file{'s' * (len(changes) != 1)}.")
    # To a repository that has none of the preset's agents, their names mean nothing.
    preset = {key for key in wanted if routes.resolve(key).source.startswith("preset ")}
    unasked = preset if found and found.isdisjoint(preset) else set()
    if missing := [name for key, name in wanted.items() if key not in found | unasked]:
        click.echo(output.printable(f"No agent file for: {', '.join(missing)}."))
    if any("claude" not in (routes.resolve(name).model_id or "claude") for name in found):
        click.echo(
            "Note: Claude Code sends every model to one address. Models other than Claude need "
            "$ANTHROPIC_BASE_URL to name a gateway that serves them."
        )


def _check(routes: Routing, agent: str | None, filters: Filters, output_format: str) -> None:
    top = sources.checkouts(Path())[0]
    known = moai_specs.find(top) if is_dir(top / ".moai/specs") else []
    if agent:
        filters = dataclasses.replace(filters, patterns=[*filters.patterns, ("agent", agent)])
    rows = drift.check(current_home(), routes, filters, {spec.id: spec.tier for spec in known})
    found = rows.records()
    drifting = [row for row in found if row["drift"] in drift.DRIFTING]
    if output_format != "table":
        output.show(rows, output_format)
    elif not found:
        click.echo("There are no calls to compare.")
    else:
        for row in found:
            for name, prefix in (("declared", "declared_"), ("observed", "")):
                parts = (row[f"{prefix}model"], row[f"{prefix}effort"])
                row[name] = " ".join(filter(None, parts)) or None
        output.show(Rows(_SHOWN, [[row[name] for name in _SHOWN] for row in found]), "table")
        click.echo("\n".join(["", *map(output.printable, drift.summary(rows))]))
    if drifting:
        raise SystemExit(1)
