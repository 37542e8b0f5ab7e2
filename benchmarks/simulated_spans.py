"""Seeded, simulated traces as OTLP requests, with their true token total.

A run is an agent span, a few model calls and the tool calls between them. Only the agent span
names the SPEC and the agent. It is sent after its children, and one in ten is sent about 20
requests late. One call in four is reported twice, by an instrumentation and by the SDK.
"""

import functools
import random
from collections.abc import Iterator

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks import wire

MODELS = ["claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-4-5"]
AGENTS = ["planner", "implementer", "reviewer", "tester", "writer"]
TOOLS = ["read_file", "edit_file", "run_tests", "search", "lookup_ticket"]
INSTRUMENTATION = "opentelemetry.instrumentation.genai.anthropic"
SDK = "com.anthropic.sdk.python"
FRAMEWORK = "opentelemetry.instrumentation.genai.openai_agents"

START = 1_796_083_200 * 10**9  # 2026-12-01
SECOND = 10**9

_pair = functools.partial(wire.attribute, Span)


class Simulation:
    """`tokens` and `calls` hold the truth for all that `requests` has yielded.

    It begins at about the time when another one has made `after` spans. With `parent`, every run
    is a child of that span, in its trace.
    """

    def __init__(
        self, seed: int = 0, specs: int = 5000, *, after: int = 0, parent: Span | None = None
    ) -> None:
        self._random = random.Random(seed)
        self._specs = specs
        self._runs = after // 10
        self._parent = parent or Span()
        self.spans = self.calls = self.tokens = 0

    def requests(self, spans: int, size: int = 512) -> Iterator[bytes]:
        """At least `spans` more spans, in whole runs, `size` to a request."""
        goal = self.spans + spans
        ready: list[tuple[str, bytes]] = []
        late: list[tuple[str, bytes]] = []
        while self.spans < goal:
            *children, root = self._run()
            self.spans += len(children) + 1
            ready += children
            (late if self._random.random() < 0.1 else ready).append(root)
            if len(late) > 100:
                ready.append(late.pop(0))
            while len(ready) >= size:
                yield self._request(ready[:size])
                del ready[:size]
        ready += late
        for start in range(0, len(ready), size):
            yield self._request(ready[start : start + size])

    def _run(self) -> list[tuple[str, bytes]]:
        chance = self._random
        self._runs += 1
        trace, root = self._parent.trace_id or chance.randbytes(16), chance.randbytes(8)
        # Ten million spans take about a month, and a few dozen SPECs are open at a time.
        began = now = START + self._runs * 3 * SECOND + chance.randrange(SECOND)
        spec = (self._runs // 180 + chance.randrange(30)) % self._specs
        agent = chance.randrange(len(AGENTS))
        model = MODELS[agent % len(MODELS)]
        spans, cached = [], 0

        def add(scope: str, name: str, parent: bytes, lasts: int, attributes: bytes) -> bytes:
            span_id = chance.randbytes(8)
            head = Span(
                trace_id=trace,
                span_id=span_id,
                parent_span_id=parent,
                name=name,
                kind=Span.SPAN_KIND_CLIENT,
                start_time_unix_nano=now,
                end_time_unix_nano=now + lasts,
            )
            spans.append((scope, head.SerializeToString() + attributes))
            return span_id

        for turn in range(chance.randint(2, 7)):
            if turn:
                tool, lasts = chance.choice(TOOLS), chance.randrange(SECOND)
                attributes = _tool(tool) + _unique("gen_ai.tool.call.id", "toolu_01", chance)
                add(FRAMEWORK, f"execute_tool {tool}", root, lasts, attributes)
                now += lasts
            fresh, written = chance.randint(3, 400), chance.randint(200, 9000)
            output, lasts = chance.randint(40, 2500), chance.randrange(SECOND, 20 * SECOND)
            attributes = (
                _chat(model)
                + _unique("gen_ai.response.id", "msg_01", chance)
                + _pair("gen_ai.usage.input_tokens", fresh + written + cached)
                + _pair("gen_ai.usage.cache_read.input_tokens", cached)
                + _pair("gen_ai.usage.cache_write.input_tokens", written)
                + _pair("gen_ai.usage.output_tokens", output)
            )
            call = add(INSTRUMENTATION, f"chat {model}", root, lasts, attributes)
            if chance.random() < 0.25:
                add(SDK, "anthropic.messages.create", call, lasts, attributes + _SDK_ATTRIBUTES)
            self.calls += 1
            self.tokens += fresh + written + cached + output
            cached += written
            now += lasts

        head = Span(
            trace_id=trace,
            span_id=root,
            parent_span_id=self._parent.span_id,
            name=f"invoke_agent {AGENTS[agent]}",
            start_time_unix_nano=began,
            end_time_unix_nano=now,
        )
        attributes = (
            _pair("gen_ai.operation.name", "invoke_agent")
            + _pair("gen_ai.agent.name", AGENTS[agent])
            + _pair("spec.id", f"SPEC-S{spec // 1000}-{spec % 1000:03}")
        )
        return [*spans, (FRAMEWORK, head.SerializeToString() + attributes)]

    def _request(self, spans: list[tuple[str, bytes]]) -> bytes:
        request = ExportTraceServiceRequest()
        sender = request.resource_spans.add()
        instance = f"worker-{self._random.randrange(20)}"
        for key, value in {"service.name": "agents", "service.instance.id": instance}.items():
            sender.resource.attributes.add(key=key).value.string_value = value
        blocks = {}
        for scope, span in spans:
            if scope not in blocks:
                blocks[scope] = sender.scope_spans.add(scope={"name": scope})
            blocks[scope].spans.add().MergeFromString(span)
        return request.SerializeToString()


def _unique(key: str, prefix: str, chance: random.Random) -> bytes:
    # The value comes last, and swapping it is faster than encoding it.
    value = wire.unique(prefix, chance).encode()
    return _pair(key, "?" * len(value))[: -len(value)] + value


@functools.cache
def _chat(model: str) -> bytes:
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": model,
        "gen_ai.response.model": model,
        "gen_ai.request.max_tokens": 4096,
        "anthropic.message.stop_reason": "tool_use",
        "server.address": "api.anthropic.com",
        "server.port": 443,
    }
    return wire.attributes(Span, attributes)


def _tool(name: str) -> bytes:
    operation = _pair("gen_ai.operation.name", "execute_tool")
    return operation + _pair("gen_ai.tool.name", name) + _pair("gen_ai.tool.type", "function")


_SDK_ATTRIBUTES = (
    _pair("anthropic.usage.cache_creation.ephemeral_1h_input_tokens", 0)
    + _pair("anthropic.response.service_tier", "standard")
    + _pair("http.response.status_code", 200)
    + _pair("url.full", "https://api.anthropic.com/v1/messages")
)
