"""A simulated team at work in Claude Code, as OTLP requests with their true token total.

The records follow the captures in tests/corpus, with every signal on. A turn is a model call and a
tool call: four events, four spans and five data points, so each token is reported three times.
The SPEC is only in the branch that the hook reports. A prompt's span is sent after its turns.
"""

import datetime as dt
import functools
import hashlib
import json
import random
import uuid
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import (
    AGGREGATION_TEMPORALITY_DELTA,
    NumberDataPoint,
)
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks import wire
from benchmarks.simulated_spans import AGENTS, MODELS, SECOND, START
from specmeter.instrumentation import names
from specmeter.warehouse.inbox import Request, Signal

_SCOPE = "com.anthropic.claude_code"
_TOOLS = ["Agent", "Bash", "Edit", "Glob", "Grep", "Read", "Skill", "Write", "mcp__tickets__lookup"]
_CACHE_LIFETIME = 300 * SECOND
_SENDER = {
    "host.arch": "amd64",
    "os.type": "linux",
    "os.version": "6.8.0-generic",
    "service.name": "claude-code",
    "service.version": "2.1.358",
}


class _Record(NamedTuple):
    signal: Signal
    resource: bytes
    scope: str
    metric: str
    encoded: bytes


class Team:
    """`records` and `tokens` hold the truth for all that `requests` has yielded."""

    def __init__(self, seed: int = 0, people: int = 50) -> None:
        self._random = random.Random(seed)
        self._people = [self._work(f"developer-{number}") for number in range(people)]
        self.records = self.tokens = 0

    def requests(self, records: int, size: int = 512) -> Iterator[Request]:
        """At least `records` more, in whole turns, batched by signal as a Collector would."""
        goal = self.records + records
        ready: dict[Signal, list[_Record]] = defaultdict(list)
        while self.records < goal:
            for record in next(self._random.choice(self._people)):
                self.records += 1
                ready[record.signal].append(record)
                if len(ready[record.signal]) == size:
                    yield _request(ready.pop(record.signal))
        yield from map(_request, ready.values())

    def _work(self, user: str) -> Iterator[list[_Record]]:
        now = START
        while True:
            session = _Session(self._random, user, now + self._random.randrange(7200 * SECOND))
            for records, tokens in session.turns():
                self.tokens += tokens
                yield records
            now = session.now


