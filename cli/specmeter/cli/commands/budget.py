"""`specmeter budget`."""

from pathlib import Path

import click

from specmeter.cli import output
from specmeter.cli.filters import spec_option
lazy from specmeter.cli.state import current_home
lazy from specmeter.instrumentation.budgets import webhook
lazy from specmeter.warehouse.budgets import outlook

_REACHED, _UNPRICED = 3, 4
_NONE_YET = """\
No budget applies. To give each SPEC $10, put this in {settings}
or in a specmeter.toml at the top of a repository:

[[budget]]
spec = "*"
usd = 10"""


@click.command("budget")
@spec_option
@click.option(
    "--fail-at",
    type=click.IntRange(min=1),
    metavar="PERCENT",
    default=90,
    show_default=True,
    help="The use at which the exit status is 3.",
)
@output.format_option
def command(spec: tuple[str, ...], fail_at: int, output_format: str) -> None:
    """Show each budget's use, burn rate and forecast.

    Budgets come from specmeter.toml in the home and in this repository. The exit status is 3 if
    one has reached --fail-at, and otherwise 4 if a dollar budget has usage with no price.

    \b
    specmeter budget --spec 'SPEC-PAY-*' --fail-at 100
    """
    home = current_home()
    rows = outlook.table(home, Path.cwd(), specs=spec)
    records = rows.records()
    if records or output_format != "table":
        output.show(outlook.brief(rows) if output_format == "table" else rows, output_format)
    elif spec:
        click.echo("No SPEC with usage and a budget of its own matches --spec.")
    else:
        click.echo(_NONE_YET.format(settings=home.settings))
    for line in outlook.caveats(rows):
        click.echo(output.printable(line), err=True)
    if problem := webhook.failure(home.path):
        click.echo(f"The webhook's last message was not delivered ({problem}).", err=True)
    if any(record["used"] * 100 >= record["limit"] * fail_at for record in records):
        raise SystemExit(_REACHED)
    if any(record["unit"] == "usd" and record["unpriced_tokens"] for record in records):
        raise SystemExit(_UNPRICED)
