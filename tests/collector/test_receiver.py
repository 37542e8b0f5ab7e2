"""The receiver's process alone, over real sockets. With no loader, the inbox shows what it took."""

import asyncio
import contextlib
import gzip
import http.client
import itertools
import json
import random
import socket
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc_metrics
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import metric_exporter as http_metrics
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from specmeter.collector.receiver import addresses
from specmeter.collector.receiver.intake import Intake
from specmeter.collector.receiver.refusals import Refusal
from specmeter.warehouse import inbox
from specmeter.warehouse.home import Home
from tests.support.server import environment, request, wait_for

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json; charset=utf-8"}
GZIP = {**PROTOBUF, "Content-Encoding": "gzip"}
DEFLATE = {**PROTOBUF, "Content-Encoding": "deflate"}
LIMIT = 64 << 20
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def spans(name):
    request = ExportTraceServiceRequest()
    request.resource_spans.add().scope_spans.add().spans.add(name=name)
    return request.SerializeToString()


BODY = spans("one")


def free_ports():
    sockets = [*addresses.listen("localhost", 0, ""), *addresses.listen("localhost", 0, "")]
    with contextlib.ExitStack() as stack:
        return sorted({stack.enter_context(each).getsockname()[1] for each in sockets})


def start(folder, ports, **variables):
    command = [sys.executable, "-m", "specmeter.cli.children", "receiver", "localhost"]
    env = environment(folder, **variables)
    return subprocess.Popen([*command, *map(str, ports)], env=env, stdin=subprocess.PIPE)


@contextlib.contextmanager
def receiving(folder, **variables):
    home = Home(folder / "home")
    home.create()
    ports = free_ports()
    url = f"http://127.0.0.1:{ports[0]}"

    def is_up():
        assert process.poll() is None
        with contextlib.suppress(ConnectionError):
            return request(f"{url}/health")

    with start(folder, ports, **variables) as process:
        wait_for(is_up)
        yield SimpleNamespace(
            home=home, process=process, ports=ports, url=url, traces=f"{url}/v1/traces"
        )


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with receiving(tmp_path_factory.mktemp("receiver")) as receiver:
        yield receiver


@pytest.fixture
def receiver(shared):
    yield shared
    for path in inbox.waiting(shared.home):
        path.unlink()


def stored(receiver):
    return [request for path in inbox.waiting(receiver.home) for request in inbox.read(path)]


def call(receiver, body, host="127.0.0.1", **options):
    """The status of one gRPC export."""
    with grpc.insecure_channel(f"{host}:{receiver.ports[1]}") as channel:
        try:
            channel.unary_unary(EXPORT)(body, timeout=30, **options)
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_real_exporters_deliver_all_three_signals(receiver, transport, is_compressed):
    def options(signal):
        if transport == "http":
            compression = Compression.Gzip if is_compressed else None
            return {"endpoint": f"{receiver.url}/v1/{signal}", "compression": compression}
        compression = grpc.Compression.Gzip if is_compressed else None
        return {"endpoint": f"http://localhost:{receiver.ports[1]}", "compression": compression}

    traces, logs, metrics = {
        "http": (http_traces, http_logs, http_metrics),
        "grpc": (grpc_traces, grpc_logs, grpc_metrics),
    }[transport]
    tracers, loggers = TracerProvider(), LoggerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(traces.OTLPSpanExporter(**options("traces"))))
    tracers.get_tracer("test").start_span("mark-traces").end()
    loggers.add_log_record_processor(
        SimpleLogRecordProcessor(logs.OTLPLogExporter(**options("logs")))
    )
    loggers.get_logger("test").emit(body="mark-logs")
    reader = PeriodicExportingMetricReader(metrics.OTLPMetricExporter(**options("metrics")))
    meters = MeterProvider([reader])
    meters.get_meter("test").create_counter("mark-metrics").add(1)
    for provider in (tracers, loggers, meters):
        provider.shutdown()

    requests = stored(receiver)
    assert [request.signal for request in requests] == ["traces", "logs", "metrics"]
    assert all(f"mark-{signal}".encode() in body for signal, body in requests)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (BODY, PROTOBUF),
        (b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"one"}]}]}]}', JSON),
        (gzip.compress(BODY[:4]) + gzip.compress(BODY[4:]), GZIP),
        (zlib.compress(BODY), DEFLATE),
    ],
    ids=["protobuf", "json", "gzip", "deflate"],
)
def test_whole_and_chunked_bodies_are_stored_and_answered_in_kind(receiver, body, headers):
    def slowly():
        yield body[:5]
        time.sleep(0.02)
        yield body[5:]

    for sent in (body, slowly()):
        reply = request(receiver.traces, sent, headers)
        assert (reply.status, reply.body) == (200, b"{}" if headers is JSON else b"")
        assert headers["Content-Type"].startswith(reply.headers["Content-Type"])
    assert stored(receiver) == [("traces", BODY)] * 2


