"""Completing the `mcp` SDK's own spans with the session, the protocol version and sizes."""

import contextlib
import copy
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from opentelemetry import trace
lazy from mcp import Client
lazy from mcp.server import MCPServer, Server

from specmeter.instrumentation import digests, names
from specmeter.instrumentation.tracing import spans

Next = Callable[[Any], Awaitable[Any]]

# Only HTTP before 2026-07-28 has session ids, so the client names its connection itself.
_SESSION = "specmeter/sessionId"


@contextlib.asynccontextmanager
async def mcp_client(client: Client) -> AsyncIterator[Client]:
    """Connect `client`, as `async with client` does, and measure its session and requests."""
    session: dict[str, Any] = {names.MCP_SESSION_ID: uuid.uuid4().hex}

    async def middleware(message: Any, call_next: Next) -> Any:
        if message.is_notification:
            return await call_next(message)
        result = await complete(
            message.method,
            message.params,
            call_next(message.with_meta({_SESSION: session[names.MCP_SESSION_ID]})),
            session | _peer(message.context),
        )
        session.update(_peer(message.context))
        return result

    if not client.middleware:
        # The SDK turns its default cache off for middleware, which might rewrite requests.
        client.cache = copy.copy(client.cache)
    client.middleware = [*(client.middleware or ()), middleware]
    began = spans.source.clock()
    try:
        async with client:
            session.update(_peer(client.session))
            yield client
    finally:
        _session_ended("client", began, session.get(names.MCP_PROTOCOL_VERSION))


def mcp_server[AnyServer: MCPServer[Any] | Server[Any]](server: AnyServer) -> AnyServer:
    """Measure the sessions and requests of `server`, and return it."""
    own_id = uuid.uuid4().hex

    async def middleware(ctx: Any, call_next: Next) -> Any:
        session = {names.MCP_SERVER: server.name}
        with spans.quietly("finding an MCP session"):
            connection = ctx.session._connection
            session_id = connection.session_id or (ctx.meta or {}).get(_SESSION)
            # Without HTTP, a server has one client for as long as it runs.
            if session_id or ctx.request is None:
                session[names.MCP_SESSION_ID] = str(session_id or own_id)[:128]
            if ctx.method == "notifications/initialized":
                connection.exit_stack.callback(
                    _session_ended, "server", spans.source.clock(), ctx.protocol_version
                )
        return await complete(ctx.method, ctx.params or {}, call_next(ctx), session)

    server.middleware.append(middleware)
    return server


async def complete(
    method: str, params: Mapping[str, Any], pending: Awaitable[Any], session: Mapping[str, Any]
) -> Any:
    span = trace.get_current_span()
    # A client that calls a server in its own process has no span, and the current one is not ours.
    if getattr(span, "attributes", {}).get(names.MCP_METHOD) != method:
        return await pending
    span.set_attributes(session)
    if method == "tools/call":
        span.set_attribute(names.OPERATION, "execute_tool")
        span.set_attribute(names.TOOL_NAME, str(params.get("name")))
        spans.note_arguments(span, params.get("arguments") or {})
    result = await pending
    with spans.quietly("measuring an MCP result"):
        fields = result if isinstance(result, Mapping) else {}
        if method == "tools/call" and "content" in fields:
            texts = (block.get("text") or digests.as_text(block) for block in fields["content"])
            span.set_attribute(names.TOOL_RESULT_SIZE, sum(map(len, texts)))
        elif method == "tools/list" and "tools" in fields:
            span.set_attributes(digests.tools(fields["tools"]))
        elif method == "initialize" and "protocolVersion" in fields:
            span.set_attribute(names.MCP_PROTOCOL_VERSION, fields["protocolVersion"])
    return result


def _peer(session: Any) -> dict[str, str]:
    known = {
        names.MCP_PROTOCOL_VERSION: session.protocol_version,
        names.MCP_SERVER: session.server_info and session.server_info.name,
    }
    return {key: value for key, value in known.items() if value}


def _session_ended(side: str, began: int, version: str | None) -> None:
    with spans.quietly("measuring an MCP session"):
        if measure := spans.source.measure:
            dimensions = {names.MCP_PROTOCOL_VERSION: version} if version else {}
            measure(
                f"mcp.{side}.session.duration", (spans.source.clock() - began) / 1e9, dimensions
            )
