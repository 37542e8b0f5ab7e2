"""Real libraries' spans, sent again through our export, still give their captures' totals."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode

from specmeter.collector import otlp
from tests.support import corpus, emitted

# Those that send content by default, and keep facts in it or in a span's name.
CASES = (
    "logfire-anthropic",
    "openinference-anthropic",
    "openlit-anthropic",
    "openllmetry-2025",
    "openllmetry-mcp",
    "stacked-openinference-anthropic-sdk",
    "stacked-pydantic-ai-sdks",
)


def plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return attributes(value.kvlist_value.values)
    return kind and getattr(value, kind)


def attributes(pairs):
    return {pair.key: plain(pair.value) for pair in pairs}


def captured(case):
    for path in sorted((corpus.CORPUS / "otlp" / case).glob("*.traces.pb")):
        for sent in ExportTraceServiceRequest.FromString(path.read_bytes()).resource_spans:
            for scoped in sent.scope_spans:
                for span in scoped.spans:
                    trace_id, own, parent = map(
                        int.from_bytes, (span.trace_id, span.span_id, span.parent_span_id)
                    )
                    yield ReadableSpan(
                        span.name,
                        SpanContext(trace_id, own, False),
                        SpanContext(trace_id, parent, False) if parent else None,
                        Resource(attributes(sent.resource.attributes)),
                        attributes(span.attributes),
                        kind=SpanKind(span.kind - 1),
                        status=Status(StatusCode(span.status.code)),
                        start_time=span.start_time_unix_nano,
                        end_time=span.end_time_unix_nano,
                        instrumentation_scope=InstrumentationScope(
                            scoped.scope.name, scoped.scope.version
                        ),
                    )


@pytest.mark.parametrize("case", CASES)
def test_no_usage_goes_with_the_text(warehouse, case):
    spans, truth = list(captured(case)), corpus.expected("otlp", case)
    provider = TracerProvider(resource=spans[0].resource, shutdown_on_exit=False)
    with emitted.exporting(provider) as wire:
        for span in spans:
            provider._active_span_processor.on_end(span)
        sent = wire.requests()
    warehouse.load(*(otlp.to_request(r.path.split("/")[-1], r.body, is_json=False) for r in sent))
    corpus.check(warehouse.records, truth)
