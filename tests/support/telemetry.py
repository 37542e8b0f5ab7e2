"""Small OTLP requests, written as a sender would write them."""

import datetime as dt
import hashlib

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue

from specmeter.warehouse.inbox import Request

NOON = dt.datetime(2026, 12, 10, 12, tzinfo=dt.UTC)
SONNET = "claude-sonnet-5"
CLAUDE_CODE = "com.anthropic.claude_code"
DELTA, CUMULATIVE = 1, 2
SERVER, CLIENT = 2, 3


def usage(input=None, output=None, *, read=None, write=None, id=None, model=SONNET):
    """A model call's attributes under the conventions' names."""
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.response.id": id,
        "gen_ai.usage.input_tokens": input,
        "gen_ai.usage.output_tokens": output,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": write,
    }


def agent(name, input=None, output=None):
    named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return usage(input, output) | named


def tool(name, id=None):
    operation = {"gen_ai.operation.name": "execute_tool"}
    return operation | {"gen_ai.tool.name": name, "gen_ai.tool.call.id": id}


def span(label, attributes, *, parent=None, trace="t", at=0, lasts=1, error=False, **sender):
    """One span. `label`, `parent` and `trace` stand for ids; times are seconds after NOON."""
    kind, name = sender.pop("kind", 1), sender.pop("name", label)
    request = ExportTraceServiceRequest()
    scope = _origin(request.resource_spans.add(), "scope_spans", **sender)
    added = scope.spans.add(
        trace_id=_id(trace, 16),
        span_id=_id(label, 8),
        parent_span_id=_id(parent, 8),
        name=name,
        kind=kind,
        start_time_unix_nano=_nanoseconds(at),
        end_time_unix_nano=_nanoseconds(at + lasts),
        attributes=_pairs(attributes),
    )
    added.status.code = 2 if error else 0
    return Request("traces", request.SerializeToString())


def event(name, attributes, *, under=None, trace="t", at=0, body=None, **sender):
    request = ExportLogsServiceRequest()
    _origin(request.resource_logs.add(), "scope_logs", **sender).log_records.add(
        event_name=name,
        time_unix_nano=_nanoseconds(at),
        trace_id=_id(under and trace, 16),
        span_id=_id(under, 8),
        body=_value(body) if body else None,
        attributes=_pairs(attributes),
    )
    return Request("logs", request.SerializeToString())


def point(name, attributes, value, *, start=0, at=1, temporality=DELTA, samples=None, **sender):
    """One point of a sum or, with `samples`, of a histogram."""
    request = ExportMetricsServiceRequest()
    metric = _origin(request.resource_metrics.add(), "scope_metrics", **sender).metrics.add(
        name=name
    )
    series = metric.sum if samples is None else metric.histogram
    series.aggregation_temporality = temporality
    series.data_points.add(
        start_time_unix_nano=_nanoseconds(start),
        time_unix_nano=_nanoseconds(at),
        attributes=_pairs(attributes),
        **({"as_double": value} if samples is None else {"sum": value, "count": samples}),
    )
    return Request("metrics", request.SerializeToString())


def _origin(block, scopes, scope="acme", resource=None):
    block.resource.attributes.extend(_pairs({"service.name": "app", **(resource or {})}))
    added = getattr(block, scopes).add()
    added.scope.name = scope
    return added


def _id(label, size):
    return hashlib.sha256(label.encode()).digest()[:size] if label else b""


def _nanoseconds(seconds):
    return int(NOON.timestamp()) * 10**9 + round(seconds * 1000) * 10**6


def _pairs(attributes):
    return [KeyValue(key=k, value=_value(v)) for k, v in attributes.items() if v is not None]


def _value(value):
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    names = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}
    return AnyValue(**{f"{names[type(value)]}_value": value})
