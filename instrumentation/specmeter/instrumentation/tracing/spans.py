"""Starting and ending our own spans, and keeping our own faults from the host."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace

from specmeter.instrumentation import digests, hidden, names

log = logging.getLogger("specmeter")

TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"


@dataclass(frozen=True)
class Source:
    """Where spans and their times come from. `setup` replaces `source`."""

    tracer: trace.Tracer
    clock: Callable[[], int] = time.time_ns
    measure: Callable[[str, float, Mapping[str, Any]], None] | None = None


source = Source(trace.NoOpTracer())
_said: set[str] = set()


def warn_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        log.warning("specmeter: %s", message)


@contextlib.contextmanager
def quietly(doing: str) -> Iterator[None]:
    """Report a failure instead of raising it. Only its type: the message may hold content."""
    try:
        yield
    except Exception as error:
        warn_once(f"{type(error).__name__} while {doing}")


def start(
    name: str,
    attributes: Mapping[str, Any],
    kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    at: int | None = None,
) -> trace.Span:
    """A new span under the current one. Attributes that are None are left out."""
    with quietly("starting a span"):
        known = {key: value for key, value in attributes.items() if value is not None}
        return source.tracer.start_span(
            name, kind=kind, attributes=known, start_time=at or source.clock()
        )
    return trace.INVALID_SPAN


def end(span: trace.Span, error: BaseException | None = None, at: int | None = None) -> None:
    """End `span`. Of an error only the type is kept, and cancellation is no error."""
    with quietly("ending a span"):
        if isinstance(error, Exception):
            span.set_attribute(names.ERROR_TYPE, type(error).__qualname__)
            span.set_status(trace.StatusCode.ERROR)
        span.end(at or source.clock())


def note_arguments(span: trace.Span, arguments: object) -> None:
    with quietly("measuring a tool's arguments"):
        span.set_attributes(hidden.arguments(digests.as_text(arguments)))


def note_result(span: trace.Span, result: object) -> None:
    with quietly("measuring a tool's result"):
        span.set_attributes(hidden.result(digests.as_text(result)))
