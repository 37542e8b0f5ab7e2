"""The demo's own home and server."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from specmeter.cli.supervisor import Server
from specmeter.warehouse import inbox
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home

_PATIENCE_SECONDS = 120


@contextlib.contextmanager
def new_home(folder: Path | None) -> Iterator[Home]:
    """A home in `folder`, which must be empty and is kept; or a temporary one."""
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="specmeter-demo-") as temporary:
            yield _furnished(Home(Path(temporary).resolve()))
        return
    home = Home(folder.expanduser().resolve())
    if home == Home.default():
        raise SpecmeterError(f"{folder} is your real home. Give the demo a folder of its own.")
    if home.path.exists() and any(home.path.iterdir()):
        raise SpecmeterError(f"{folder} is not empty. Give the demo a new or empty folder.")
    yield _furnished(home)


def _furnished(home: Home) -> Home:
    home.create()
    home.settings.write_bytes(Path(__file__).with_name("specmeter.toml").read_bytes())
    return home


@contextlib.contextmanager
def serving(home: Home, dashboard_port: int | None) -> Iterator[Server]:
    """A server on free ports, out of reach of the user's own telemetry settings."""
    theirs = [name for name in os.environ if name.startswith(("OTEL_", "SPECMETER_", "TRACE"))]
    hidden = {name: os.environ.pop(name) for name in theirs}
    try:
        with Server(
            home, host="127.0.0.1", http_port=0, grpc_port=0, dashboard_port=dashboard_port
        ) as server:
            yield server
    finally:
        os.environ.update(hidden)


def wait_until_loaded(home: Home) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while inbox.waiting(home):
        if time.monotonic() > deadline:
            raise SpecmeterError("The loader did not finish the demo's telemetry; see above.")
        time.sleep(0.02)
