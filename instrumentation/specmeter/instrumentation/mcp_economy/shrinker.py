"""The levers applied to one request. The middleware and the proxy differ only in their `send`."""

import functools
import re
import secrets
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from opentelemetry import trace

from specmeter.instrumentation import digests, estimates, names
from specmeter.instrumentation.mcp_economy import groups, levers, results, schemas
from specmeter.instrumentation.mcp_economy.menu import REST, SELECT, Levers, Menu, Offer, whole_list
from specmeter.instrumentation.mcp_economy.schemas import Json
from specmeter.instrumentation.tracing import spans

Send = Callable[[str, Json], Awaitable[Json]]

# Cut results wait in memory for their other rows to be asked for. The newest always stays.
HELD_RESULTS = 256
HELD_CHARACTERS = 32_000_000
# Claude Code's id for a call, which ties our span to the agent's own report of it.
_CALL_ID_META = "claudecode/toolUseId"
_REST = re.compile(r"([0-9a-f]{16}):([0-9]{1,12})")


class Shrunk(NamedTuple):
    result: Json
    notice: str = ""
    has_more: bool = False


class Shrinker:
    def __init__(self, chosen: Levers) -> None:
        self.levers = chosen
        self.menu: Menu | None = None
        self._held: dict[tuple[str, str], tuple[Json, int]] = {}
        self._is_destructive: dict[str, bool] = {}

    async def handle(self, method: str, params: Json, send: Send, *, remembers: bool) -> Json:
        """The result of a request. It is the server's own object where nothing was changed.

        `remembers` the tool list between calls, which is wrong where the list varies by caller.
        """
        send = functools.partial(self._marking, send)
        if method == "tools/list" and self.levers and params.get("cursor") is None:
            listing, menu = await self._list(params, send, remembers)
            return listing | {"tools": menu.listed}
        if method != "tools/call":
            return await send(method, params)
        name, arguments = params.get("name"), params.get("arguments") or {}
        meta = _meta(params)
        if isinstance(call_id := meta.get(_CALL_ID_META), str):
            trace.get_current_span().set_attribute(names.TOOL_CALL_ID, call_id)
        if self.levers and isinstance(name, str) and isinstance(arguments, dict):
            known = self.menu if remembers else None
            if known is None or not (name in known.offers or name in known.groups):
                meta = {key: meta[key] for key in meta if key != "progressToken"}
                _, known = await self._list({"_meta": meta}, send, remembers)
            if name in known.offers or name in known.groups:
                return await self._call(known, params, send)
        result = await send(method, params)
        return _measured(params, Shrunk(result), result)

    async def _marking(self, send: Send, method: str, params: Json) -> Json:
        """`send`, marking each successful call of a tool that its server lists as destructive."""
        result = await send(method, params)
        with spans.quietly("reading an MCP tool's annotations"):
            if method == "tools/list":
                for tool in result.get("tools", ()):
                    self._is_destructive[tool["name"]] = groups.is_destructive(tool)
            elif method == "tools/call" and self._is_destructive.get(str(params.get("name"))):
                span = trace.get_current_span()
                is_marked = names.TOOL_HAZARD in getattr(span, "attributes", {})
                if results.is_success(result) and not is_marked:
                    span.set_attribute(names.TOOL_HAZARD, "destructiveHint")
        return result

    async def _list(self, params: Json, send: Send, remembers: bool) -> tuple[Json, Menu]:
        listing = await whole_list(lambda page: send("tools/list", params | page))
        menu = Menu(listing["tools"], self.levers)
        self.menu = menu if remembers else None
        return listing, menu

    async def _call(self, menu: Menu, params: Json, send: Send) -> Json:
        name, arguments = params["name"], dict(params.get("arguments") or {})
        is_grouped = name in menu.groups
        try:
            if is_grouped:
                tool, arguments = groups.route(menu.groups[name], arguments)
                name = tool["name"]
            offer = menu.offers[name]
            wanted = _wanted(offer, _take(offer, arguments, SELECT))
            ticket, offset = self._place(offer, _take(offer, arguments, REST))
        except ValueError as error:
            return _measured(params, Shrunk(results.refusal(str(error))), {})
        if is_grouped or arguments != (params.get("arguments") or {}):
            params = params | {"name": name, "arguments": arguments}
        held = self._held.get((name, ticket))
        original = held[0] if held else await send("tools/call", params)
        shrunk = Shrunk(original)
        with spans.quietly("shrinking a result; it was returned whole"):
            shrunk = reshape(original, offer, self.levers.toon, wanted, ticket, offset)
        if shrunk.has_more and not held:
            self._hold((name, ticket), original)
        if is_grouped:
            trace.get_current_span().set_attribute(names.TOOL_NAME, name)
        # Later rows were counted with the first, so that fetching them takes the saving back.
        return _measured(params, shrunk, {} if offset else original)

    def _place(self, offer: Offer, rest: object) -> tuple[str, int]:
        if not rest:
            return secrets.token_hex(8), 0
        found = _REST.fullmatch(str(rest))
        if not found:
            raise ValueError(f"Leave {REST} out, or give it exactly as a result named it.")
        if (offer.tool["name"], found[1]) not in self._held and not groups.is_read_only(offer.tool):
            raise ValueError(
                f"Those rows are no longer held. A call without {REST} runs the tool again."
            )
        return found[1], int(found[2])

    def _hold(self, key: tuple[str, str], result: Json) -> None:
        self._held[key] = result, len(digests.as_text(result))
        while len(self._held) > 1 and (
            len(self._held) > HELD_RESULTS
            or sum(n for _, n in self._held.values()) > HELD_CHARACTERS
        ):
            del self._held[next(iter(self._held))]