def test_empty_requests_succeed_and_store_nothing(receiver):
    assert request(receiver.traces, b"", PROTOBUF).status == 200
    assert request(receiver.traces, b"{}", JSON).status == 200
    assert call(receiver, b"") == grpc.StatusCode.OK
    assert stored(receiver) == []


def test_localhost_works_as_either_address(receiver):
    if addresses.resolve("localhost") == ["127.0.0.1"]:
        pytest.skip("this machine has no IPv6")
    assert request(f"http://[::1]:{receiver.ports[0]}/v1/traces", BODY, PROTOBUF).status == 200
    assert call(receiver, BODY, "[::1]") == grpc.StatusCode.OK


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"),
    [
        ("/v1/traces", BODY[:-1], PROTOBUF, 400, "not valid OTLP traces in protobuf"),
        ("/v1/logs", b"{", JSON, 400, "not valid OTLP logs in JSON"),
        ("/v1/traces", BODY, GZIP, 400, "not valid gzip"),
        ("/v1/traces", gzip.compress(BODY, mtime=0)[:-4], GZIP, 400, "not valid gzip"),
        ("/v1/traces", zlib.compress(BODY)[:-4], DEFLATE, 400, "not valid deflate"),
        ("/v1/traces", BODY, {**PROTOBUF, "Content-Encoding": "br"}, 415, "Content-Encoding"),
        ("/v1/traces", BODY, {"Content-Type": "text/plain"}, 415, "Content-Type"),
        ("/v1/traces", None, {}, 405, "POST"),
        ("/", BODY, PROTOBUF, 404, "/v1/traces"),
        ("/v1/traces", BODY, {**PROTOBUF, "Origin": "null"}, 403, "web pages"),
        ("/v1/traces", BODY, {**PROTOBUF, "Host": "localhost.example"}, 403, "localhost"),
        ("/health", None, {"Host": "127.0.0.1.example:4318"}, 403, "localhost"),
    ],
)
def test_errors_are_a_status_that_names_the_cause(receiver, path, body, headers, status, cause):
    reply = request(receiver.url + path, body, headers)
    if headers.get("Content-Type") == PROTOBUF["Content-Type"]:
        error = Status.FromString(reply.body)
    else:
        error = Status(**json.loads(reply.body))
    assert reply.status == status
    assert error.code
    assert cause in error.message
    assert stored(receiver) == []


def test_grpc_refuses_invalid_data_for_good(receiver):
    assert call(receiver, BODY[:-1]) == grpc.StatusCode.INVALID_ARGUMENT
    assert stored(receiver) == []


