"""`specmeter audit`."""

from pathlib import Path

import click

from specmeter.cli import output
lazy from specmeter.cli.state import current_home
lazy from specmeter.warehouse.moai import audit, specs


@click.command("audit")
@click.argument("path", type=click.Path(exists=True, path_type=Path), default=".")
@click.option(
    "--write", is_flag=True, help="Bring each progress.md's §I Token Accounting up to date."
)
@output.format_option
def command(path: Path, write: bool, output_format: str) -> None:
    """List a MoAI-ADK repository's SPECs with what each cost.

    Usage is matched by the SPEC's id, whichever repository it came from. --write changes only its
    own section of a progress.md; a file that it has to skip makes the exit status 1.

    \b
    specmeter audit ~/shop --write
    """
    found = specs.find(path)
    home = current_home()
    output.show(audit.table(home, found), output_format)
    if write:
        changed, problems = audit.write(home, found)
        click.echo(f"Updated {len(changed)} of {len(found)} SPECs' progress.md.", err=True)
        if problems:
            raise click.ClickException("\n".join(map(output.printable, problems)))
