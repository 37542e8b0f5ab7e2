"""What the instrumentation puts on the wire, read back from a real socket."""

import contextlib
import subprocess
import sys
import textwrap
from types import SimpleNamespace

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from specmeter.instrumentation import setup
from tests.support import loopback, server


def _attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Wire:
    def __init__(self, sink, telemetry=None, provider=None):
        self.url = sink.url
        self.provider = provider
        self.telemetry = telemetry
        self._sink = sink

    def requests(self, path=""):
        if self.telemetry and self.telemetry.is_running:
            assert self.telemetry.flush(patience=30)
        return [request for request in self._sink.requests.queue if request.path.endswith(path)]

    def bytes(self):
        return b"".join(request.body for request in self.requests())

    def spans(self, prefix=""):
        """The spans whose name starts with `prefix`."""
        return [
            SimpleNamespace(
                name=span.name,
                scope=scoped.scope.name,
                facts=_attributes(span.attributes),
                resource=_attributes(sent.resource.attributes),
                raw=span,
            )
            for request in self.requests("traces")
            for sent in ExportTraceServiceRequest.FromString(request.body).resource_spans
            for scoped in sent.scope_spans
            for span in scoped.spans
            if span.name.startswith(prefix)
        ]

    def one(self, prefix):
        (span,) = self.spans(prefix)
        return span

    def points(self, name):
        """The points of a metric, from each process's last export."""
        latest = {
            str(sent.resource): sent
            for request in self.requests("metrics")
            for sent in ExportMetricsServiceRequest.FromString(request.body).resource_metrics
        }
        return [
            SimpleNamespace(
                facts=_attributes(point.attributes),
                resource=_attributes(sent.resource.attributes),
                raw=point,
            )
            for sent in latest.values()
            for scoped in sent.scope_metrics
            for metric in scoped.metrics
            if metric.name == name
            for point in getattr(metric, metric.WhichOneof("data")).data_points
        ]


@contextlib.contextmanager
def exporting(provider=None, **options):
    """`setup` in this process, on a provider that is not the global one."""
    provider = provider or TracerProvider(shutdown_on_exit=False)
    with (
        loopback.recording() as sink,
        setup(endpoint=sink.url, tracer_provider=provider, **options) as telemetry,
    ):
        yield Wire(sink, telemetry, provider)


def run(folder, source, **variables):
    """Run a program to its end. Returns what it sent, with its `stdout` and `stderr`."""
    program = folder / "program.py"
    program.write_text(textwrap.dedent(source))
    with loopback.recording() as sink:
        variables.setdefault("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)
        done = subprocess.run(
            [sys.executable, program],
            env=server.environment(folder, **variables),
            capture_output=True,
            text=True,
            timeout=90,
        )
    assert done.returncode == 0, done.stderr
    wire = Wire(sink)
    wire.stdout, wire.stderr = done.stdout, done.stderr
    return wire


def message(response_id="msg_1", **usage):
    """An Anthropic response, as JSON."""
    return {
        "id": response_id,
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5",
        "content": [{"type": "text", "text": "PRIVATE answer"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 10, "output_tokens": 5, **usage},
    }
