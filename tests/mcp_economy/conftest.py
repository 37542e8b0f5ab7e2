import contextlib
import socket
import subprocess
import threading

import pytest
import uvicorn

from tests.support import loopback
from tests.support.server import environment, wait_for
from tests.support.shell import SPECMETER


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["2026-07-28", "2025-11-25"])
def protocol(request):
    return request.param


@pytest.fixture
def mode(protocol):
    return "auto" if protocol == "2026-07-28" else "legacy"


@pytest.fixture
def env(tmp_path):
    """A clean environment whose telemetry goes to a collector of the test's own."""
    with loopback.recording() as collector:
        yield environment(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)


@pytest.fixture
def mcp(tmp_path, env):
    """Run `specmeter mcp ...`."""

    def run(*words, **options):
        command = [SPECMETER, "mcp", *map(str, words)]
        options = {"text": True, "timeout": 60} | options
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, **options)

    return run


@pytest.fixture
def over_http():
    """Serve an MCP server on a free loopback port, and give its URL."""
    with contextlib.ExitStack() as stack:

        def start(server):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            app = server.streamable_http_app()
            web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
            thread = threading.Thread(target=web.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, web, "should_exit", True)
            wait_for(lambda: web.started)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

        yield start
