"""`specmeter hook`. The entry point runs it without click, which is left to give its help."""

import click

from specmeter.instrumentation import hook, posting

endpoint_option = click.option(
    "--endpoint",
    metavar="URL",
    default=posting.DEFAULT_ENDPOINT,
    show_default=True,
    help="The collector's OTLP/HTTP address.",
)
headers_option = click.option(
    "--headers",
    metavar="FILE",
    default="",
    help="A JSON object of HTTP headers, to use instead of $SPECMETER_TOKEN.",
)
home_option = click.option(
    "--home", metavar="FOLDER", default="", help="The home, to use instead of $SPECMETER_HOME."
)


@click.command("hook")
@click.option(
    "--agent",
    type=click.Choice(list(hook.EVENTS)),
    default=hook.DEFAULT_AGENT,
    show_default=True,
    help="Whose event it is.",
)
@endpoint_option
@headers_option
@home_option
def command(**options: str) -> None:
    """Apply budgets and report the branch, on an agent's event.

    `specmeter setup` installs it, and the agent gives it the event on stdin. It sends no prompt or
    command, and its own failure stops nothing.

    \b
    specmeter hook --agent claude-code < event.json
    """
    hook.main([f"--{name}={value}" for name, value in options.items()])
