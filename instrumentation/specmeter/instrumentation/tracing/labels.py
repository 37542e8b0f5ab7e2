"""Whose work is running: the SPEC, agent and conversation that every new span is given."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from opentelemetry import baggage, trace
from opentelemetry import context as contexts
from opentelemetry.context import Context

from specmeter.instrumentation import names

Labels = dict[str, str]

OF_ONE_AGENT = (names.AGENT_NAME, names.AGENT_VERSION, names.THREAD_ID)
KEYS = (names.SPEC_ID, names.SPEC_PHASE, names.CONVERSATION_ID, *OF_ONE_AGENT)

_BOUND = contexts.create_key("specmeter.labels")


@dataclass
class Tally:
    """The calls of one agent run. Sets, because several spans may describe one call."""

    inferences: set[object] = field(default_factory=set)
    tools: set[object] = field(default_factory=set)


@dataclass
class Heritage:
    """What a span hands down. Kept apart from its attributes, which limits may evict."""

    labels: Labels
    tally: Tally | None = None
    outermost_inference: int | None = None
    outermost_tool: int | None = None


heritages: weakref.WeakValueDictionary[int, Heritage] = weakref.WeakValueDictionary()
of_process: Labels = {}


def among(attributes: Mapping[str, object]) -> Labels:
    """The labels in `attributes`."""
    return {key: value for key in KEYS if isinstance(value := attributes.get(key), str)}


def overlay(outer: Labels, inner: Labels) -> Labels:
    """`inner` over `outer`. Another agent or SPEC does not keep the details of the outer one."""
    stale: list[str] = []
    for owner, *details in (OF_ONE_AGENT, (names.SPEC_ID, names.SPEC_PHASE)):
        if inner.get(owner, outer.get(owner)) != outer.get(owner):
            stale += details
    return {key: value for key, value in outer.items() if key not in stale} | inner


def current(context: Context | None = None) -> Labels:
    """The labels in force: those of the innermost block or span, else the caller's baggage."""
    span = trace.get_current_span(context)
    span_id = span.get_span_context().span_id
    bound = contexts.get_value(_BOUND, context)
    if isinstance(bound, tuple) and bound[0] == span_id:
        return dict(bound[1])
    if heritage := heritages.get(span_id):
        # A framework may name its agent only after it has started the span.
        changed = among(getattr(span, "attributes", {})).items() - heritage.labels.items()
        return overlay(heritage.labels, dict(changed))
    return overlay(of_process, among(baggage.get_all(context)))


def bind(labels: Labels, context: Context | None = None) -> Context:
    """A context with exactly these labels."""
    span_id = trace.get_current_span(context).get_span_context().span_id
    return contexts.set_value(_BOUND, (span_id, labels), context)


@contextlib.contextmanager
def attached(context: Context) -> Iterator[None]:
    """Run a block in `context`."""
    token = contexts.attach(context)
    try:
        yield
    finally:
        contexts.detach(token)
