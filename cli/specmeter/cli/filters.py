"""The options that narrow a command to some days, SPECs, agents, models or teams."""

import datetime as dt
import functools
from collections.abc import Callable
from typing import Any

import click

_DAY = click.DateTime(["%Y-%m-%d"])
_DIMENSIONS = ("spec", "agent", "model", "team")
_OPTIONS = (
    click.option("--since", type=_DAY, metavar="YYYY-MM-DD", help="The first day."),
    click.option("--until", type=_DAY, metavar="YYYY-MM-DD", help="The last day, included."),
    click.option(
        "--tz", "--timezone", default="UTC", show_default=True, help="Whose days these are."
    ),
    click.option("--spec", multiple=True, help="Only this SPEC. Takes *; may be repeated."),
    click.option("--agent", multiple=True, help="Only this agent, likewise."),
    click.option("--model", multiple=True, help="Only this model, likewise."),
    click.option("--team", multiple=True, help="Only this team, likewise."),
)


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to `command`, which receives them as `filters: reports.Filters`."""

    @functools.wraps(command)
    def filtered(
        since: dt.datetime | None, until: dt.datetime | None, tz: str, **rest: Any
    ) -> None:
        from specmeter.warehouse.reports import Filters

        patterns = [(name, pattern) for name in _DIMENSIONS for pattern in rest.pop(name)]
        command(
            filters=Filters(since and since.date(), until and until.date(), tz, patterns), **rest
        )

    for option in reversed(_OPTIONS):
        filtered = option(filtered)
    return filtered
