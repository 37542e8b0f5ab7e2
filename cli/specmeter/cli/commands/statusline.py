"""`specmeter statusline`. The entry point runs it without click, as it does the hook."""

import click

from specmeter.cli.commands.hook import endpoint_option, headers_option, home_option
lazy from specmeter.instrumentation.budgets import statusline


@click.command("statusline")
@endpoint_option
@headers_option
@home_option
def command(**options: str) -> None:
    """Print Claude Code's status line: SPEC, budget and cache.

    `specmeter setup claude-code` installs it unless you have a status line; yours can pipe its
    input to this one.

    \b
    specmeter statusline < status.json
    """
    statusline.main([f"--{name}={value}" for name, value in options.items()])