def reshape(
    result: Json, offer: Offer, toon: bool, wanted: list[str], ticket: str, offset: int = 0
) -> Shrunk:
    """`result` cut, narrowed to `wanted` and encoded; or as it is, where that is not safe."""
    is_asked = offer.limit or wanted or toon
    found = results.payload(result) if is_asked and results.is_success(result) else None
    if found is None:
        return Shrunk(result)
    data, notes, has_more = found.data, [], False
    if wanted and (present := levers.fields(data)):
        # Without a schema, a field that is not there is more likely a wrong guess than empty.
        if not offer.fields and (missing := [name for name in wanted if name not in present]):
            notes.append(f"No field {', '.join(missing)}, so all fields are shown.")
        else:
            data = levers.select(data, wanted)
    if offer.limit:
        # The schema's paths start at the structured content, which may wrap the data in a key.
        is_wrapped = found.data is not result.get("structuredContent")
        whole = {path[1:] for path in offer.whole} if is_wrapped else offer.whole
        data, lengths = levers.cut(data, offer.limit, offset, whole)
        end = offset + offer.limit
        notes += [_counts(path, length, offset, end) for path, length in lengths.items()]
        if has_more := any(length > end for length in lengths.values()):
            notes.append(
                f'For the next rows, repeat this call with {REST}="{ticket}:{end}", '
                "before following any cursor. Better, narrow the call with its filters."
            )

    is_changed = bool(notes) or data != found.data
    texts = found.texts(data)
    as_sent = texts if is_changed else [result["content"][at]["text"] for at in found.blocks]
    table = toon and levers.toon(data, as_sent, [digests.as_text(data)])
    if not is_changed and not table:
        return Shrunk(result)
    smaller = found.replace(data, [table] if table else texts, " ".join(notes))
    is_checked = is_changed and offer.output and found.structure
    if is_checked and not schemas.accepts(offer.output, smaller["structuredContent"]):
        return Shrunk(result)
    return Shrunk(smaller, " ".join(notes), has_more)


def _counts(path: schemas.Path, length: int, start: int, end: int) -> str:
    shown, hidden = len(range(length)[start:end]), max(0, length - end)
    where = f" of {'.'.join(path)}" if path else ""
    after = f" after the first {min(start, length)}" if start else ""
    return f"Showing {shown} of {length} rows{where}{after}; {hidden} hidden."


def _take(offer: Offer, arguments: Json, name: str) -> object:
    """Remove one of our arguments, unless the tool has one of that name itself."""
    is_own = name in schemas.inputs(offer.tool)
    return None if is_own else arguments.pop(name, None)


def _wanted(offer: Offer, given: object) -> list[str]:
    if not given or not offer.can_select:
        return []
    if not isinstance(given, list) or not all(isinstance(name, str) for name in given):
        raise ValueError(f"{SELECT} is a list of field names.")
    if offer.fields and (unknown := [name for name in given if name not in offer.fields]):
        raise ValueError(
            f"No field {', '.join(unknown)}. {SELECT} takes: {', '.join(offer.fields)}."
        )
    return given


def _meta(params: Json) -> Json:
    meta = params.get("_meta")
    return meta if isinstance(meta, dict) else {}


def _measured(params: Json, shrunk: Shrunk, original: Json) -> Json:
    span = trace.get_current_span()
    if span.is_recording() and "content" in shrunk.result:
        with spans.quietly("estimating an MCP result"):
            # Claude Code shows its model the structured content, where TOON saves nothing.
            is_claude_code = _CALL_ID_META in _meta(params)
            after, before = (
                sum(results.block_tokens(each, prefers_structured=is_claude_code))
                for each in (shrunk.result, original)
            )
            span.set_attribute(names.TOOL_RESULT_TOKENS, after)
            span.set_attribute(names.TOOL_ORIGINAL_TOKENS, before)
            span.set_attribute(names.TOOL_OVERHEAD_TOKENS, estimates.tokens(shrunk.notice))
    return shrunk.result
