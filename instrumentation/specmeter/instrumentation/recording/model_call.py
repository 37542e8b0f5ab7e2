"""The span of one model call, from its request to the last event of its answer."""

import contextlib
import os
from collections.abc import Iterator

from opentelemetry import context as contexts
from opentelemetry import trace

from specmeter.instrumentation import names, stagger
from specmeter.instrumentation.recording import providers
from specmeter.instrumentation.recording.providers import Facts
from specmeter.instrumentation.tracing import labels, spans

unfinished: set[ModelCall] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=unfinished.clear)


class ModelCall:
    """`asked` holds what the caller said, which outranks what the response suggests."""

    def __init__(self, asked: Facts, *, is_timed: bool) -> None:
        self._asked = asked
        self._is_timed = is_timed
        # A stream may be read, and end, far from the block that asked for it.
        self._context = contexts.get_current()
        self._open()

    def _open(self) -> None:
        self._reading = providers.Reading()
        self._began = spans.source.clock()
        self._span: trace.Span | None = None
        self._first_chunk: Facts = {}
        unfinished.add(self)

    def _started_span(self) -> trace.Span:
        if self._span is None:
            facts = self._facts()
            with labels.attached(self._context):
                self._span = spans.start(_name(facts), facts, trace.SpanKind.CLIENT, self._began)
        return self._span

    def _facts(self) -> Facts:
        facts = {names.OPERATION: "chat"} | self._reading.facts | self._asked | self._first_chunk
        if names.RESPONSE_MODEL in facts:
            facts.setdefault(names.REQUEST_MODEL, facts[names.RESPONSE_MODEL])
        return facts

    @contextlib.contextmanager
    def requesting(self) -> Iterator[None]:
        """Around the request, so that an SDK's own span is our child and counts as this call."""
        self._is_timed = True
        span = self._started_span()
        context = trace.set_span_in_context(span) if span.is_recording() else contexts.get_current()
        try:
            with labels.attached(context):
                yield
        except BaseException as error:
            self.finish(error)
            raise

    def see(self, response: object) -> None:
        with spans.quietly("reading a model's response"):
            self._reading.see(response)
            is_chat = self._facts()[names.OPERATION] != "embeddings"
            # A side call has a prefix of its own, and so says nothing of the agent's.
            if is_chat and names.PURPOSE not in self._asked and not providers.is_receipt(response):
                stagger.cache_written()

    def see_chunk(self, chunk: object) -> None:
        # Gemini's automatic function calling joins several billed responses into one stream.
        known = self._reading.facts.get(names.RESPONSE_ID)
        if known and (getattr(chunk, "response_id", None) or known) != known:
            self.finish()
            self._open()
        if not self._first_chunk:
            self._first_chunk = {"gen_ai.request.stream": True}
            if self._is_timed:
                waited = (spans.source.clock() - self._began) / 1e9
                self._first_chunk[spans.TIME_TO_FIRST_CHUNK] = waited
        self.see(chunk)

    def finish(self, error: BaseException | None = None) -> None:
        try:
            unfinished.remove(self)
        except KeyError:
            return
        if not self._reading.facts and self._span is None and error is None:
            spans.warn_once("record() got no Anthropic, OpenAI or Gemini response; nothing counted")
            return
        span, facts = self._started_span(), self._facts()
        span.update_name(_name(facts))
        span.set_attributes(facts)
        if names.ERROR_TYPE in facts:
            span.set_status(trace.StatusCode.ERROR)
        # A response that arrived before we were told has no duration that we know of.
        spans.end(span, error, None if self._is_timed or self._first_chunk else self._began)


def _name(facts: Facts) -> str:
    return f"{facts[names.OPERATION]} {facts.get(names.REQUEST_MODEL, '')}".strip()
