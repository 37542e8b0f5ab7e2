"""`specmeter setup`."""

import click

from specmeter.cli.output import printable
from specmeter.instrumentation import posting
lazy from specmeter.cli.connect import changes
lazy from specmeter.cli.connect.agents import AGENTS
lazy from specmeter.warehouse.home import Home


@click.command("setup")
@click.argument("name", type=click.Choice(["claude-code", "codex", "gemini"]))
@click.option(
    "--endpoint",
    metavar="URL",
    default=posting.DEFAULT_ENDPOINT,
    show_default=True,
    help="The collector's OTLP/HTTP address. Its token is read from $SPECMETER_TOKEN.",
)
@click.option("--undo", is_flag=True, help="Take back what setup changed, and nothing else.")
@click.option("--dry-run", is_flag=True, help="Show the change without making it.")
def command(name: str, endpoint: str, undo: bool, dry_run: bool) -> None:
    """Connect a coding agent, by editing its settings.

    Your other settings stay, and the old file is kept beside the new one. Run it again if you move
    specmeter or its home: hooks name both by their full paths.

    \b
    specmeter setup claude-code
    specmeter setup claude-code --endpoint https://specmeter.example --dry-run
    """
    agent = AGENTS[name]
    change = changes.undo(agent) if undo else changes.connect(agent, endpoint, Home.default())
    click.echo(f"{agent.settings}:" if change.lines else f"{agent.settings} needs no change.")
    for line in change.lines:
        click.echo(f"  {printable(line)}")
    if dry_run:
        click.echo("This was a dry run: nothing was written.")
    else:
        change.apply()
        if change.lines:
            if changes.backup_of(agent).exists():
                click.echo(f"Backup: {changes.backup_of(agent)}")
            click.echo(f"Done. This applies from {agent.title}'s next start.")
            if not undo:
                click.echo(f"`specmeter setup {name} --undo` takes it back.")
    for note in change.notes:
        click.echo(f"Note: {note}")
    if not (undo or dry_run) and posting.is_loopback(endpoint):
        click.echo("Next: keep `specmeter serve` running. `specmeter import` reads what it missed.")
