"""The copy of a span that may leave the process: its facts, and none of its text."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status

from specmeter.instrumentation import allowed, digests, hidden, names

MCP_SCOPE = "mcp-python-sdk"

_IDENTIFIER = re.compile(r"[\w.:/@<>\[\]{}-]{1,100}", re.ASCII)
_is_kept = functools.lru_cache(4096)(allowed.is_kept)
_is_secret = functools.lru_cache(4096)(allowed.is_secret)


def attributes(given: Mapping[str, Any], keep: tuple[str, ...]) -> dict[str, Any]:
    """Numbers, booleans, allowed text, and the ids, counts and sizes found in other text."""
    kept: dict[str, Any] = {}
    recovered: dict[str, Any] = {}
    for key, value in given.items():
        if _is_kept(key, keep) or (isinstance(value, int | float) and not _is_secret(key, keep)):
            kept[key] = _bare(value)
        elif isinstance(value, str) and value.isdecimal() and allowed.is_count(key):
            kept[key] = int(value[:18])
        if key in hidden.READERS:
            recovered |= hidden.read(hidden.READERS[key], digests.as_text(value))
    return recovered | kept


def span(
    original: ReadableSpan, kept: dict[str, Any], resource: Resource, keep: tuple[str, ...]
) -> ReadableSpan:
    """`original` with the attributes `kept`. Messages of errors and events are left behind."""
    scope = original.instrumentation_scope or InstrumentationScope("")
    events = [event for event in original.events if _IDENTIFIER.fullmatch(event.name)]
    if not original.status.is_ok:
        for event in events:
            if kind := (event.attributes or {}).get("exception.type"):
                kept.setdefault(names.ERROR_TYPE, kind)
    return ReadableSpan(
        _name(original.name, scope.name, kept),
        _without_state(original.context),
        original.parent,
        resource,
        kept,
        [Event(e.name, attributes(e.attributes or {}, keep), e.timestamp) for e in events],
        [Link(link.context) for link in original.links],
        original.kind,
        status=Status(original.status.status_code),
        start_time=original.start_time,
        end_time=original.end_time,
        instrumentation_scope=(
            InstrumentationScope(scope.name, scope.version) if scope.attributes else scope
        ),
    )


def resource(original: Resource, keep: tuple[str, ...]) -> Resource:
    items = ((key, _bare(value)) for key, value in original.attributes.items())
    return Resource(
        {k: v for k, v in items if allowed.is_kept_on_resource(k, digests.as_text(v), keep)}
    )


def _name(name: str, scope: str, kept: Mapping[str, Any]) -> str:
    """Some libraries name a span after a task or a query, so a name must be made of known parts."""
    first, *rest = name.split(" ")
    if scope in (names.SCOPE, MCP_SCOPE) or (
        _IDENTIFIER.fullmatch(first) and (not rest or " ".join(rest) in kept.values())
    ):
        return name.encode(errors="replace").decode()
    return str(kept.get(names.OPERATION, scope))


def _bare(value: Any) -> Any:
    return allowed.bare(value) if isinstance(value, str) else value


def _without_state(context: SpanContext) -> SpanContext:
    return SpanContext(context.trace_id, context.span_id, False, context.trace_flags)
