"""What runs in each of the server's child processes: `python -m specmeter.cli.children NAME ...`.

SIGTERM asks a child to finish its work and end. It ends at once when its standard input closes,
which means that the supervisor was killed; nothing is lost by that.
"""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
lazy from specmeter.collector import loader, transcripts
lazy from specmeter.collector.receiver import process, tls
lazy from specmeter.dashboard import launch


def _receiver(
    home: Home, stop: threading.Event, host: str, http_port: str, grpc_port: str, *pem: str
) -> None:
    identity = tls.Identity(*map(Path, pem)) if pem else None
    process.run(home, stop, host, int(http_port), int(grpc_port), identity)


def _loader(home: Home, stop: threading.Event) -> None:
    # With one arena, DuckDB's allocator holds less.
    os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "narenas:1")
    os.nice(5)  # Senders and readers go first: its many threads would crowd out their one.
    loader.run(home, stop)


def _watcher(home: Home, stop: threading.Event) -> None:
    transcripts.watch(home, stop)


def _dashboard(_home: Home, stop: threading.Event, port: str) -> None:
    _exit_after(stop.wait)
    launch.run(int(port))


_CHILDREN: dict[str, Callable[..., None]] = {
    "receiver": _receiver,
    "loader": _loader,
    "watcher": _watcher,
    "dashboard": _dashboard,
}


def log_as(name: str) -> None:
    """Send this process's log to standard error, each line marked with the time and `name`."""
    logging.basicConfig(format=f"%(asctime)s {name}: %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("specmeter").setLevel(logging.INFO)


def _after(wait: Callable[[], object], act: Callable[[], object]) -> None:
    def both() -> None:
        wait()
        act()

    threading.Thread(target=both, daemon=True).start()


def _exit_after(wait: Callable[[], object]) -> None:
    _after(wait, lambda: os._exit(0))


def main(name: str, *arguments: str) -> None:
    """Run the child called `name` on `$SPECMETER_HOME`."""
    stop = threading.Event()
    # Not a handler: one that set the event while this thread waited on it could deadlock.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    _after(lambda: signal.sigwait({signal.SIGTERM}), stop.set)
    _exit_after(lambda: os.read(sys.stdin.fileno(), 1))
    log_as(name)
    try:
        _CHILDREN[name](Home.default(), stop, *arguments)
    except (SpecmeterError, OSError) as error:
        logging.error("%s", error)
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
