"""`specmeter layers`."""

from typing import TYPE_CHECKING

import click

from specmeter.cli import output, sections
from specmeter.cli.filters import filter_options

if TYPE_CHECKING:
    from specmeter.warehouse.reports import Filters

_SECTIONS = (
    *("providers", "delegation", "loops", "evaluations"),
    *("guardrails", "unapproved", "rollouts", "spikes"),
)


@click.command("layers")
@click.argument("section", type=click.Choice(_SECTIONS, case_sensitive=False), required=False)
@filter_options
@output.format_option
def command(section: str | None, filters: "Filters", output_format: str) -> None:
    """Show providers, delegation, loops, evaluations, guardrails and rollouts.

    JSON and CSV hold one section, by default the first.

    \b
    specmeter layers loops --agent implementer
    """
    sections.show([section] if section else _SECTIONS, filters, output_format)
