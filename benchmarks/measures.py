"""The measures that the product has targets for. Each yields its rows of the table."""

import bisect
import functools
import itertools
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks import loads, mlflow_server, processes, sending
from benchmarks.rig import ROUNDS, Rig, Served
from benchmarks.simulated_claude_code import Team
from benchmarks.simulated_spans import Simulation
from tests.support import server

_RATE_TARGET = "100,000; at least 60,000"
_SMALL_AT_ONCE = 128
_STEADY_SPANS_A_SECOND = 100
_EXPORT_SECONDS = 5
_COMMAND_RUNS = 5


class Row(NamedTuple):
    measure: str
    target: str
    result: str
    comparison: str = ""


@dataclass
class Measures:
    """`seconds` is how long the measures that run in real time last."""

    rig: Rig
    seconds: float
    # From `history`, if it ran, for the ratios.
    first_rate: float | None = None
    span_bytes: float | None = None

    @property
    def _round(self) -> int:
        return self.rig.scaled(1_000_000)

    def history(self) -> Iterator[Row]:
        """Fill one warehouse, round by round, and see what its size does to everything else."""
        rounds, peaks = self.rig.shelf.history(ROUNDS + 1, self._round), []
        with self.rig.serving() as served:
            for number, load in enumerate(rounds):
                if number == ROUNDS:
                    yield from self._at_rest(served)
                stored = f"{number * self._round:,} spans" if number else "an empty store"
                with processes.sampling_memory(served.pid) as sizes:
                    rate = load.records / served.deliver(load)[1]
                peaks.append(max(sizes) / 1e9)
                measure = f"Spans a second, 512 a request, to queryable, on {stored}"
                yield Row(measure, _RATE_TARGET, f"{rate:,.0f}", self._beside_first(rate))
                self.first_rate = self.first_rate or rate
            early, late = max(peaks[:3]), max(peaks[-3:])
            memory = "Peak GB of `serve`,"
            yield Row(f"{memory} first three rounds", "under 1.5", f"{early:.2f}")
            growth = f"{late / early:.2f} of the first three"
            yield Row(f"{memory} last three rounds", "not growing", f"{late:.2f}", growth)
            yield Row(f"{memory} any round", "under 1.5", f"{max(peaks):.2f}")
            yield self._steady(served)
            yield self._idle(served)

    def small_requests(self) -> Iterator[Row]:
        make = functools.partial(loads.spans, Simulation(), self._round // 2, 10)
        load = self.rig.shelf.one(f"small-{self._round}", make)
        for transport in ("HTTP", "gRPC"):
            with self.rig.serving() as served:
                http = functools.partial(sending.over_http, served.running.http_url)
                grpc = functools.partial(sending.over_grpc, served.running.grpc_url)
                sender = http if transport == "HTTP" else grpc
                used = time.process_time()
                accepted, queryable = served.deliver(
                    load, functools.partial(sender, at_once=_SMALL_AT_ONCE)
                )
                cost = (time.process_time() - used) / len(load.requests)
            yield Row(
                f"10-span requests accepted a second, {transport}",
                "10,000",
                f"{len(load.requests) / accepted:,.0f}",
                f"{len(load.requests) / queryable:,.0f} to queryable; "
                f"the sender takes {cost * 1e6:.0f} µs each",
            )

    def claude_code(self) -> Iterator[Row]:
        load = self.rig.shelf.team(self._round)
        with self.rig.serving() as served:
            seconds = served.deliver(load)[1]
            self.rig.keep(served.home, f"claude-code-{self._round}")
        yield self._variant("Claude Code's logs, metrics and spans", load.records / seconds)

    def json(self) -> Iterator[Row]:
        load = self.rig.shelf.one(f"json-{self._round}", lambda: loads.as_json(self._first_round()))
        with self.rig.serving() as served:
            url = served.running.http_url
            sender = functools.partial(sending.over_http, url, headers=[sending.JSON])
            yield self._variant("OTLP/JSON", load.records / served.deliver(load, sender)[1])

    def grpc(self) -> Iterator[Row]:
        load = self._first_round()
        with self.rig.serving() as served:
            sender = functools.partial(sending.over_grpc, served.running.grpc_url)
            yield self._variant("gRPC", load.records / served.deliver(load, sender)[1])

    def trickle(self) -> Iterator[Row]:
        """One person with some history, whose session never rests: a turn in every export."""
        person, exports = Team(people=1), max(1, round(4 * self.seconds / _EXPORT_SECONDS))
        with self.rig.serving() as served:
            served.deliver(loads.claude_code(person, self._round // 10))
            time.sleep(_EXPORT_SECONDS)
            before, began = processes.written_bytes(served.pid), time.perf_counter()
            for number in range(1, exports + 1):
                served.send(loads.claude_code(person, 1))
                _sleep_until(began + number * _EXPORT_SECONDS)
            served.settle()
            each = (processes.written_bytes(served.pid) - before) / exports
        if not each:
            raise OSError("no writes were counted: use --keep with a folder on a disk")
        hourly = each * 3600 / _EXPORT_SECONDS / 1e9
        yield Row(
            f"GB written in 24 hours by one session that exports every {_EXPORT_SECONDS} s",
            "under 5",
            f"{24 * hourly:.2f}",
            f"{8 * hourly:.2f} in 8 hours; "
            f"both extrapolated from {exports} exports of {each:,.0f} bytes",
        )

    def mlflow(self) -> Iterator[Row]:
        load = loads.spans(Simulation(), max(2048, self._round // 50))
        (rate, each), name = mlflow_server.store(self.rig, load), mlflow_server.NAME
        ours = f"{each / self.span_bytes:.1f} times ours" if self.span_bytes else ""
        measure = f"{name}: spans a second, to stored, over {load.records:,} spans"
        yield Row(measure, "", f"{rate:,.0f}", self._beside_first(rate))
        yield Row(f"{name}: bytes a span", "", f"{each:,.0f}", ours)

    def _at_rest(self, served: Served) -> Iterator[Row]:
        home, stored = served.home, ROUNDS * self._round
        name = f"spans-{stored}"
        # A backup holds what is in use. The home also keeps replaced files for a while.
        self.rig.keep(home, name)
        published = home.warehouse.stat().st_size
        self.span_bytes, whole = (
            (published + sum(path.stat().st_size for path in each.data.rglob("*"))) / served.records
            for each in (self.rig.kept_home(name), home)
        )
        replaced = f"{whole:.0f} until replaced files are deleted"
        yield Row("Bytes a span on disk", "under 80", f"{self.span_bytes:.1f}", replaced)
        for command, target in (("report", "under 0.5"), ("--help", "under 0.15")):
            runs = [self.rig.run(home, command) for _ in range(_COMMAND_RUNS)]
            yield Row(f"Seconds for `{command}`, on {stored:,} spans", target, *_spread(runs))

    def _steady(self, served: Served) -> Row:
        """Send whole runs on time, and note when each one's tokens can first be queried."""
        simulation, ticks = Simulation(seed=1, after=served.records), []
        while simulation.spans < self.seconds * _STEADY_SPANS_A_SECOND:
            ticks.append((simulation.spans / _STEADY_SPANS_A_SECOND, loads.spans(simulation, 1)))
        totals = itertools.accumulate((load.tokens for _, load in ticks), initial=served.tokens)
        with ThreadPoolExecutor(1) as watcher:
            seen, sent = watcher.submit(_first_seen, served, list(totals)[1:]), []
            began = time.perf_counter()
            for due, load in ticks:
                _sleep_until(began + due)
                sent.append(time.perf_counter())
                served.send(load)
            served.settle()
        waits = [end - start for start, end in zip(sent, seen.result(), strict=True)]
        measure = f"Seconds to queryable at {_STEADY_SPANS_A_SECOND} spans a second, on that store"
        return Row(measure, "under 2", *_spread(waits))

    def _idle(self, served: Served) -> Row:
        time.sleep(2 * self.seconds)  # The loader publishes merged files up to a minute later.
        before = processes.cpu_seconds(served.pid)
        time.sleep(self.seconds)
        share = (processes.cpu_seconds(served.pid) - before) / self.seconds
        return Row("Idle CPU, of one core, on that store", "under 1%", f"{share:.2%}")

    def _first_round(self) -> loads.Load:
        return next(self.rig.shelf.history(1, self._round))

    def _variant(self, name: str, rate: float) -> Row:
        target = "0.33 of the first row"
        return Row(f"Records a second, {name}", target, f"{rate:,.0f}", self._beside_first(rate))

    def _beside_first(self, rate: float) -> str:
        return f"{rate / self.first_rate:#.2g} of the first row" if self.first_rate else ""


def _first_seen(served: Served, totals: list[int]) -> list[float]:
    """When each of the rising `totals` was reached. It queries once for each publication."""
    times, published = [], None

    def is_new() -> bool:
        return served.home.warehouse.stat().st_mtime_ns != published

    while len(times) < len(totals):
        server.wait_for(is_new)
        published = served.home.warehouse.stat().st_mtime_ns
        reached = bisect.bisect_right(totals, served.queryable_tokens())
        times += [time.perf_counter()] * (reached - len(times))
    return times


def _spread(seconds: list[float]) -> tuple[str, str]:
    return (
        f"{statistics.median(seconds):.2f}",
        f"median of {len(seconds)}; worst {max(seconds):.2f}",
    )


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.perf_counter()))
