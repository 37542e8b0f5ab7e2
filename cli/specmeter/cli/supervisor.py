"""Runs the receiver, the loader and the dashboard as child processes, and keeps them running."""

import contextlib
import itertools
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Self

import filelock

from specmeter import dashboard
from specmeter.cli import children
from specmeter.collector.receiver import addresses
from specmeter.collector.receiver.tls import Identity
from specmeter.warehouse import inbox, settings
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
lazy from specmeter.collector import loader

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10
# A child that lives this long is not failing to start.
_STEADY_SECONDS = 10
_GRACE_SECONDS = 15
# The loader may be repricing a long history; the receiver works meanwhile.
_PATIENCE_SECONDS = 30
_TICK_SECONDS = 0.2
_TICKS_A_ROUND = 600
_LATE_SECONDS = 60

_log = logging.getLogger(__name__)


class _Child:
    """One child process, started again whenever it ends."""

    def __init__(self, home: Home, name: str, *arguments: object) -> None:
        self.name = name
        # -P: a file in the working directory must not stand in for a module.
        self._command = [sys.executable, "-P", "-m", children.__name__, name, *map(str, arguments)]
        self._environment = {**os.environ, "SPECMETER_HOME": str(home.path)}
        self._pause = 0.0
        self._start()

    def _start(self) -> None:
        # Its own process group keeps Ctrl-C from it, so that the children end in order.
        self.process = subprocess.Popen(
            self._command, env=self._environment, stdin=subprocess.PIPE, process_group=0
        )
        self._started = time.monotonic()
        self._restart_at: float | None = None

    def ending(self) -> str | None:
        """How the process ended, or None while it runs."""
        code = self.process.poll()
        if code is None:
            return None
        return f"killed by signal {-code}" if code < 0 else f"exit status {code}"

    def revive(self) -> None:
        """Restart the process if it has ended, after a pause that grows while it keeps failing."""
        now = time.monotonic()
        if self._restart_at is None and (ending := self.ending()):
            self.kill()
            last = 0 if now - self._started > _STEADY_SECONDS else self._pause
            self._pause = min(2 * last or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            self._restart_at = now + self._pause
            _log.error("the %s ended (%s); restarting in %g s", self.name, ending, self._pause)
        if self._restart_at is not None and now >= self._restart_at:
            self._start()

    def finish(self, timeout: float | None) -> None:
        """Ask the process to end, and wait for it."""
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        self.kill()

    def kill(self) -> None:
        with self.process:
            self.process.kill()


class Server:
    """Everything is up inside the `with` block. Leaving it loads what was received, then stops.

    Port 0 picks a free port, and a `dashboard_port` of None runs no dashboard.
    """

    http_url: str
    grpc_url: str
    dashboard_url: str | None = None

    def __init__(
        self,
        home: Home,
        *,
        host: str = "localhost",
        http_port: int = 4318,
        grpc_port: int = 4317,
        dashboard_port: int | None = 8501,
        watch: bool = False,
        tls: Identity | None = None,
    ) -> None:
        self._home = home
        self._host = host.strip("[]")
        self._ports = {"http": http_port, "grpc": grpc_port}
        if dashboard_port is not None:
            self._ports["dashboard"] = dashboard_port
        self._watch = watch
        self._tls = tls
        self._children: dict[str, _Child] = {}

    def __enter__(self) -> Self:
        self._tokens = addresses.tokens_for(self._host)
        if self._tls:
            self._tls.check()
        settings.load(self._home)
        manifest.prepare(self._home)
        self._hide_settings()
        children.log_as("serve")
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._lock())
            self._choose_ports()
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, _interrupt))
            stack.callback(self._kill)
            self._start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            # Whatever fills the inbox ends first, so that the loader leaves it empty.
            for child in self._children.values():
                if child.name != "loader":
                    child.finish(_GRACE_SECONDS)
            self._children["loader"].finish(None)
            # The loader was down, or a service manager signalled every process at once.
            if inbox.waiting(self._home):
                loader.drain(self._home)

    def wait(self) -> None:
        """Restart children that end, until Ctrl-C or SIGTERM."""
        with contextlib.suppress(KeyboardInterrupt):
            for tick in itertools.count(1):
                time.sleep(_TICK_SECONDS)
                for child in self._children.values():
                    child.revive()
                if tick % _TICKS_A_ROUND == 0:
                    self._hide_settings()
                    self._report_lag()

    def summary(self) -> str:
        """Where to send telemetry and where to look."""
        send, read = self._tokens
        lines = {
            "OTLP/HTTP": self.http_url,
            "OTLP/gRPC": self.grpc_url,
            "Token": send and f"required: Authorization: Bearer ${addresses.TOKEN_VARIABLE}",
            "Metrics": f"{self.http_url}/metrics"
            + (f" (needs ${addresses.READ_TOKEN_VARIABLE})" if send or read else ""),
            "Dashboard": self.dashboard_url,
            "Warehouse": self._home.warehouse,
        }
        return "\n".join(f"{label:<11}{value}" for label, value in lines.items() if value)

    def _hide_settings(self) -> None:
        """They may hold a webhook, and a group that may read the warehouse can enter the home."""
        with contextlib.suppress(OSError):  # Absent, or someone else's to manage.
            if self._home.settings.stat().st_mode & 0o077 and not self._home.settings.is_symlink():
                self._home.settings.chmod(0o600)

    def _report_lag(self) -> None:
        with contextlib.suppress(OSError):  # The receiver and the loader report a failing disk.
            waiting = inbox.waiting(self._home)
            lag = time.time() - inbox.arrival(min(waiting)) if waiting else 0
            if lag > _LATE_SECONDS:
                size = sum(waiting.values()) / 1e6
                _log.warning("the loader is %d s behind, with %.1f MB waiting", lag, size)

    def _lock(self) -> contextlib.AbstractContextManager[object]:
        try:
            return filelock.FileLock(self._home.server_lock).acquire(blocking=False)
        except filelock.Timeout:
            raise SpecmeterError(
                f"A server is already running on {self._home.path}. "
                "Stop it, or set SPECMETER_HOME to another folder."
            ) from None

    def _choose_ports(self) -> None:
        """Try every port before anything starts, so that one in use is explained once."""
        given = [port for port in self._ports.values() if port]
        if len(set(given)) < len(given):
            raise SpecmeterError("HTTP, gRPC and the dashboard each need a port of their own.")
        with contextlib.ExitStack() as stack:
            for name, port in self._ports.items():
                host = dashboard.HOST if name == "dashboard" else self._host
                for opened in addresses.listen(host, port, f"--{name}-port"):
                    self._ports[name] = stack.enter_context(opened).getsockname()[1]

    def _start(self) -> None:
        home, ports = self._home, self._ports
        host = "localhost" if self._host in addresses.WILDCARDS else self._host
        published = _published(home)
        self._add("receiver", self._host, ports["http"], ports["grpc"], *self._tls or ())
        self._add("loader")
        if self._watch:
            self._add("watcher")
        scheme = "https" if self._tls else "http"
        self.http_url = f"{scheme}://{addresses.authority(host, ports['http'])}"
        self.grpc_url = f"{scheme}://{addresses.authority(host, ports['grpc'])}"
        if "dashboard" in ports:
            self._add("dashboard", ports["dashboard"])
            self.dashboard_url = f"http://{dashboard.HOST}:{ports['dashboard']}"
            self._await("dashboard", lambda: _listens(dashboard.HOST, ports["dashboard"]))
        self._await("receiver", lambda: _listens(host, ports["http"]))
        self._await("loader", lambda: _published(home) != published)

    def _add(self, name: str, *arguments: object) -> None:
        self._children[name] = _Child(self._home, name, *arguments)

    def _await(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            for child in self._children.values():
                if ending := child.ending():
                    raise SpecmeterError(f"The {child.name} could not start ({ending}); see above.")
            if is_ready():
                return
            if time.monotonic() > deadline:
                _log.warning("the %s is still starting", name)
                return
            time.sleep(0.02)

    def _kill(self) -> None:
        for child in self._children.values():
            child.kill()


def _interrupt(*_: object) -> None:
    """SIGTERM acts as Ctrl-C. Only another Ctrl-C cuts the drain short: wrappers repeat SIGTERM."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _published(home: Home) -> int | None:
    return home.warehouse.stat().st_mtime_ns if home.warehouse.exists() else None


def _listens(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
