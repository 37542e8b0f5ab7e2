"""A real `specmeter serve` on free ports, with a scratch HOME and a clean environment.

with serve(tmp_path) as server:
    server.post_folder(CORPUS / "anthropic-sdk")
    server.wait_until_loaded()
    reader.query(server.home, "select * from calls")
"""

import contextlib
import http.client
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from specmeter.warehouse import inbox
from specmeter.warehouse.home import Home

CORPUS = Path(__file__).parents[1] / "corpus" / "otlp"
SERVE = [sys.executable, "-m", "specmeter.cli", "serve"]
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--dashboard-port=0"]
MEDIA_TYPES = {".pb": "application/x-protobuf", ".json": "application/json"}


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def request(url, body=None, headers=None, method=None, trust=None):
    """One HTTP request, with no proxy, retry or redirect. An iterator as `body` is sent chunked."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(parts.netloc, timeout=30, context=trust)
    with contextlib.closing(connection):
        method = method or ("GET" if body is None else "POST")
        connection.request(method, parts.path, body, headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def wait_for(condition, timeout=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


def about(pid, topic):
    """What the kernel says of a process. Its command line is empty once it has ended."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{topic}").read_text(errors="replace")
    return ""


def environment(folder, home=None, **extra):
    """Variables under which a command sees nothing of the machine's user."""
    (folder / "user").mkdir(parents=True, exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder / "user"),
        "SPECMETER_HOME": str(home.path if home else folder / "home"),
        **extra,
    }


@dataclass
class Running:
    home: Home
    env: dict  # For other commands on the same home.
    process: subprocess.Popen
    log: Path  # Standard output and error together.
    http_url: str
    grpc_url: str
    dashboard_url: str | None

    def post(self, signal, body, media_type=MEDIA_TYPES[".pb"]):
        """Send one OTLP body, which has to be accepted."""
        headers = {"Content-Type": media_type}
        if token := self.env.get("SPECMETER_TOKEN"):
            headers["Authorization"] = f"Bearer {token}"
        reply = request(f"{self.http_url}/v1/{signal}", body, headers)
        assert reply.status == 200, reply

    def post_folder(self, folder):
        """Send a capture's bodies (`001.traces.pb`, `002.logs.json`, ...) in order."""
        paths = sorted(folder.glob("*.*.*"))
        assert paths, f"no OTLP bodies in {folder}"
        for path in paths:
            self.post(path.suffixes[-2][1:], path.read_bytes(), MEDIA_TYPES[path.suffix])

    def children(self):
        """The process ids of the server's live children, by name."""
        if sys.platform != "linux":
            pytest.skip("finds processes in /proc")
        pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
        return {
            name: pid
            for pid in pids
            if f"PPid:\t{self.process.pid}\n" in about(pid, "status")
            for name in re.findall("specmeter.cli.children\0([a-z]+)", about(pid, "cmdline"))
        }

    def wait_until_loaded(self, timeout=60):
        """Return once all that was accepted is queryable."""
        while waiting := inbox.waiting(self.home):
            # Listing a long inbox over and over would take a core from the loader.
            newest = max(waiting)
            wait_for(lambda path=newest: not path.exists(), timeout)


@contextlib.contextmanager
def serve(folder, *options, home=None, dashboard=False, env=None):
    """Run the server with its files in `folder`. `env` adds variables, `options` adds flags."""
    variables = environment(folder, home, **(env or {}))
    command = [*SERVE, *FREE_PORTS, *([] if dashboard else ["--no-dashboard"]), *options]
    log = folder / "serve.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=variables, cwd=folder, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        wait_for(lambda: "Ready." in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        urls = dict(re.findall(r"^(\S+) +(https?://\S+)$", log.read_text(), re.MULTILINE))
        yield Running(
            Home(Path(variables["SPECMETER_HOME"])),
            variables,
            process,
            log,
            urls["OTLP/HTTP"],
            urls["OTLP/gRPC"],
            urls.get("Dashboard"),
        )
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()
            print(log.read_text())  # Pytest shows it when the test fails.
