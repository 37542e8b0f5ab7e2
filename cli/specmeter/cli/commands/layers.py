"""`specmeter layers`."""

import click

from specmeter.cli import sections
lazy from specmeter.warehouse.reports import Filters

_SECTIONS = (
    *("providers", "delegation", "loops", "evaluations"),
    *("guardrails", "unapproved", "rollouts", "spikes"),
)


@click.command("layers")
@sections.options(_SECTIONS)
def command(section: str | None, filters: Filters, output_format: str) -> None:
    """Show providers, delegation, loops, guardrails and rollouts.

    SECTION is providers, delegation, loops, evaluations, guardrails, unapproved, rollouts or
    spikes. Without one, a table shows the top of each, and JSON and CSV hold the first.

    \b
    specmeter layers loops --agent implementer
    """
    sections.show([section] if section else _SECTIONS, filters, output_format)
