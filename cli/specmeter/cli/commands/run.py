"""`specmeter run`."""

import os
import signal

import click

from specmeter.instrumentation import names, posting
lazy from specmeter.cli.connect import environment


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--spec", metavar="ID", required=True, help="The SPEC that the usage belongs to.")
@click.option("--agent", metavar="NAME", help="The agent, for calls that name none.")
@click.option("--phase", metavar="PHASE", help="The phase, such as plan, run or sync.")
@click.option(
    "--endpoint",
    metavar="URL",
    help="The collector's OTLP/HTTP address. Its token is read from $SPECMETER_TOKEN.  "
    f"[default: $OTEL_EXPORTER_OTLP_ENDPOINT, or {posting.DEFAULT_ENDPOINT}]",
)
@click.argument("program", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    spec: str, agent: str | None, phase: str | None, endpoint: str | None, program: tuple[str, ...]
) -> None:
    """Run a program so that its usage lands under a SPEC.

    The SPEC beats the branch's, and only live telemetry carries it: a collector has to be running.
    Codex and Gemini CLI need `setup` first.

    \b
    specmeter run --spec SPEC-AUTH-001 -- claude -p "Add the login form"
    """
    if not spec.strip():
        raise click.BadParameter("it is empty.", param_hint="--spec")
    given = {names.SPEC_ID: spec, names.AGENT_NAME: agent, names.SPEC_PHASE: phase}
    attributes = {key: value.strip() for key, value in given.items() if value}
    variables = environment.for_program(attributes, endpoint)
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(program[0], program, variables)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "the name is empty"
        click.echo(f"Error: cannot run {program[0]!r}: {reason}", err=True)
        raise SystemExit(126 if isinstance(error, PermissionError) else 127) from error
