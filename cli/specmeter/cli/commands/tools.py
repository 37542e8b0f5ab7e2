"""`specmeter tools`."""

from typing import TYPE_CHECKING

import click

from specmeter.cli import output, sections
from specmeter.cli.filters import filter_options

if TYPE_CHECKING:
    from specmeter.warehouse.reports import Filters

_SECTIONS = ("tools", "servers", "savings", "prompts", "loaded", "mcp")


@click.command("tools")
@click.argument("section", type=click.Choice(_SECTIONS, case_sensitive=False), required=False)
@filter_options
@output.format_option
def command(section: str | None, filters: "Filters", output_format: str) -> None:
    """Show what tools, MCP servers and instructions add to the input.

    JSON and CSV hold one section, by default the first.

    \b
    specmeter tools --spec 'SPEC-AUTH-*'
    """
    if sections.show([section] if section else _SECTIONS, filters, output_format):
        click.echo(
            "Tokens other than input_tokens, and their dollars, are estimates at 3.5 characters a "
            "token.\nThey are part of the metered spend, not additional to it."
        )
