"""`specmeter statusline`. The entry point runs it without click, as it does the hook."""

import click

from specmeter.cli.commands.hook import endpoint_option, headers_option, home_option


@click.command("statusline")
@endpoint_option
@headers_option
@home_option
def command(**options: str) -> None:
    """Print Claude Code's status line: SPEC, budget, context and cache.

    It reads Claude Code's status on stdin. `specmeter setup claude-code` installs it.

    \b
    Example:
      specmeter statusline < status.json
    """
    from specmeter.instrumentation.budgets import statusline

    statusline.main([f"--{name}={value}" for name, value in options.items()])
