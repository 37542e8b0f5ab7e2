"""What the benchmarks send: simulated requests, made beforehand, with the truth about them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa

from benchmarks import simulated_claude_code, simulated_spans, wire
from benchmarks.simulated_claude_code import Team
from benchmarks.simulated_spans import Simulation
from specmeter.warehouse.inbox import Request
from tests.support import telemetry

ROOT = telemetry.span("root", telemetry.agent("leader") | {"spec.id": "SPEC-S0-000"})

_SOURCES = (simulated_claude_code.__file__, simulated_spans.__file__, wire.__file__, __file__)


class Load(NamedTuple):
    """Requests, and what they add to a warehouse."""

    requests: list[Request]
    records: int
    tokens: int


def spans(simulation: Simulation, count: int, size: int = 512) -> Load:
    """The simulation's next `count` spans or a few more, `size` to a request."""
    before, tokens = simulation.spans, simulation.tokens
    requests = [Request("traces", body) for body in simulation.requests(count, size)]
    return Load(requests, simulation.spans - before, simulation.tokens - tokens)


def claude_code(team: Team, count: int) -> Load:
    """The team's next `count` records or a few more."""
    before, tokens = team.records, team.tokens
    requests = list(team.requests(count))
    return Load(requests, team.records - before, team.tokens - tokens)


def as_json(load: Load) -> Load:
    return load._replace(requests=list(map(wire.as_json, load.requests)))


def one_trace(count: int) -> Load:
    """A trace of `count` spans, whose `ROOT` comes last."""
    parent = wire.MESSAGES["traces"].FromString(ROOT.body).resource_spans[0].scope_spans[0].spans[0]
    runs = spans(Simulation(parent=parent), count)
    return Load([*runs.requests, ROOT], runs.records + 1, runs.tokens)


def one_more_span(label: str) -> Load:
    """A call under `ROOT`, which has to give it its SPEC."""
    return Load([telemetry.span(label, telemetry.usage(70, 30, id=label), parent="root")], 1, 100)


class Shelf:
    """Loads on disk, so that they are made once. A change to the simulations makes them anew."""

    def __init__(self, folder: Path) -> None:
        source = b"".join(Path(name).read_bytes() for name in _SOURCES)
        self._folder = folder / hashlib.sha256(source).hexdigest()[:12]
        self._folder.mkdir(parents=True, exist_ok=True)

    def one(self, name: str, make: Callable[[], Load]) -> Load:
        return next(self.series(name, [make]))

    def series(self, name: str, makers: Sequence[Callable[[], Load]]) -> Iterator[Load]:
        """Make all the loads now, in order, and then read each when it is asked for."""
        paths = [self._folder / f"{name}-{number}.zst" for number in range(len(makers))]
        if not all(path.exists() for path in paths):
            for path, make in zip(paths, makers, strict=True):
                with pa.output_stream(partial := self._folder / "partial.zst") as file:
                    file.write(msgspec.msgpack.encode(make()))
                partial.replace(path)
        return map(_read, paths)

    def history(self, rounds: int, each: int) -> Iterator[Load]:
        """One simulation's spans, in `rounds` loads of `each`."""
        simulation = Simulation()
        return self.series(f"spans-{each}", [lambda: spans(simulation, each)] * rounds)

    def team(self, records: int) -> Load:
        return self.one(f"claude-code-{records}", lambda: claude_code(Team(), records))


def _read(path: Path) -> Load:
    with pa.input_stream(path) as file:
        return msgspec.msgpack.decode(file.read_buffer(), type=Load)
