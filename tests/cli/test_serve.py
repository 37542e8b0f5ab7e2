import contextlib
import os
import re
import signal
import socket
import subprocess

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from specmeter.warehouse import inbox, reader
from tests.support.server import (
    CORPUS,
    FREE_PORTS,
    SERVE,
    about,
    environment,
    request,
    serve,
    wait_for,
)

CAPTURE = CORPUS / "otel-langchain"
SPANS = sum(
    len(scope.spans)
    for path in CAPTURE.glob("*.traces.pb")
    for resource in TracesData.FromString(path.read_bytes()).resource_spans
    for scope in resource.scope_spans
)


def loaded_spans(server):
    return reader.query(server.home, "select count(*) from spans").rows[0][0]


def refusal(folder, *options, **variables):
    """What a server that must not start says."""
    env = environment(folder, **variables)
    result = subprocess.run(
        [*SERVE, *FREE_PORTS, *options], env=env, capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def test_it_loads_what_it_receives_and_outlives_its_children(tmp_path):
    with serve(tmp_path) as server:
        assert loaded_spans(server) == 0
        before = server.children()
        assert before.keys() == {"receiver", "loader"}
        for pid in before.values():
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: len(set(server.children().values()) - set(before.values())) == 2)

        def is_back():
            with contextlib.suppress(ConnectionError):
                return request(f"{server.http_url}/health").status == 200

        wait_for(is_back)
        server.post_folder(CAPTURE)
        server.wait_until_loaded()
        assert loaded_spans(server) == SPANS
        assert "the receiver ended (killed by signal 9)" in server.log.read_text()
        assert "already running" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("stop", "then"),
    [(signal.SIGINT, signal.SIGCONT), (signal.SIGTERM, signal.SIGKILL)],
    ids=["loader behind", "loader dead"],
)
def test_stopping_loads_all_that_was_acknowledged(tmp_path, stop, then):
    with serve(tmp_path) as server:
        loader = server.children()["loader"]
        os.kill(loader, signal.SIGSTOP)
        server.post_folder(CAPTURE)
        server.process.send_signal(stop)
        wait_for(lambda: "receiver" not in server.children())
        assert inbox.waiting(server.home)
        os.kill(loader, then)
        assert server.process.wait(60) == 0
        assert not inbox.waiting(server.home)
        assert loaded_spans(server) == SPANS
        assert "Traceback" not in server.log.read_text()


def test_a_child_that_keeps_failing_is_retried_ever_more_slowly_and_says_why(tmp_path):
    with serve(tmp_path) as server:
        server.process.send_signal(signal.SIGSTOP)
        os.kill(server.children()["receiver"], signal.SIGKILL)

        def take_port():
            with contextlib.suppress(OSError):
                return socket.create_server(("127.0.0.1", int(server.http_url.split(":")[2])))

        with wait_for(take_port):
            server.process.send_signal(signal.SIGCONT)
            wait_for(lambda: "(exit status 1); restarting in 0.4 s" in server.log.read_text())
        assert "is already in use" in server.log.read_text()


def handshake(url, host, origin):
    """The status with which the dashboard answers a page that asks for its data."""
    headers = {
        "Host": host,
        "Origin": origin,
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "c3BlY21ldGVyIHRlc3RzIQ==",
    }
    return request(f"{url}/_stcore/stream", headers=headers).status


def test_the_dashboard_is_closed_to_other_sites_and_nothing_outlives_a_killed_server(tmp_path):
    # An outside look-up would arrive at this socket, as the proxy.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy_url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = {"http_proxy": proxy_url, "https_proxy": proxy_url}
        env["STREAMLIT_SERVER_ENABLE_CORS"] = "false"
        with serve(tmp_path, "--watch", dashboard=True, env=env) as server:
            url = server.dashboard_url
            assert request(f"{url}/").status == 200
            assert handshake(url, url.removeprefix("http://"), url) == 101
            assert handshake(url, url.removeprefix("http://"), "http://site.example") == 403
            assert handshake(url, url.removeprefix("http://"), "http://localhost:3000") == 403
            assert handshake(url, "site.example", "http://site.example") == 403
            proxy.setblocking(False)
            with pytest.raises(BlockingIOError):
                proxy.accept()

            running = server.children()
            assert running.keys() == {"receiver", "loader", "watcher", "dashboard"}
            server.process.kill()
            wait_for(lambda: not any(about(pid, "cmdline") for pid in running.values()))


@pytest.mark.parametrize("option", ["--http-port", "--grpc-port", "--dashboard-port"])
def test_a_port_in_use_is_explained(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        said = refusal(tmp_path, f"{option}={port}")
    assert re.fullmatch(f"Error: Port {port} is already in use .* with {option}.\n", said)


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_it_never_listens_beyond_loopback_without_a_token(tmp_path, host):
    assert "needs a token" in refusal(tmp_path, f"--host={host}", SPECMETER_TOKEN=" ")


def test_bad_settings_are_refused_at_start(tmp_path, home):
    home.settings.write_text("[spects]\n")
    assert re.fullmatch(r"Error: .*specmeter\.toml: .*spects.*\n", refusal(tmp_path))


def test_a_child_that_cannot_start_fails_the_command(tmp_path, home):
    home.lock.mkdir()
    assert "The loader could not start" in refusal(tmp_path, "--no-dashboard")
