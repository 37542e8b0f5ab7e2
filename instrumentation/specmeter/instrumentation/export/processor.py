"""The span processor: labels each span as it starts, and sends a scrubbed copy as it ends."""

import dataclasses
import multiprocessing.util
import os
import signal
import threading
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from specmeter.instrumentation import names
from specmeter.instrumentation.export import scrub
from specmeter.instrumentation.export.meters import INFERENCES, Meters
from specmeter.instrumentation.export.sender import PATIENCE_SECONDS, Sender
from specmeter.instrumentation.recording import model_call
from specmeter.instrumentation.tracing import labels, spans

_LAST_SECONDS = 5 * PATIENCE_SECONDS
_AI_PREFIXES = ("gen_ai.", "llm.", "mcp.", "embedding.", "openinference.", "traceloop.", "ai.")


class Outlet:
    """One process's resource, metrics and queue.

    Spans and metrics share the resource, by which the warehouse sets totals against calls.
    """

    def __init__(self, resource: Resource, endpoint: str | None, keep: tuple[str, ...]) -> None:
        instance = Resource({SERVICE_INSTANCE_ID: str(uuid.uuid4())})
        self.resource = instance.merge(scrub.resource(resource, keep))
        self.meters: Meters = Meters(self.resource, lambda: self.sender.dropped)
        self.sender: Sender = Sender(endpoint, self.meters.collect)


class Processor(SpanProcessor):
    def __init__(
        self, resource: Callable[[], Resource], endpoint: str | None, keep: tuple[str, ...]
    ) -> None:
        self.is_closed = False
        self._resource = resource
        self.endpoint = endpoint
        self._keep = keep
        self._guarded_pid: int | None = None
        self._outlets = {os.getpid(): Outlet(resource(), endpoint, keep)}

    @property
    def outlet(self) -> Outlet:
        """A forked child starts afresh: the parent's totals, sent again, would count twice."""
        pid = os.getpid()
        if pid not in self._outlets:
            self._outlets.setdefault(pid, Outlet(self._resource(), self.endpoint, self._keep))
        if pid != self._guarded_pid and multiprocessing.parent_process():
            self._guarded_pid = pid
            self._guard_exit()
        return self._outlets[pid]

    def _guard_exit(self) -> None:
        """Children of `multiprocessing` skip `atexit`, and a pool ends its workers by SIGTERM."""
        is_exiting = False

        def finalize() -> None:
            nonlocal is_exiting
            is_exiting = True
            self.shutdown()

        multiprocessing.util.Finalize(None, finalize, exitpriority=0)

        def terminate(number: int, _: object) -> None:
            if is_exiting:
                return  # It is on its way out, and sending what it has.
            signal.signal(number, signal.SIG_DFL)
            # The code that was interrupted may hold a lock that shutting down needs.
            leaving = threading.Thread(target=self.shutdown, daemon=True)
            leaving.start()
            leaving.join(_LAST_SECONDS)
            signal.raise_signal(number)

        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, terminate)

    def measure(self, name: str, value: float, dimensions: Mapping[str, Any]) -> None:
        self.outlet.meters.measure(name, value, dimensions)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if self.is_closed:
            return
        with spans.quietly("labelling a span"):
            facts = span.attributes
            own = labels.among(facts)
            # A library that starts a trace of its own is still inside the block.
            outer = labels.current(parent_context) or labels.current()
            parent = trace.get_current_span(parent_context).get_span_context().span_id
            heritage = dataclasses.replace(
                labels.heritages.get(parent) or labels.Heritage({}),
                labels=labels.overlay(outer, own),
            )
            span_id, operation = span.context.span_id, facts.get(names.OPERATION)
            if operation == "invoke_agent" and names.AGENT_NAME in own:
                heritage = labels.Heritage(heritage.labels, labels.Tally())
            elif operation in INFERENCES:
                heritage.outermost_inference = heritage.outermost_inference or span_id
            elif _is_tool_call(facts):
                heritage.outermost_tool = heritage.outermost_tool or span_id
            # The span holds the only strong reference, so one that never ends leaks nothing.
            labels.heritages[span_id] = vars(span)["_specmeter"] = heritage
            span.set_attributes(heritage.labels)

    def on_end(self, span: ReadableSpan) -> None:
        if self.is_closed:
            return
        with spans.quietly("sending a span"):
            heritage = labels.heritages.get(span.context.span_id) or labels.Heritage({})
            given = dict(span.attributes)
            if not heritage.labels and not any(key.startswith(_AI_PREFIXES) for key in given):
                return
            facts = heritage.labels | scrub.attributes(given, self._keep)
            outlet = self.outlet
            copy = scrub.span(span, facts, outlet.resource, self._keep)
            outlet.sender.add(copy, has_usage=any("token" in key for key in facts))
            if heritage.tally and facts.get(names.OPERATION) in INFERENCES:
                call = facts.get(names.RESPONSE_ID) or heritage.outermost_inference
                heritage.tally.inferences.add(call or span.context.span_id)
            elif heritage.tally and _is_tool_call(facts):
                heritage.tally.tools.add(heritage.outermost_tool or span.context.span_id)
            outlet.meters.observe(copy, heritage.tally)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.outlet.sender.flush(min(timeout_millis / 1000, PATIENCE_SECONDS))

    def shutdown(self) -> None:
        for call in list(model_call.unfinished):
            call.finish()
        self.is_closed = True
        if outlet := self._outlets.get(os.getpid()):
            outlet.sender.close()


def _is_tool_call(facts: Mapping[str, object]) -> bool:
    is_over_mcp = facts.get(names.MCP_METHOD) == "tools/call"
    return is_over_mcp or facts.get(names.OPERATION) == "execute_tool"
