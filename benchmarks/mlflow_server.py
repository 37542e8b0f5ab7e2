"""MLflow's tracking server on SQLite, given the same requests, for comparison."""

import contextlib
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import sending
from benchmarks.loads import Load
from benchmarks.rig import Rig
from tests.support import server

_VERSION = "3.19.0"
NAME = f"MLflow {_VERSION}"

# It would otherwise report its use, and download prices.
_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
# Its jobs would only compete with loading for the cores.
_NO_JOBS = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
_WORKERS = 2
_HEADERS = [sending.PROTOBUF, "x-mlflow-experiment-id: 0"]


def store(rig: Rig, load: Load) -> tuple[float, float]:
    """The spans stored a second, and the bytes by which each makes the database grow."""
    database = rig.new_folder() / "mlflow.db"
    with _serving(_installed(rig.folder / f"mlflow-{_VERSION}"), database) as url:
        # The first requests import code, which is no part of the rate.
        sending.over_http(url, load.requests[:_WORKERS], _WORKERS, _HEADERS)
        untimed, before = _holdings(database)
        began = time.perf_counter()
        # It answers once it has committed.
        sending.over_http(url, load.requests[_WORKERS:], _WORKERS, _HEADERS)
        seconds = time.perf_counter() - began
        spans, after = _holdings(database)
    if spans != load.records:
        raise ValueError(f"{load.records:,} spans were sent, but MLflow holds {spans:,}")
    return (spans - untimed) / seconds, (after - before) / (spans - untimed)


def _installed(folder: Path) -> Path:
    done = folder / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [folder / "bin" / "pip", "install", "--quiet", f"mlflow=={_VERSION}"]
        subprocess.run(install, check=True, stdout=sys.stderr)
        done.touch()
    return folder / "bin" / "mlflow"


@contextlib.contextmanager
def _serving(program: Path, database: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", database.with_name("mlflow.log")
    options = [f"--backend-store-uri=sqlite:///{database}", "--host=127.0.0.1", f"--port={port}"]
    with log.open("w") as output:
        process = subprocess.Popen(
            [program, "server", *options, f"--workers={_WORKERS}"],
            env=server.environment(database.parent, **_OFFLINE, **_NO_JOBS),
            cwd=database.parent,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def is_up() -> bool:
        if process.poll() is not None:
            raise ChildProcessError(f"MLflow ended:\n{log.read_text()}")
        return log.read_text().count("Application startup complete") == _WORKERS

    try:
        server.wait_for(is_up, timeout=300)
        yield url
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _holdings(database: Path) -> tuple[int, int]:
    """Its spans, and its bytes without the write-ahead log."""
    query = """
        select (select count(*) from spans), (page_count - freelist_count) * page_size
        from pragma_page_count, pragma_freelist_count, pragma_page_size
    """
    with contextlib.closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchone()
