"""Seconds for every command and page, a column for each warehouse: `python -m benchmarks.sizes`."""

import functools
import shutil
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import click
from tabulate import tabulate

from benchmarks import loads, pages, rig
from benchmarks.commands import Commands, Timer
from benchmarks.loads import Load
from benchmarks.rig import ROUNDS, Rig, Served

_WAREHOUSES = ("small", "medium", "large", "one-trace", "claude-code")
_PARTS = ("commands", "pages", "upkeep")
_FAILED = "failed"


class _Warehouse(NamedTuple):
    name: str
    heading: str
    loads: Callable[[], Iterable[Load]]


@click.command()
@rig.keep_option
@rig.scale_option
@click.option(
    "--runs", default=3, show_default=True, help="Of a reading command; gives the median."
)
@click.option("--on", type=click.Choice(_WAREHOUSES), multiple=True, help="Only these columns.")
@click.option("--only", type=click.Choice(_PARTS), multiple=True, help="Only these rows.")
def main(
    keep: Path | None, scale: float, runs: int, on: tuple[str, ...], only: tuple[str, ...]
) -> None:
    """Time each command as a new process, and each page, on a served copy of a simulated home.

    Homes that an earlier run or `python -m benchmarks` left under --keep are used again.
    """
    table: dict[str, dict[str, str]] = {}
    with rig.opened(keep, scale) as bench:
        chosen = [each for key, each in _warehouses(bench).items() if key in on or not on]
        for warehouse in chosen:
            click.echo(f"{warehouse.heading}...", err=True)
            for label, cell in _cells(_timers(bench, warehouse, only or _PARTS, runs)):
                table.setdefault(label, {})[warehouse.heading] = cell
                click.echo(f"  {label}: {cell}", err=True)
    headings = [warehouse.heading for warehouse in chosen]
    rows = [[label, *map(cells.get, headings)] for label, cells in table.items()]
    click.echo(tabulate(rows, ["Seconds", *headings], "github", disable_numparse=True))
    sys.exit(any(_FAILED in row for row in rows))


def _cells(timers: Iterator[Timer]) -> Iterator[tuple[str, str]]:
    """A failure is shown in the table, since the rest of it took minutes and still stands."""
    try:
        for label, timer in timers:
            try:
                yield label, f"{timer():.2f}"
            except Exception as error:
                click.echo(error, err=True)
                yield label, _FAILED
    except Exception as error:
        traceback.print_exception(error)
        yield "The rest", _FAILED


def _warehouses(bench: Rig) -> dict[str, _Warehouse]:
    def history(rounds: int, each: int) -> _Warehouse:
        make = functools.partial(bench.shelf.history, rounds, each)
        return _Warehouse(f"spans-{rounds * each}", f"{rounds * each:,} spans", make)

    million, trace = bench.scaled(1_000_000), bench.scaled(100_000)
    found = (
        history(1, bench.scaled(10_000)),
        history(1, million),
        history(ROUNDS, million),
        _Warehouse(f"trace-{trace}", f"One trace of {trace:,}", lambda: [loads.one_trace(trace)]),
        _Warehouse(
            f"claude-code-{million}",
            f"{million:,} records of Claude Code",
            lambda: [bench.shelf.team(million)],
        ),
    )
    return dict(zip(_WAREHOUSES, found, strict=True))


def _timers(bench: Rig, warehouse: _Warehouse, parts: Iterable[str], runs: int) -> Iterator[Timer]:
    """Each has to be run before the next is asked for."""
    if not bench.kept_home(warehouse.name).manifest.exists():
        with bench.serving() as served:
            for load in warehouse.loads():
                served.deliver(load)
            bench.keep(served.home, warehouse.name)
    home = bench.copy(bench.kept_home(warehouse.name))
    with bench.serving(home) as served:
        commands = Commands(bench, home, served.running.http_url, home.path.parent)
        yield "One more span, to queryable", functools.partial(_one_more_span, served, runs)
        yield from commands.billing()
        if "commands" in parts:
            for label, timer in commands.reading():
                yield label, lambda timer=timer: statistics.median(timer() for _ in range(runs))
        if "pages" in parts:
            yield from pages.timers(home, served.running.dashboard_url)
        if "upkeep" in parts:
            yield from commands.long()
        served.settle()  # None of this may change the total.
    shutil.rmtree(home.path.parent)


def _one_more_span(served: Served, runs: int) -> float:
    """On the long trace if there is one, and otherwise on a short one."""
    served.deliver(loads.Load([loads.ROOT], 1, 0))
    waits = []
    for number in range(runs):
        time.sleep(1)  # Batches start some time apart, which a quiet server does not wait for.
        waits.append(served.deliver(loads.one_more_span(f"call-{number}"))[1])
    return statistics.median(waits)


if __name__ == "__main__":
    main()
