"""`specmeter assign`."""

import datetime as dt
import uuid

import click

from specmeter.cli import output
from specmeter.cli.filters import zone_option
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
lazy from specmeter.cli.state import current_home
lazy from specmeter.collector import loader
lazy from specmeter.warehouse import jobs, reader, reports
lazy from specmeter.warehouse.rows import usd
lazy from specmeter.warehouse.store.manifest import Assignment


@click.command()
@click.argument("spec", required=False)
@click.option(
    "--conversation", metavar="ID", help="This conversation; the start of its id will do."
)
@click.option("--branch", metavar="NAME", help="Work on this git branch.")
@click.option("--repository", metavar="NAME", help="Work in this repository.")
@click.option("--user", metavar="NAME", help="This user's work.")
@click.option(
    "--since", metavar="TIME", help="From this day or time: today, 2026-12-01 or 2026-12-01T09:30."
)
@click.option("--until", metavar="TIME", help="Through this day, or up to this time.")
@zone_option
@click.option("--undo", metavar="ID", help="Withdraw an assignment.")
@output.format_option
def command(
    spec: str | None, undo: str | None, tz: str, output_format: str, **covers: str | None
) -> None:
    """Move a conversation, branch or time range to a SPEC.

    An assignment covers the work, past and future, that matches all its options. It beats every
    other source of a SPEC. With no arguments this lists the assignments.

    \b
    specmeter assign SPEC-AUTH-001 --branch fix-login --repository shop
    specmeter assign --undo 3f9a01c2
    """
    spec = spec and spec.strip()
    if undo and (spec or any(covers.values())):
        raise click.UsageError("--undo goes alone.")
    if bool(spec) != any(covers.values()):
        raise click.UsageError(
            "Give a SPEC and what to move: --conversation, --branch, --repository, --user, "
            "--since or --until."
        )
    home = current_home()
    if undo:
        _undo(home, undo)
    elif spec:
        _assign(home, spec, tz, covers)
    else:
        made = reader.query(home, "from assignments order by assigned_at")
        if made.rows or output_format != "table":
            output.show(made, output_format)
        else:
            click.echo("No assignments. `specmeter assign --help` shows how to make one.")


def _assign(home: Home, spec: str, zone: str, covers: dict[str, str | None]) -> None:
    assignment = Assignment(
        assignment_id=uuid.uuid4().hex[:8],
        spec_id=spec,
        conversation_id=covers["conversation"] and _conversation(home, covers["conversation"]),
        branch=covers["branch"],
        repository=covers["repository"],
        user_name=covers["user"],
        since=_moment(covers["since"], zone, dt.timedelta()),
        until=_moment(covers["until"], zone, dt.timedelta(days=1)),
        assigned_at=_now(),
    )
    if assignment.since and assignment.until and assignment.since >= assignment.until:
        raise SpecmeterError("--since is not before --until.")

    held = (
        "select coalesce(sum(calls), 0), coalesce(sum(list_usd), 0) from usage where spec_id = $1"
    )
    ((calls_before, usd_before),) = reader.query(home, held, [spec]).rows
    loader.submit(home, jobs.Assign(assignment))
    ((calls, list_usd),) = reader.query(home, held, [spec]).rows
    click.echo(
        f"Calls moved to {spec}: {calls - calls_before:,} "
        f"(${usd(list_usd - usd_before)} at list price).\n"
        f"To undo: specmeter assign --undo {assignment.assignment_id}"
    )


def _undo(home: Home, assignment_id: str) -> None:
    standing = "from assignments where assignment_id = $1 and undone_at is null"
    if not reader.query(home, standing, [assignment_id]).rows:
        raise SpecmeterError(
            f"No assignment {assignment_id!r} stands; `specmeter assign` lists them."
        )
    loader.submit(home, jobs.Undo(assignment_id, _now()))
    click.echo(f"Assignment {assignment_id} is undone.")


def _conversation(home: Home, start: str) -> str:
    starting = """
        select distinct conversation_id from stored_calls()
        where starts_with(conversation_id, $1) order by length(conversation_id) limit 2
    """
    found: list[str] = [name for (name,) in reader.query(home, starting, [start]).rows]
    if not found:
        raise SpecmeterError(
            f"No conversation begins with {start!r}; `specmeter report --by conversation` has them."
        )
    if len(found) > 1 and found[0] != start:
        raise SpecmeterError(f"Several conversations begin with {start!r}; give more of the id.")
    return found[0]


def _moment(text: str | None, zone: str, past_a_day: dt.timedelta) -> dt.datetime | None:
    if text is None:
        return None
    if len(text) <= len("2026-12-01"):
        midnight = dt.datetime.combine(reports.day(text, zone), dt.time.min)
        return reports.utc(midnight + past_a_day, zone)
    try:
        return reports.utc(dt.datetime.fromisoformat(text), zone)
    except ValueError as error:
        raise SpecmeterError(f"{text!r} is not a time like 2026-12-01T09:30.") from error


def _now() -> dt.datetime:
    return dt.datetime.now(dt.UTC).replace(tzinfo=None)
