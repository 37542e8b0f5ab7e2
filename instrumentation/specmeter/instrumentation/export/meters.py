"""The conventions' metrics, derived from finished spans."""

import collections
from collections.abc import Callable, Mapping
from typing import Any, cast

from opentelemetry import metrics
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanKind

from specmeter.instrumentation import names
from specmeter.instrumentation.export import scrub
from specmeter.instrumentation.tracing import spans
from specmeter.instrumentation.tracing.labels import Tally

INFERENCES = ("chat", "generate_content", "text_completion", "embeddings")

_TOKENS = "gen_ai.client.token.usage"
_RESULT_TOKENS = (names.TOOL_RESULT_TOKENS, names.TOOL_ORIGINAL_TOKENS)
_SECONDS = ("s", [0.01 * 2**step for step in range(16)])
_COUNTS = [0, *(2**step for step in range(10))]
_HISTOGRAMS: dict[str, tuple[str, list[Any]]] = {
    **dict.fromkeys((_TOKENS, *_RESULT_TOKENS), ("{token}", [4**step for step in range(14)])),
    "gen_ai.client.operation.duration": _SECONDS,
    "gen_ai.client.operation.time_to_first_chunk": _SECONDS,
    "gen_ai.invoke_agent.duration": _SECONDS,
    "gen_ai.invoke_agent.inference_calls": ("{inference_call}", _COUNTS),
    "gen_ai.invoke_agent.tool_calls": ("{tool_call}", _COUNTS),
    "gen_ai.execute_tool.duration": _SECONDS,
    "mcp.client.operation.duration": _SECONDS,
    "mcp.server.operation.duration": _SECONDS,
    "mcp.client.session.duration": _SECONDS,
    "mcp.server.session.duration": _SECONDS,
}
_DIMENSIONS = (
    names.OPERATION,
    names.PROVIDER,
    names.REQUEST_MODEL,
    names.RESPONSE_MODEL,
    names.AGENT_NAME,
    names.TOOL_NAME,
    names.MCP_METHOD,
    names.MCP_PROTOCOL_VERSION,
    names.ERROR_TYPE,
)
# The emitters that send no metrics of their own, and whose counts are known to be right.
_METERED_SCOPES = (names.SCOPE, "com.anthropic.sdk.python", scrub.MCP_SCOPE)
_REMEMBERED_RESPONSES = 10_000


class Meters:
    """Measures into a provider of our own, on the spans' resource, and into the application's."""

    def __init__(self, resource: Resource, dropped: Callable[[], int]) -> None:
        reader = InMemoryMetricReader()
        self.collect = reader.get_metrics_data
        self._provider = MeterProvider(
            [reader], resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False
        )
        own, hosts = self._provider.get_meter(names.SCOPE), metrics.get_meter(names.SCOPE)
        own.create_observable_counter(
            names.DROPPED_METRIC,
            [lambda _: [metrics.Observation(count)] if (count := dropped()) else []],
            "{span}",
        )
        # An application that exports to the same collector would send the token totals twice.
        self._histograms = {
            name: [
                meter.create_histogram(name, unit, explicit_bucket_boundaries_advisory=bounds)
                for meter in ([own] if name == _TOKENS else [own, hosts])
            ]
            for name, (unit, bounds) in _HISTOGRAMS.items()
        }
        self._responses: collections.OrderedDict[object, object] = collections.OrderedDict()

    def measure(self, name: str, value: float, dimensions: Mapping[str, Any]) -> None:
        for histogram in self._histograms[name]:
            histogram.record(value, dimensions)

    def observe(self, span: ReadableSpan, tally: Tally | None) -> None:
        scope = span.instrumentation_scope
        if scope is None or not scope.name.startswith(_METERED_SCOPES):
            return
        facts = span.attributes
        dimensions = {key: facts[key] for key in _DIMENSIONS if key in facts}
        seconds = ((span.end_time or 0) - (span.start_time or 0)) / 1e9
        operation = facts.get(names.OPERATION)
        if names.MCP_METHOD in facts:
            side = "server" if span.kind is SpanKind.SERVER else "client"
            self.measure(f"mcp.{side}.operation.duration", seconds, dimensions)
            for name in facts.keys() & _RESULT_TOKENS:
                self.measure(name, cast(int, facts[name]), dimensions)
        elif operation == "execute_tool":
            self.measure("gen_ai.execute_tool.duration", seconds, dimensions)
        elif operation == "create_agent":
            self.measure("gen_ai.client.operation.duration", seconds, dimensions)
        elif operation == "invoke_agent" and tally and scope.name == names.SCOPE:
            self.measure("gen_ai.invoke_agent.duration", seconds, dimensions)
            self.measure("gen_ai.invoke_agent.inference_calls", len(tally.inferences), dimensions)
            self.measure("gen_ai.invoke_agent.tool_calls", len(tally.tools), dimensions)
        elif operation in INFERENCES:
            self._inference(span, seconds, dimensions)

    def _inference(self, span: ReadableSpan, seconds: float, dimensions: dict[str, Any]) -> None:
        facts: Mapping[str, Any] = span.attributes
        # A failed call has no id; its two spans are then known as parent and child.
        aliases = [facts.get(names.RESPONSE_ID) or span.context.span_id]
        if names.RESPONSE_ID not in facts and span.parent:
            aliases.append(span.parent.span_id)
        if self._responses.setdefault(aliases[0], span.context) is not span.context:
            return
        self._responses.update(dict.fromkeys(aliases[1:]))
        while len(self._responses) > _REMEMBERED_RESPONSES:
            self._responses.popitem(last=False)
        if seconds:
            self.measure("gen_ai.client.operation.duration", seconds, dimensions)
        if (waited := facts.get(spans.TIME_TO_FIRST_CHUNK)) is not None:
            self.measure("gen_ai.client.operation.time_to_first_chunk", waited, dimensions)
        if names.SPEC_ID in facts:
            dimensions = dimensions | {names.SPEC_ID: facts[names.SPEC_ID]}
        for kind, key in (("input", names.INPUT_TOKENS), ("output", names.OUTPUT_TOKENS)):
            if key in facts:
                self.measure(_TOKENS, facts[key], dimensions | {names.TOKEN_TYPE: kind})