class _Session:
    def __init__(self, chance: random.Random, user: str, now: int) -> None:
        self.now, self._chance, self._user = now, chance, user
        self._id, self._sequence, self._tools = self._uuid(), 0, _TOOLS[:-1]
        self._unsent: list[_Record] = []
        common = {
            "user.id": hashlib.sha256(user.encode()).hexdigest(),
            "session.id": self._id,
            "anthropic.provider": "firstParty",
            "terminal.type": "xterm-256color",
        }
        self._common = {
            kind: wire.attributes(kind, common) for kind in (LogRecord, Span, NumberDataPoint)
        }
        self._resource = wire.attributes(Resource, _SENDER)

    def turns(self) -> Iterator[tuple[list[_Record], int]]:
        """Each turn's records and tokens. Pauses and a server that connects cost the cache."""
        chance, context = self._chance, 0
        spec = (self.now - START) // (600 * SECOND) + chance.randrange(30)
        for _ in range(chance.randint(1, 12)):
            pause, tools = int(chance.expovariate(1 / 120) * SECOND), self._tools
            self._tools = _TOOLS if chance.random() < 0.05 else tools
            self.now += pause
            self._trace, self._root = chance.randbytes(16), chance.randbytes(8)
            self._prompt, began = self._uuid(), self.now
            self._hook(f"feature/SPEC-S{spec // 1000}-{spec % 1000:03}")
            self._event("user_prompt", {"prompt_length": "210", "prompt": "<REDACTED>"})

            agent = chance.choice(AGENTS) if chance.random() < 0.25 else None
            thread = {"agent.name": agent, "agent_id": wire.unique("a", chance)} if agent else {}
            model = MODELS[AGENTS.index(agent) % len(MODELS) if agent else 1]
            is_warm = not agent and pause < _CACHE_LIFETIME and tools == self._tools
            read = context if is_warm else 0
            written = 0 if is_warm else (not agent and context) or 15_000
            for left in reversed(range(chance.randint(2, 20))):
                written += chance.randint(200, 2000)
                tokens = self._call(model, thread, read, written)
                self._use_tool()
                read, written = read + written, 0
                if not left:
                    prompt = {"gen_ai.operation.name": "invoke_agent", "user_prompt_length": 210}
                    self._span("interaction", b"", began, prompt, self._root)
                records, self._unsent = self._unsent, []
                yield records, tokens
            context = context if agent else read

    def _call(self, model: str, thread: dict[str, str], read: int, written: int) -> int:
        chance, began = self._chance, self.now
        fresh, output = chance.randint(3, 400), chance.randint(40, 2500)
        lasts_ms = chance.randint(1000, 20_000)
        self.now += lasts_ms * 10**6
        cost = (4 * fresh + 20 * output + 5 * written + read // 3) / 10**6
        request = {"model": model, "request_id": wire.unique("req_01", chance)}
        call = request | {
            "input_tokens": fresh,
            "output_tokens": output,
            "cache_read_tokens": read,
            "cache_creation_tokens": written,
            "cost_usd": cost,
            "duration_ms": lasts_ms,
            "ttft_ms": lasts_ms // 20,
            "speed": "normal",
            "effort": "medium",
            "canonical_model": model,
        }
        source = {"query_source": "agent:custom" if thread else "repl_main_thread", **thread}
        split = {"cache_creation_5m_tokens": written, "cache_creation_1h_tokens": 0}
        self._event("api_request", call | source | split)
        self._event("assistant_response", request | source | {"response_length": 4 * output})
        conventions = {
            "query_source_safe": "agent.custom" if thread else "repl_main_thread",
            **({"agent_id": thread["agent_id"]} if thread else {}),
            "success": True,
            "stop_reason": "tool_use",
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.request.max_tokens": 128_000,
            "gen_ai.request.stream": True,
            "gen_ai.response.id": wire.unique("msg_01", chance),
            "gen_ai.response.model": model,
            "gen_ai.tool.definitions": _definitions(*self._tools),
            "gen_ai.usage.input_tokens": fresh + read + written,
            "gen_ai.usage.output_tokens": output,
            "gen_ai.usage.cache_read.input_tokens": read,
            "gen_ai.usage.cache_write.input_tokens": written,
        }
        self._span("llm_request", self._root, began, call | conventions)

        series = {"model": model, "effort": "medium", "query_source": "main"}
        if thread:
            series |= {"query_source": "subagent", "agent.name": thread["agent.name"]}
        counts = {"input": fresh, "output": output, "cacheRead": read, "cacheCreation": written}
        self._point("cost.usage", began, cost, series)
        for kind, count in counts.items():
            self._point("token.usage", began, count, series | {"type": kind})
        return sum(counts.values())

    def _use_tool(self) -> None:
        chance, began = self._chance, self.now
        self.now += (lasts_ms := chance.randint(5, 3000)) * 10**6
        name, span = chance.choice(self._tools), chance.randbytes(8)
        tool = {"tool_name": name, "tool_use_id": wire.unique("toolu_01", chance)}
        decision = {"decision": "accept", "source": "config"}
        arguments = f'{{"file_path":"src/module_{chance.randrange(200)}.py"}}'
        result = {
            "success": "true",
            "duration_ms": str(lasts_ms),
            "tool_input": arguments,
            "tool_input_size_bytes": str(len(arguments)),
            "tool_result_size_bytes": str(int(chance.lognormvariate(7, 1.5))),
        }
        self._event("tool_decision", tool | decision)
        self._event("tool_result", tool | result)
        tool |= {"gen_ai.tool.call.id": tool["tool_use_id"], "duration_ms": lasts_ms}
        self._span("tool.blocked_on_user", span, began, tool | decision)
        self._span("tool.execution", span, began, tool | {"success": True})
        operation = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        self._span("tool", self._root, began, tool | operation, span)

    def _event(self, name: str, values: dict[str, wire.Value]) -> None:
        self._sequence += 1
        head = LogRecord(
            time_unix_nano=self.now,
            observed_time_unix_nano=self.now,
            body={"string_value": f"claude_code.{name}"},
            trace_id=self._trace,
            span_id=self._root,
        )
        when = dt.datetime.fromtimestamp(self.now / SECOND, dt.UTC)
        event = {
            "event.name": name,
            "event.timestamp": when.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "event.sequence": self._sequence,
            "prompt.id": self._prompt,
        }
        self._add("logs", f"{_SCOPE}.events", head, event | values)

    def _span(
        self, name: str, parent: bytes, began: int, values: dict[str, wire.Value], id: bytes = b""
    ) -> None:
        head = Span(
            trace_id=self._trace,
            span_id=id or self._chance.randbytes(8),
            parent_span_id=parent,
            name=f"claude_code.{name}",
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=began,
            end_time_unix_nano=self.now,
        )
        span = {names.PROVIDER: "anthropic", names.CONVERSATION_ID: self._id, "span.type": name}
        self._add("traces", f"{_SCOPE}.tracing", head, span | values)

    def _point(self, name: str, began: int, value: float, values: dict[str, wire.Value]) -> None:
        head = NumberDataPoint(start_time_unix_nano=began, time_unix_nano=self.now, as_double=value)
        self._add("metrics", _SCOPE, head, values, f"claude_code.{name}")

    def _add(
        self,
        signal: Signal,
        scope: str,
        head: LogRecord | Span | NumberDataPoint,
        values: dict[str, wire.Value],
        metric: str = "",
    ) -> None:
        kind = type(head)
        encoded = head.SerializeToString() + self._common[kind] + wire.attributes(kind, values)
        self._unsent.append(_Record(signal, self._resource, scope, metric, encoded))

    def _hook(self, branch: str) -> None:
        head = LogRecord(time_unix_nano=self.now, event_name=names.CONTEXT_EVENT)
        context = {names.CONVERSATION_ID: self._id, names.REPOSITORY: "shop", names.BRANCH: branch}
        encoded = head.SerializeToString() + wire.attributes(LogRecord, context)
        sender = wire.attributes(Resource, {"service.name": "claude-code", names.USER: self._user})
        self._unsent.append(_Record("logs", sender, f"{names.HOOK_SCOPE}.claude-code", "", encoded))

    def _uuid(self) -> str:
        return str(uuid.UUID(bytes=self._chance.randbytes(16), version=4))


@functools.cache
def _definitions(*tools: str) -> str:
    return json.dumps([{"type": "function", "name": name} for name in tools], separators=",:")


def _request(records: list[_Record]) -> Request:
    signal = records[0].signal
    request, lists = wire.MESSAGES[signal](), {}
    for record in records:
        if (place := record[:-1]) not in lists:
            scope = {"name": record.scope}
            if signal == "traces":
                block = request.resource_spans.add()
                lists[place] = block.scope_spans.add(scope=scope).spans
            elif signal == "logs":
                block = request.resource_logs.add()
                lists[place] = block.scope_logs.add(scope=scope).log_records
            else:
                block = request.resource_metrics.add()
                total = block.scope_metrics.add(scope=scope).metrics.add(name=record.metric).sum
                total.aggregation_temporality = AGGREGATION_TEMPORALITY_DELTA
                total.is_monotonic = True
                lists[place] = total.data_points
            block.resource.MergeFromString(record.resource)
        lists[place].add().MergeFromString(record.encoded)
    return Request(signal, request.SerializeToString())
