"""`rebuild --from` three collectors, on DuckDB and on Spark: `python -m benchmarks.merging`."""

import random
import shutil
import subprocess
import time
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks import processes, rig
from benchmarks.rig import ROUNDS, SPECMETER, Rig
from specmeter.collector import loader
from specmeter.warehouse import inbox, reader
from specmeter.warehouse.home import Home
from tests.support import server

_DIGEST = """
    select count(*), sum(hash(calls)), (select sum(hash(usage)) from usage), (
        select sum(hash(tool_calls)) from tool_calls
    )
    from calls
"""


@click.command()
@rig.keep_option
@rig.scale_option
@click.option("--spark", "master", default="local-cluster[2,1,2048]", show_default=True)
def main(keep: Path | None, scale: float, master: str) -> None:
    """Split simulated spans at random, request by request, and merge them on each engine."""
    with rig.opened(keep, scale) as bench:
        collectors, spans, tokens = _collectors(bench)
        sources = [word for home in collectors for word in ("--from", str(home.path))]
        rows, digests = [], set()
        for engine, options in {"DuckDB": [], f"Spark {master}": ["--spark", master]}.items():
            home = bench.new_home()
            seconds, cpu, peak = _timed(bench, home, "rebuild", *sources, *options)
            if (found := rig.queryable_tokens(home)) != tokens:
                raise ValueError(f"{engine} found {found:,} tokens of {tokens:,}")
            digests.add(reader.query(home, _DIGEST).rows[0])
            rows.append([engine, seconds, spans / seconds, cpu, peak / 2**20])
            click.echo(f"{engine}: {seconds:.0f} s", err=True)
    if len(digests) > 1:
        raise ValueError("the engines gave different rows")
    headers = [f"{spans:,} spans", "Seconds", "Spans a second", "CPU seconds", "Peak MB"]
    click.echo(tabulate(rows, headers, "github", floatfmt=",.0f"))


def _collectors(bench: Rig) -> tuple[list[Home], int, int]:
    """Three homes, and the spans and tokens that they hold together."""
    each, chance, spans, tokens = bench.scaled(1_000_000), random.Random(0), 0, 0
    names = [f"collector-{number}-of-{ROUNDS * each}" for number in range(3)]
    is_kept = all(bench.kept_home(name).manifest.exists() for name in names)
    homes = [] if is_kept else [bench.new_home() for _ in names]
    for load in bench.shelf.history(ROUNDS, each):
        spans, tokens = spans + load.records, tokens + load.tokens
        owners = chance.choices(range(len(names)), k=len(load.requests))
        for number, home in enumerate(homes):
            pairs = zip(load.requests, owners, strict=True)
            inbox.post(home, [request for request, owner in pairs if owner == number])
            loader.drain(home)
    for home, name in zip(homes, names, strict=False):
        bench.keep(home, name)
        shutil.rmtree(home.path)
    return [bench.kept_home(name) for name in names], spans, tokens


def _timed(bench: Rig, home: Home, *arguments: str) -> tuple[float, float, int]:
    """A command's seconds, and the CPU seconds and peak bytes of all its processes."""
    environment, began, cpu = server.environment(bench.scratch, home), time.perf_counter(), 0.0
    with (
        subprocess.Popen([*SPECMETER, *arguments], env=environment) as command,
        processes.sampling_memory(command.pid, every=0.5) as sizes,
    ):
        while command.poll() is None:
            cpu = max(cpu, processes.cpu_seconds(command.pid))
            time.sleep(0.5)
    if command.returncode:
        raise ChildProcessError(f"exit status {command.returncode}")
    return time.perf_counter() - began, cpu, max(sizes)


if __name__ == "__main__":
    main()
