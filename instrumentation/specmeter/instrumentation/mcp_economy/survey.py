"""Asking a server for its tools, with the official client, and for the calls that a user named."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

lazy from mcp import Client, MCPError, StdioServerParameters

from specmeter.instrumentation.mcp_economy import menu
from specmeter.instrumentation.mcp_economy.results import on_the_wire
from specmeter.instrumentation.mcp_economy.schemas import Json
from specmeter.instrumentation.mcp_economy.upstream import Target

MODERN, LEGACY = "2026-07-28", "2025-11-25"
# The SDK's words for the two usual mistakes.
_REASONS = {
    "Connection closed": "the server ended before it answered",
    "HTTP request failed: ConnectError": "cannot connect",
}


@dataclass
class Survey:
    """What each connection listed, and what the named calls returned."""

    server: str | None = None
    protocols: list[str] = field(default_factory=list)
    listings: list[list[Json]] = field(default_factory=list)
    results: list[tuple[str, Json]] = field(default_factory=list)

    @property
    def tools(self) -> list[Json]:
        return self.listings[0]

    @property
    def is_list_stable(self) -> bool:
        """Within each revision: an SDK may spell the same schema in another way for another."""
        spellings = (tuple(sorted(map(menu.prompt_text, tools))) for tools in self.listings)
        return len(set(zip(self.protocols, spellings, strict=True))) == len(set(self.protocols))

    @property
    def is_order_stable(self) -> bool:
        orders = [[tool["name"] for tool in tools] for tools in self.listings]
        common = set(orders[0]).intersection(*orders)
        return len({tuple(name for name in order if name in common) for order in orders}) == 1


def take(
    target: Target,
    protocol: str | None = None,
    calls: Sequence[tuple[str, Json]] = (),
    connections: int = 3,
    seconds: float = 60,
) -> Survey:
    """Without a `protocol`, the second connection tries the older revision."""
    survey = Survey()
    mode = "legacy" if protocol == LEGACY else "auto"

    def visit(mode: str, calls: Sequence[tuple[str, Json]] = ()) -> None:
        try:
            asyncio.run(asyncio.wait_for(_visit(survey, target, mode, protocol, calls), seconds))
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            if isinstance(cause, TimeoutError):
                reason = f"no answer in {seconds:g} seconds"
            reason = _REASONS.get(reason, reason)
            raise ConnectionError(f"{target.label}: {reason}") from cause

    visit(mode)
    if not protocol:
        try:
            visit("legacy")
        except ConnectionError as error:
            # A server may speak only the newer revision.
            if not isinstance(error.__cause__, MCPError):
                raise
    # Calls come last, since they may change the list.
    while len(survey.listings) < connections - 1:
        visit(mode)
    if calls or len(survey.listings) < connections:
        visit(mode, calls)
    return survey


async def _visit(
    survey: Survey,
    target: Target,
    mode: str,
    protocol: str | None,
    calls: Sequence[tuple[str, Json]],
) -> None:
    command, *arguments = target.words
    program = StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
    async with Client(target.http() if target.url else program, mode=mode, cache=None) as client:
        if protocol not in (None, client.protocol_version):
            raise ConnectionError(f"it speaks {client.protocol_version}, not {protocol}")

        async def page(params: Json) -> Json:
            return on_the_wire(await client.list_tools(**params))

        has_tools = client.server_capabilities.tools is not None
        tools = (await menu.whole_list(page))["tools"] if has_tools else []
        listed = [tool["name"] for tool in tools]
        if unknown := [name for name, _ in calls if name not in listed]:
            raise ConnectionError(f"no tool {unknown[0]!r}. It has: {', '.join(listed)}")
        for name, given in calls:
            survey.results.append((name, on_the_wire(await client.call_tool(name, given))))
        survey.server = survey.server or (client.server_info.name if client.server_info else None)
        survey.protocols.append(client.protocol_version)
        survey.listings.append(tools)
