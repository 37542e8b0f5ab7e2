"""`specmeter hook`. The entry point runs it without click, which is left to give its help."""

import click

from specmeter.instrumentation import hook


@click.command("hook")
@click.option(
    "--agent", type=click.Choice(list(hook.EVENTS)), default=hook.DEFAULT_AGENT, show_default=True
)
@click.option(
    "--endpoint",
    metavar="URL",
    default=hook.DEFAULT_ENDPOINT,
    show_default=True,
    help="The collector's OTLP/HTTP address.",
)
@click.option(
    "--headers",
    metavar="FILE",
    default="",
    help="A JSON object of HTTP headers, to use instead of $SPECMETER_TOKEN.",
)
def command(agent: str, endpoint: str, headers: str) -> None:
    """Report an agent's branch and subagents, from its event on stdin.

    `specmeter setup` installs it. It sends no prompt or command, and always exits 0.

    \b
    Example:
      specmeter hook --agent claude-code < event.json
    """
    hook.main(["--agent", agent, "--endpoint", endpoint, "--headers", headers])
