"""`specmeter demo`."""

import contextlib
import shlex
import shutil
import sys
from pathlib import Path
lazy import datetime as dt

import click

lazy from specmeter.cli.demo import bill, plan, quality, stage, summary, team


@click.command("demo", context_settings={"show_default": True})
@click.option("--seed", default=1, metavar="N", help="Another seed gives other work.")
@click.option(
    "--home",
    "folder",
    metavar="FOLDER",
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
    """Run the whole product on a simulated team's five weeks.

    It has a home and ports of its own, and needs no key or network.

    \b
    specmeter demo
    """
    click.echo("Starting specmeter in a home of its own...", err=True)
    with (
        stage.new_home(folder) as home,
        stage.serving(home, None if no_dashboard else dashboard_port) as server,
    ):
        now = dt.datetime.now(dt.UTC)
        sessions = plan.sessions(seed, now)
        billed = []
        for done, ledger in enumerate(team.play(sessions, server.http_url, seed), start=1):
            billed += ledger
            step = f"{done} of {len(plan.DEVELOPERS)}"
            click.echo(f"Simulated developer {step}: {len(ledger):,} model calls sent", err=True)
        billed += quality.play(server.http_url, seed, now)
        click.echo("Loading and pricing...", err=True)
        bill.add_to(home, billed)
        stage.wait_until_loaded(home)

        summary.show(home)
        if folder or not no_dashboard:
            program = "specmeter" if shutil.which("specmeter") else sys.argv[0]
            words = [shlex.quote(str(word)) for word in (home.path, program)]
            click.echo(f"Try        SPECMETER_HOME={' '.join(words)} report --by spec,agent")
        if not no_dashboard:
            with contextlib.suppress(KeyboardInterrupt):
                click.echo(f"Dashboard  {server.dashboard_url}\nReady. Ctrl-C stops the demo.")
                server.wait()
