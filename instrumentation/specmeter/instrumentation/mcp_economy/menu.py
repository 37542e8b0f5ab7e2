"""The tool list that a client is shown, and the way back to the server's own tools."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from specmeter.instrumentation import digests, estimates
from specmeter.instrumentation.mcp_economy import groups, results, schemas
from specmeter.instrumentation.mcp_economy.schemas import Json

SELECT = "_select"
REST = "_rest"
LIMIT_META = "specmeter/limit"
MAX_PAGES = 1_000


@dataclass(frozen=True)
class Levers:
    """What to shrink. Any lever also sorts the tools by name; `sort` does only that."""

    limit: int | None = None
    select: bool = False
    toon: bool = False
    group: bool = False
    sort: bool = False

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise ValueError(f"limit must be at least 1, not {self.limit}")

    def __bool__(self) -> bool:
        return any(vars(self).values())


def prompt_text(tool: Json) -> str:
    """The parts of a definition that model APIs take, and so bill on every turn."""
    return digests.as_text(
        {k: tool[k] for k in ("name", "description", "inputSchema") if k in tool}
    )


def tokens(*tools: Json) -> int:
    return sum(estimates.tokens(prompt_text(tool)) for tool in tools)


async def whole_list(page: Callable[[Json], Awaitable[Json]]) -> Json:
    """A `tools/list` result that holds every page. `page` fetches one, given its parameters."""
    first = last = await page({})
    tools = list(first["tools"])
    for _ in range(MAX_PAGES):
        if last.get("nextCursor") is None:
            return {key: first[key] for key in first if key != "nextCursor"} | {"tools": tools}
        last = await page({"cursor": last["nextCursor"]})
        tools += last["tools"]
    raise ConnectionError(f"the tool list has not ended after {MAX_PAGES:,} pages")


class Offer:
    """One of the server's tools, with what the levers add to it."""

    def __init__(self, tool: Json, levers: Levers) -> None:
        self.tool = tool
        output: Json = tool.get("outputSchema") or {}
        own = schemas.inputs(tool)
        lists = list(schemas.collections(output))
        self.whole = {path for path, s in lists if s.get("minItems", 0) > 1 or "prefixItems" in s}
        self.fields = schemas.fields(output)
        is_unknown = schemas.is_opaque(output) or (bool(lists) and not self.fields)
        self.can_select = levers.select and SELECT not in own and bool(self.fields or is_unknown)
        self.limit = levers.limit if REST not in own and (lists or is_unknown) else None
        if self.can_select and self.fields:
            output = schemas.relaxed(output)
        if output.get("type") == "object" and (self.limit or self.can_select):
            notice = {results.NOTICE: {"type": "string"}}
            output = output | {"properties": (output.get("properties") or {}) | notice}
        self.output = output


class Menu:
    def __init__(self, tools: list[Json], levers: Levers) -> None:
        tools = sorted(tools, key=lambda tool: tool["name"])
        self.offers = {tool["name"]: Offer(tool, levers) for tool in tools}
        self.groups = groups.partition(tools) if levers.group else {}
        grouped = {action for actions in self.groups.values() for action in actions}
        self.listed = [
            _extended(
                groups.definition(name, actions, toon=levers.toon),
                [self.offers[action] for action in actions],
            )
            for name, actions in self.groups.items()
        ]
        for name, offer in self.offers.items():
            if name not in grouped:
                output = {"outputSchema": offer.output} if offer.output else {}
                self.listed.append(_extended(offer.tool | output, [offer]))
        self.listed.sort(key=lambda tool: tool["name"])


def _extended(tool: Json, offers: list[Offer]) -> Json:
    added: Json = {}
    if choices := [offer.fields for offer in offers if offer.can_select]:
        known = {"enum": sorted(set().union(*choices))} if all(choices) else {}
        items = {"type": "string", **known}
        added[SELECT] = {"type": "array", "items": items, "description": "Only these result fields"}
    if limit := max(offer.limit or 0 for offer in offers):
        added[REST] = {"type": "string", "description": "Only when a result names it"}
        tool = tool | {"_meta": (tool.get("_meta") or {}) | {LIMIT_META: limit}}
    if not added:
        return tool
    schema = tool["inputSchema"]
    return tool | {"inputSchema": schema | {"properties": (schema.get("properties") or {}) | added}}
