"""The levers inside a Python `mcp` server."""

import dataclasses
import importlib.util
from typing import Any

lazy from mcp.server import MCPServer, Server
lazy from mcp.shared.subscriptions import ToolsListChanged
lazy from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from specmeter.instrumentation import names
from specmeter.instrumentation.mcp_economy.menu import Levers
from specmeter.instrumentation.mcp_economy.results import on_the_wire
from specmeter.instrumentation.mcp_economy.schemas import Json
from specmeter.instrumentation.mcp_economy.shrinker import Shrinker
from specmeter.instrumentation.mcp_economy.workflow import Gate, Workflow
from specmeter.instrumentation.tracing import mcp_spans
from specmeter.instrumentation.tracing.mcp_spans import Next


def shrink[AnyServer: MCPServer[Any] | Server[Any]](
    server: AnyServer,
    *,
    limit: int | None = None,
    select: bool = False,
    toon: bool = False,
    group: bool = False,
    sort: bool = False,
    workflow: Workflow | None = None,
) -> AnyServer:
    """Shrink the tool list and the results of `server`, and return it."""
    if toon and not importlib.util.find_spec("toon_format"):
        raise ImportError("toon=True needs the extra: install specmeter-instrumentation[mcp]")
    shrinker = Shrinker(Levers(limit, select, toon, group, sort))
    is_fixed = not (workflow and workflow.changes_list)

    async def middleware(ctx: Any, call_next: Next) -> Any:
        if ctx.method not in ("tools/list", "tools/call"):
            return await call_next(ctx)

        async def send(method: str, params: Json) -> Json:
            return on_the_wire(
                await call_next(dataclasses.replace(ctx, method=method, params=params))
            )

        params = dict(ctx.params or {})
        # Over HTTP, each caller may be shown other tools.
        remembers = is_fixed and ctx.request is None
        pending = shrinker.handle(ctx.method, params, send, remembers=remembers)
        return await mcp_spans.complete(
            ctx.method, params, pending, {names.MCP_SERVER: server.name}
        )

    # Before the application's middleware, so that its access rules see real tools, not groups.
    at = sum(type(each).__module__.startswith("mcp.") for each in server.middleware)
    server.middleware[at:at] = [middleware, *([_gated(server, Gate(workflow))] if workflow else [])]
    return server


def _gated(server: Any, gate: Gate) -> Any:
    flow = gate.workflow

    async def middleware(ctx: Any, call_next: Next) -> Any:
        async def send() -> Json:
            return on_the_wire(await call_next(ctx))

        if ctx.method == "tools/call":
            return await gate.call(ctx, send, lambda: _announce(server, ctx))
        if flow.changes_list and ctx.method == "tools/list":
            listing, run = await send(), gate.run(ctx)
            tools = flow.shown(listing["tools"], run.state if run else flow.initial)
            fresh = {"ttlMs": 0, "cacheScope": "private"} if "ttlMs" in listing else {}
            return listing | fresh | {"tools": tools}
        if flow.changes_list and ctx.method == "initialize":
            opening = await send()
            opening["capabilities"].setdefault("tools", {})["listChanged"] = True
            return opening
        return await call_next(ctx)

    return middleware


async def _announce(server: Any, ctx: Any) -> None:
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        await ctx.session.send_tool_list_changed()
    elif bus := getattr(server, "_subscriptions", None):
        await bus.publish(ToolsListChanged())
