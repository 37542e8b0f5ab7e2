"""`specmeter demo`."""

from pathlib import Path

import click

from specmeter.cli import output

_COSTLIEST = """
    select
        {key},
        sum(calls)::bigint as calls,
        sum(cache_read_tokens)
        / sum(uncached_input_tokens + cache_read_tokens + cache_write_tokens) as cache_hit_ratio,
        sum(cost_usd) as cost_usd
    from usage
    group by all
    order by cost_usd desc nulls last
    limit 8
"""
_TOTAL = """
    select
        count(*),
        count(distinct spec_id),
        sum(cost_usd),
        count(*) filter (spec_id is null),
        count(*) filter (cost_usd is null)
    from calls
"""


@click.command("demo", context_settings={"show_default": True})
@click.option("--seed", default=1, help="Another seed gives other work.")
@click.option(
    "--home",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the data in this new folder, instead of a temporary one.",
)
@click.option(
    "--dashboard-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    default=0,
    help="0 picks a free port.",
)
@click.option("--no-dashboard", is_flag=True, help="Print the report and end.")
def command(seed: int, folder: Path | None, dashboard_port: int, no_dashboard: bool) -> None:
    """Run the whole product on five weeks of a simulated team's work.

    It has a home and ports of its own, and needs no key or network.

    \b
    Example:
      specmeter demo
    """
    click.echo("Starting specmeter in a home of its own...", err=True)
    import datetime as dt
    import shlex

    from specmeter.cli.demo import plan, stage, team
    from specmeter.warehouse import reader

    with (
        stage.new_home(folder) as home,
        stage.serving(home, None if no_dashboard else dashboard_port) as server,
    ):
        sessions = plan.sessions(seed, dt.datetime.now(dt.UTC))
        for done, ledger in enumerate(team.play(sessions, server.http_url, seed), start=1):
            step = f"{done} of {len(plan.DEVELOPERS)}"
            click.echo(f"Simulated developer {step}: {len(ledger):,} model calls sent", err=True)
        click.echo("Loading and pricing...", err=True)
        stage.wait_until_loaded(home)

        for key in ("spec_id", "agent", "provider, model"):
            click.echo()
            output.show(reader.query(home, _COSTLIEST.format(key=key)), "table")
        calls, specs, cost, unattributed, unpriced = reader.query(home, _TOTAL).rows[0]
        click.echo(
            f"\nSimulated: {calls:,} calls on {specs} SPECs cost ${cost:,.2f}. "
            f"{unattributed} calls have no SPEC, and {unpriced} have no price.\n"
        )
        if folder or not no_dashboard:
            variable = f"SPECMETER_HOME={shlex.quote(str(home.path))}"
            click.echo(f"Try        {variable} specmeter report --by spec,agent")
        if not no_dashboard:
            click.echo(f"Dashboard  {server.dashboard_url}\nReady. Ctrl-C stops the demo.")
            server.wait()
