"""Carrying the labels to MCP servers, as W3C baggage.

They are added as a request is written, and are never in the context's baggage: SDKs and HTTP
instrumentations send that to whomever they call, model providers included.
"""

import functools
from typing import Any

from opentelemetry import baggage, trace
from opentelemetry.context import Context
from opentelemetry.propagators import textmap
lazy from opentelemetry import propagate

from specmeter.instrumentation import names
from specmeter.instrumentation.tracing import labels, spans


@functools.cache
def install() -> None:
    with spans.quietly("loading the propagators; MCP servers will not learn the SPEC"):
        propagate.set_global_textmap(_ToMcp(propagate.get_global_textmap()))


class _ToMcp(textmap.TextMapPropagator):
    def __init__(self, inner: textmap.TextMapPropagator) -> None:
        self._inner = inner

    def inject(
        self,
        carrier: Any,
        context: Context | None = None,
        setter: textmap.Setter[Any] = textmap.default_setter,
    ) -> None:
        if names.MCP_METHOD in getattr(trace.get_current_span(context), "attributes", {}):
            for key, value in labels.current(context).items():
                context = baggage.set_baggage(key, value, context)
        self._inner.inject(carrier, context, setter)

    def extract(self, *args: Any, **kwargs: Any) -> Context:
        return self._inner.extract(*args, **kwargs)

    @property
    def fields(self) -> set[str]:
        return self._inner.fields
