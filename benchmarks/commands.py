"""How long the reading commands take on a large warehouse: `python -m benchmarks.commands`.

Each is a new process, timed from start to exit, and set against `report` in the same run.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.simulated_spans import Simulation
from specmeter.collector import loader
from specmeter.warehouse import inbox, reader
from specmeter.warehouse.home import Home

_COMMANDS = (
    "report --by agent",
    "cache",
    "cache --by spec",
    "cache --misses 20",
    "tools",
    "advise",
    "advise --spec SPEC-S0-01*",
    "advise --what-if cache",
    "advise --what-if batch",
    "advise --what-if model=haiku",
)
_SPANS_AT_ONCE = 4096


@click.command()
@click.option("--spans", default=10_000_000, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Fill this home once, and keep it.")
@click.option("--runs", default=3, show_default=True, help="Of each command; the best counts.")
def main(spans: int, keep: Path | None, runs: int) -> None:
    """Load simulated spans, then time each command."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Home((keep or Path(scratch, "home")).resolve())
        if not home.warehouse.exists():
            home.create()
            for body in Simulation().requests(spans, _SPANS_AT_ONCE):
                inbox.post(home, [inbox.Request("traces", body)])
        loader.drain(home)
        counts = "select (select count(*) from calls), count(*) from cache_misses"
        click.echo("{:,} calls, {:,} cache misses".format(*reader.query(home, counts).rows[0]))
        best = [min(_seconds(home, line, scratch) for _ in range(runs)) for line in _COMMANDS]
    rows = [[line, *each, each[0] / best[0][0]] for line, each in zip(_COMMANDS, best, strict=True)]
    click.echo(tabulate(rows, ["command", "seconds", "CPU seconds", "x report"], floatfmt=".2f"))


def _seconds(home: Home, line: str, scratch: str) -> tuple[float, float]:
    environment = {"PATH": os.defpath, "HOME": scratch, "SPECMETER_HOME": str(home.path)}
    began, used = time.perf_counter(), _children_cpu()
    command = [sys.executable, "-m", "specmeter.cli", *line.split()]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, _children_cpu() - used


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
