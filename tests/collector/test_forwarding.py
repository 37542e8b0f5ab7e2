from http.server import BaseHTTPRequestHandler

import pytest

from specmeter.collector.forwarding import Collector
from specmeter.warehouse.errors import SpecmeterError
from tests.support import loopback, telemetry

REQUEST = telemetry.event("hello", {})


def test_a_collector_on_this_machine_is_not_reached_through_a_proxy(monkeypatch):
    with loopback.recording() as collector, loopback.recording() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        Collector(collector.url).send([REQUEST])
    assert (collector.requests.qsize(), proxy.requests.qsize()) == (1, 0)


def test_an_answer_that_only_claims_to_be_protobuf_is_no_acknowledgement():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/x-protobuf")
            self.end_headers()
            self.wfile.write(b"\xff")

    with loopback.serving(Handler) as url, pytest.raises(SpecmeterError, match="not as an OTLP"):
        Collector(url).send([REQUEST])
