"""Spans a second, from socket to priced and queryable: `python -m benchmarks.throughput`.

A real `specmeter serve` gets simulated traces over OTLP/HTTP. The clock runs from the first
byte sent until a fresh DuckDB client finds every token. Sender and server share the machine.
"""

import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.simulated_spans import Simulation
from specmeter.warehouse import inbox, reader
from specmeter.warehouse.store import manifest
from tests.support import server

_SENDERS = 4
_TOKENS = """
    select sum(uncached_input_tokens + cache_read_tokens + cache_write_tokens + output_tokens)
    from spec_usage
    where spec_id is not null and cost_usd is not null
"""


@click.command()
@click.option("--spans", default=1_000_000, show_default=True, help="In each round.")
@click.option("--rounds", default=3, show_default=True, help="Each adds to the same warehouse.")
@click.option("--keep", type=click.Path(path_type=Path), help="Work in this folder, and keep it.")
def main(spans: int, rounds: int, keep: Path | None) -> None:
    """Time rounds of 512-span requests, and then single small requests."""
    simulation, rows = Simulation(), []
    with tempfile.TemporaryDirectory() as scratch, server.serve(keep or Path(scratch)) as running:
        for _ in range(rounds):
            before = simulation.spans
            bodies = list(simulation.requests(spans))
            seconds = _seconds_to_queryable(running, bodies, simulation.tokens)
            rows.append([before, round((simulation.spans - before) / seconds)])

        waits = []
        for _ in range(10):
            time.sleep(1)
            bodies = list(simulation.requests(10))
            waits.append(_seconds_to_queryable(running, bodies, simulation.tokens))
        names = manifest.load(running.home).names()
        size = sum((running.home.data / name).stat().st_size for name in names)
        peak = _peak_megabytes(running.process.pid)

    click.echo(tabulate(rows, ["spans already stored", "spans a second"], intfmt=","))
    click.echo(
        f"\nQuiet server, sent to queryable: median {statistics.median(waits):.2f} s, ", nl=False
    )
    click.echo(f"worst {max(waits):.2f} s")
    click.echo(f"Disk: {size / simulation.spans:.0f} bytes a span")
    click.echo(f"Peak memory of serve without the dashboard: {peak:,} MB")


def _seconds_to_queryable(running: server.Running, bodies: Sequence[bytes], tokens: int) -> float:
    def send(body: bytes) -> None:
        headers = {"Content-Type": server.MEDIA_TYPES[".pb"]}
        while (
            status := server.request(f"{running.http_url}/v1/traces", body, headers).status
        ) != 200:
            assert status in (429, 503), status
            time.sleep(0.2)

    began = time.perf_counter()
    with ThreadPoolExecutor(_SENDERS) as senders:
        list(senders.map(send, bodies))
    server.wait_for(lambda: not inbox.waiting(running.home), timeout=600)
    assert reader.query(running.home, _TOKENS).rows == [(tokens,)]
    return time.perf_counter() - began


def _peak_megabytes(pid: int) -> int:
    """The sum of the peaks of a process and its children, on Linux."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    status = Path(f"/proc/{pid}/status").read_text()
    own = int(status.partition("VmHWM:")[2].split()[0]) // 1024
    return own + sum(_peak_megabytes(int(child)) for child in children)


if __name__ == "__main__":
    main()
