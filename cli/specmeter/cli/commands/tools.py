"""`specmeter tools`."""

import click

from specmeter.cli import sections
lazy from specmeter.warehouse.reports import Filters

_SECTIONS = ("tools", "servers", "savings", "prompts", "loaded", "mcp")


@click.command("tools")
@sections.options(_SECTIONS)
def command(section: str | None, filters: Filters, output_format: str) -> None:
    """Show what tools, MCP servers and instructions add to input.

    SECTION is tools, servers, savings, prompts, loaded or mcp. Without one, a table shows the top
    of each, and JSON and CSV hold the first.

    \b
    specmeter tools --spec 'SPEC-AUTH-*'
    specmeter tools loaded --format csv
    """
    if sections.show([section] if section else _SECTIONS, filters, output_format):
        click.echo(
            "Tokens other than input_tokens, and their dollars, are estimates at 3.5 characters a "
            "token.\nThey are part of the metered spend, not additional to it."
        )