def test_the_size_limit_is_exact_however_the_body_travels(receiver):
    half = spans("x" * (LIMIT // 2))
    rest = LIMIT - len(half) - (len(half) - LIMIT // 2)
    largest, over = (half + spans("x" * (rest + extra)) for extra in (0, 1))
    assert request(receiver.traces, over, PROTOBUF).status == 413
    assert request(receiver.traces, iter([over]), PROTOBUF).status == 413
    assert request(receiver.traces, gzip.compress(over, 1), GZIP).status == 413
    assert request(receiver.traces, zlib.compress(over, 1), DEFLATE).status == 413
    for compression in (None, grpc.Compression.Gzip):
        assert call(receiver, over, compression=compression) == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert stored(receiver) == []
    assert request(receiver.traces, largest, PROTOBUF).status == 200
    assert call(receiver, largest) == grpc.StatusCode.OK
    assert [len(request.body) for request in stored(receiver)] == [LIMIT, LIMIT]


def test_an_upload_that_breaks_off_stores_nothing(receiver):
    with socket.create_connection(("127.0.0.1", receiver.ports[0])) as connection:
        # What does arrive is a valid request by itself.
        connection.sendall(
            b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
            b"Content-Type: application/x-protobuf\r\n\r\n" + spans("torn")
        )
    assert request(receiver.traces, BODY, PROTOBUF).status == 200
    assert stored(receiver) == [("traces", BODY)]


@contextlib.contextmanager
def full_inbox(home):
    with (home.inbox / "0.otlp").open("wb") as sparse:
        sparse.truncate(1 << 30)
    yield
    (home.inbox / "0.otlp").unlink()


@contextlib.contextmanager
def failing_disk(home):
    away = home.inbox.rename(home.path / "away")
    yield
    away.rename(home.inbox)


@pytest.mark.parametrize("trouble", [full_inbox, failing_disk])
def test_senders_are_told_to_retry_until_the_trouble_ends(receiver, trouble):
    with trouble(receiver.home):
        wait_for(lambda: request(f"{receiver.url}/health").status == 503)
        reply = request(receiver.traces, BODY, PROTOBUF)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert call(receiver, BODY) == grpc.StatusCode.UNAVAILABLE
    wait_for(lambda: request(f"{receiver.url}/health").status == 200)
    assert request(receiver.traces, BODY, PROTOBUF).status == 200
    assert stored(receiver) == [("traces", BODY)]


def test_a_token_guards_both_transports_but_not_health(tmp_path):
    with receiving(tmp_path, SPECMETER_TOKEN="s3cret") as receiver:
        for shown in ("", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret", "s3cret"):
            reply = request(receiver.traces, BODY, {**PROTOBUF, "Authorization": shown})
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
            status = call(receiver, BODY, metadata=[("authorization", shown)])
            assert status == grpc.StatusCode.UNAUTHENTICATED
        assert request(receiver.traces, BODY, PROTOBUF).status == 401
        assert call(receiver, BODY) == grpc.StatusCode.UNAUTHENTICATED
        assert stored(receiver) == []

        headers = {**PROTOBUF, "Authorization": "bearer s3cret", "Host": "collector.example"}
        assert request(receiver.traces, BODY, headers).status == 200
        status = call(receiver, BODY, metadata=[("authorization", "Bearer s3cret")])
        assert status == grpc.StatusCode.OK
        assert json.loads(request(f"{receiver.url}/health").body)["status"] == "ok"


def test_grpc_does_not_share_a_port(tmp_path):
    ports = free_ports()
    with socket.create_server(("127.0.0.1", ports[1]), reuse_port=True):
        Home(tmp_path / "home").create()
        with start(tmp_path, ports) as process:
            assert process.wait(30) == 1


@pytest.mark.parametrize("seed", range(3))
def test_every_acknowledged_request_survives_kill_9(tmp_path, seed):
    acknowledged = []

    def send(sender):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for number in itertools.count():
                body = spans(f"{sender}-{number}")
                if sender % 2:
                    assert request(receiver.traces, body, PROTOBUF).status == 200
                elif call(receiver, body) != grpc.StatusCode.OK:
                    return
                acknowledged.append(body)

    with receiving(tmp_path) as receiver, ThreadPoolExecutor(8) as pool:
        senders = pool.map(send, range(8))
        enough = random.Random(seed).randrange(100, 300)
        try:
            wait_for(lambda: len(acknowledged) > enough)
        finally:
            receiver.process.kill()
        list(senders)
    bodies = [request.body for request in stored(receiver)]
    assert set(acknowledged) <= set(bodies)
    assert len(set(bodies)) == len(bodies)
    assert len(inbox.waiting(receiver.home)) < len(bodies), "requests should share files"


def test_a_request_is_not_parsed_while_there_is_no_room_for_it(home):
    intake = Intake(home)
    with full_inbox(home), mock.patch("time.monotonic", return_value=1.0):
        intake.backlog()
        with pytest.raises(Refusal, match="inbox is full"):
            asyncio.run(intake.export("traces", b"not OTLP"))
