"""`spec`, `agent` and `tool`: saying whose work the code inside does."""

import secrets
from collections.abc import Callable
from typing import Any, overload

from opentelemetry import context as contexts
from opentelemetry import trace

from specmeter.instrumentation import names
from specmeter.instrumentation.tracing import labels, spans
from specmeter.instrumentation.tracing.blocks import Block, Run


def spec(spec_id: str | None, *, phase: str | None = None) -> Block:
    """Give everything inside to a SPEC. With None, the enclosing SPEC, if any, stays."""
    if callable(spec_id):
        raise TypeError('spec needs an id, as in @spec("SPEC-AUTH-001")')
    own = _given({names.SPEC_ID: spec_id, names.SPEC_PHASE: phase})
    return Block(lambda: Run(labels.bind(labels.overlay(labels.current(), own))))


@overload
def agent(name: str, *, version: str | None = None, conversation: str | None = None) -> Block: ...
@overload
def agent[Function: Callable[..., Any]](name: Function, /) -> Function: ...
def agent[Function: Callable[..., Any]](
    name: str | Function, *, version: str | None = None, conversation: str | None = None
) -> Block | Function:
    """One run of an agent. Runs that continue one history pass the same `conversation`."""
    if callable(name):
        return agent(name.__name__)(name)

    def begin() -> Run:
        outer = labels.current()
        run_id = secrets.token_hex(8)
        own = {
            names.AGENT_NAME: name,
            names.AGENT_VERSION: version,
            names.CONVERSATION_ID: conversation or outer.get(names.CONVERSATION_ID, run_id),
            names.THREAD_ID: name if conversation else run_id,
        }
        given = _given(own)
        with labels.attached(labels.bind(labels.overlay(outer, given))):
            return _run("invoke_agent", name, given)

    return Block(begin)


def create_agent(name: str, *, version: str | None = None, model: str | None = None) -> Block:
    """The making of an agent, such as a request that registers it with a service."""
    attributes = {names.AGENT_NAME: name, names.AGENT_VERSION: version, names.REQUEST_MODEL: model}
    return Block(lambda: _run("create_agent", name, _given(attributes), trace.SpanKind.CLIENT))


@overload
def tool(name: str, *, arguments: object = None, call_id: str | None = None) -> Block: ...
@overload
def tool[Function: Callable[..., Any]](name: Function, /) -> Function: ...
def tool[Function: Callable[..., Any]](
    name: str | Function, *, arguments: object = None, call_id: str | None = None
) -> Block | Function:
    """One call of a tool. Of its arguments and result, only sizes and a hash are kept."""
    if callable(name):
        return tool(name.__name__)(name)

    def begin() -> Run:
        attributes = _given({names.TOOL_NAME: name, names.TOOL_CALL_ID: call_id})
        run = _run("execute_tool", name, attributes)
        if arguments is not None:
            spans.note_arguments(run.span, arguments)
        return run

    return Block(begin, measures_calls=True)


def _run(
    operation: str,
    name: str,
    attributes: dict[str, str],
    kind: trace.SpanKind = trace.SpanKind.INTERNAL,
) -> Run:
    span = spans.start(f"{operation} {name}", {names.OPERATION: operation, **attributes}, kind)
    if not span.is_recording():
        return Run(contexts.get_current())
    return Run(trace.set_span_in_context(span), span)


def _given(values: dict[str, str | None]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items() if value}
