"""A work folder, and a real `specmeter serve` in it that is held to the true token total."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import sending
from benchmarks.loads import Load, Shelf
from specmeter.warehouse import reader
from specmeter.warehouse.home import Home
from specmeter.warehouse.inbox import Request
from tests.support import server

SPECMETER = [sys.executable, "-m", "specmeter.cli"]
ROUNDS = 10

_PATIENCE_SECONDS = 900
_TOKENS = """
    select sum(uncached_input_tokens + cache_read_tokens + cache_write_tokens + output_tokens)
    from spec_usage
    where spec_id is not null and cost_usd is not null
"""

keep_option = click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the generated requests, the filled homes and MLflow here, for the next run.",
)
scale_option = click.option(
    "--scale",
    type=click.FloatRange(0.001),
    default=1.0,
    show_default=True,
    help="Multiply every size by this.",
)


def queryable_tokens(home: Home) -> int:
    """Those that are priced and under a SPEC."""
    return int(reader.query(home, _TOKENS).rows[0][0] or 0)


class Served:
    """A running server. `tokens` is what its warehouse must hold once all that was sent is in."""

    def __init__(self, running: server.Running) -> None:
        self.running, self.home, self.pid = running, running.home, running.process.pid
        self.records, self.tokens = 0, self.queryable_tokens()

    def send(self, load: Load, sender: Callable[[Sequence[Request]], None] | None = None) -> None:
        """Return once the load is accepted: as protobuf over HTTP, unless `sender` sends it."""
        self.records += load.records
        self.tokens += load.tokens
        if sender:
            sender(load.requests)
        else:
            sending.over_http(self.running.http_url, load.requests)

    def settle(self) -> None:
        """Return once a fresh client finds every token once, priced and under a SPEC."""
        self.running.wait_until_loaded(_PATIENCE_SECONDS)
        if (found := self.queryable_tokens()) != self.tokens:
            raise ValueError(f"{self.tokens:,} tokens were sent, but {found:,} are queryable")

    def deliver(
        self, load: Load, sender: Callable[[Sequence[Request]], None] | None = None
    ) -> tuple[float, float]:
        """The seconds from the first byte until the load is accepted, and until it is queryable."""
        os.sync()  # What the benchmark wrote itself would hold up the server's writes.
        began = time.perf_counter()
        self.send(load, sender)
        accepted = time.perf_counter() - began
        self.settle()
        return accepted, time.perf_counter() - began

    def queryable_tokens(self) -> int:
        return queryable_tokens(self.home)


@dataclass(frozen=True)
class Rig:
    """What lasts between runs is under `folder`, and what does not under `scratch`."""

    folder: Path
    scratch: Path
    scale: float

    @property
    def shelf(self) -> Shelf:
        return Shelf(self.folder / "requests")

    def scaled(self, count: int) -> int:
        return round(count * self.scale)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def new_home(self, folder: Path | None = None) -> Home:
        home = Home((folder or self.new_folder()) / "home")
        home.create()
        shutil.copy(Path(__file__).with_name("specmeter.toml"), home.settings)
        return home

    def kept_home(self, name: str) -> Home:
        return Home(self.folder / "homes" / name)

    def copy(self, home: Home) -> Home:
        """A copy of a home, served or not, in the scratch folder."""
        copy = Home(self.new_folder() / "home")
        self.run(home, "backup", str(copy.path))
        return copy

    def keep(self, home: Home, name: str) -> None:
        """Copy a home to where the next run finds it."""
        copy, kept = self.copy(home).path, self.kept_home(name).path
        shutil.rmtree(kept, ignore_errors=True)
        kept.parent.mkdir(exist_ok=True)
        copy.rename(kept)

    def run(self, home: Home, *arguments: str, stdin: str = "", finding: int = 0) -> float:
        """The seconds from a command's start to its exit, with status 0 or `finding`."""
        environment = server.environment(self.scratch, home)
        began = time.perf_counter()
        ended = subprocess.run(
            [*SPECMETER, *arguments],
            env=environment,
            cwd=self.scratch,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            timeout=_PATIENCE_SECONDS,
            input=stdin,
        )
        if ended.returncode not in (0, finding) or "Traceback" in ended.stderr:
            raise ChildProcessError(f"exit status {ended.returncode}: {ended.stderr.strip()}")
        return time.perf_counter() - began

    @contextlib.contextmanager
    def serving(self, home: Home | None = None) -> Iterator[Served]:
        """`serve` as it is by default, with its dashboard, on `home` or on an empty one."""
        folder = self.new_folder()
        if home is None:
            home = self.new_home(folder)
        else:
            self.run(home, "sql", "select 1")  # A home that an older version filled is rebuilt.
        # The server's log is printed when it stops, and matters only after a failure.
        log = io.StringIO()
        try:
            with (
                contextlib.redirect_stdout(log),
                server.serve(folder, home=home, dashboard=True) as running,
            ):
                yield Served(running)
        except Exception as error:
            error.add_note(log.getvalue())
            raise
        finally:
            shutil.rmtree(folder)


@contextlib.contextmanager
def opened(keep: Path | None, scale: float) -> Iterator[Rig]:
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=keep) as name:
        scratch = Path(name).resolve()
        yield Rig((keep or scratch).resolve(), scratch, scale)
