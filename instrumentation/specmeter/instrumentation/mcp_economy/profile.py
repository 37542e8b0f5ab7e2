"""What a server's definitions and responses cost, and what would make them cost less."""

import collections
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from specmeter.instrumentation import estimates
from specmeter.instrumentation.mcp_economy import menu, results, schemas, shrinker
from specmeter.instrumentation.mcp_economy.menu import Levers, Menu, Offer
from specmeter.instrumentation.mcp_economy.schemas import Json
from specmeter.instrumentation.mcp_economy.survey import Survey

UNKNOWN = "unknown"
ADVISED_LIMIT = 50
_ASSUMED_ROWS = 100
_LIMIT_ARGUMENT = re.compile(
    r"(?i)limit|first|top_?[kn]|page_?size|per_?page|max_?(results|items|rows)"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]")
_FILLER = {"a", "an", "the", "this", "of", "to", "for", "tool", "function", "stuff", "thing"}


class Definition(NamedTuple):
    """What a tool's definition tells. Without an output schema, its results are unknown."""

    tool: str
    tokens: int
    inflation_risk: str = UNKNOWN
    size_risk: str = UNKNOWN
    fields: int | None = None
    unbounded: tuple[str, ...] = ()
    min_tokens: int | None = None
    max_tokens: int | None = None


class Response(NamedTuple):
    tool: str
    tokens: int
    data_tokens: int
    overhead_tokens: int
    overhead_ratio: float
    risk: str
    advisory: str | None
    uncounted_blocks: int
    is_error: bool


class Advice(NamedTuple):
    """`saves_tokens` leave the context; None where that cannot be estimated."""

    tool: str | None
    saves_tokens: int | None
    advice: str


def definition(tool: Json, limit: int | None = None) -> Definition:
    """`limit` supposes one, as `--limit` would set it."""
    name, size, root = tool["name"], menu.tokens(tool), tool.get("outputSchema") or {}
    if results.NOTICE in (own := root.get("properties") or {}):
        root = root | {"properties": {key: own[key] for key in own if key != results.NOTICE}}
    cap = (schemas.lone_text(root) or {}).get("maxLength")
    lists = list(schemas.collections(root))
    if schemas.is_opaque(root) and cap is None and not lists:
        return Definition(name, size)

    tops = {path[0] for path, _ in lists if path}
    parts = [([field for field in schemas.properties(root, root) if field not in tops], 1)]
    unbounded, shared = set(), [limit, *_declared_limits(tool)]
    for path, node in lists:
        fixed = len(node["prefixItems"]) if node.get("items") is False else None
        bounds = [n for n in (node.get("maxItems"), fixed, *shared) if isinstance(n, int | float)]
        if not bounds:
            unbounded.add(".".join(path) or "result")
        row = list(schemas.properties(node.get("items"), root)) or [path[-1] if path else ""]
        parts.append((row, int(min(bounds, default=_ASSUMED_ROWS))))

    count = sum(len(row) for row, _ in parts)
    bases = [(sum(math.ceil(len(field) / 4) + 6 for field in row), n) for row, n in parts]
    most = sum(base * n for base, n in bases) + (0 if unbounded else 50)
    most = most if cap is None else estimates.tokens_of_size(cap)
    if unbounded:
        risk = "critical" if count > 10 else "high"
    else:
        risk = "medium" if count > 20 else "low"
    least = min(most, sum(base for base, _ in bases) + 20)
    loose = tuple(sorted(unbounded))
    return Definition(name, size, risk, estimates.risk(most), count, loose, least, most)


def _declared_limits(tool: Json) -> Iterator[object]:
    yield (tool.get("_meta") or {}).get(menu.LIMIT_META)
    root = tool["inputSchema"]
    for name, field in schemas.properties(root, root).items():
        # An argument that may be left out, and has no default, promises nothing.
        is_always_set = name in (root.get("required") or ()) or any(
            each.get("default") is not None for each in schemas.variants(field, root)
        )
        if _LIMIT_ARGUMENT.fullmatch(name) and is_always_set:
            yield from (each.get("maximum") for each in schemas.variants(field, root))


def response(
    tool: str,
    result: Json,
    overhead_blocks: int = 0,
    ceilings: tuple[int, int, int] = estimates.RISK_CEILINGS,
) -> Response:
    """The last `overhead_blocks` blocks are rules, hints and the like; the others are data."""
    sizes = results.block_tokens(result)
    total, data = sum(sizes), sum(sizes[: max(0, len(sizes) - overhead_blocks)])
    ratio, risk = estimates.overhead_ratio(total - data, data), estimates.risk(total, ceilings)
    advisory = {"critical": "COGNITIVE OVERLOAD", "high": "HIGH TOKEN DENSITY"}.get(risk)
    if not advisory and ratio > estimates.OVERHEAD_LIMIT:
        advisory = "OVERHEAD WARNING"
    uncounted = sum("text" not in block.get("resource", block) for block in result["content"])
    is_error = bool(result.get("isError"))
    return Response(tool, total, data, total - data, ratio, risk, advisory, uncounted, is_error)


def vagueness(tools: list[Json]) -> dict[str, str]:
    """Why a model may pick the wrong tool, for the tools where it may."""
    texts = {tool["name"]: (tool.get("description") or "").strip() for tool in tools}
    uses = collections.Counter(text.casefold() for text in texts.values())
    reasons = {}
    for name, text in texts.items():
        if not text:
            reasons[name] = "no description"
        elif uses[text.casefold()] > 1:
            reasons[name] = "same description as another tool"
        elif len(_words(text) - _words(name) - _FILLER) < 2:
            reasons[name] = "says little beyond its name"
    return reasons


def _words(text: str) -> set[str]:
    return {
        word if (word := found.lower()) in _FILLER else word.rstrip("s")
        for found in _WORD.findall(text)
    }


def advice(survey: Survey, responses: list[Response]) -> list[Advice]:
    """The largest saving first. A lever's saving comes from running it."""
    tools = {tool["name"]: tool for tool in survey.tools}
    found = [*_for_menu(survey)]
    for (name, result), seen in zip(survey.results, responses, strict=True):
        found += _for_response(tools.get(name, {"inputSchema": {}}), result, seen)
    is_limited = {each.tool for each in found if "--limit" in each.advice and each.saves_tokens}
    for name, tool in tools.items():
        now = definition(tool)
        if now.unbounded and name not in is_limited:
            saved = (now.max_tokens or 0) - (definition(tool, ADVISED_LIMIT).max_tokens or 0)
            text = f"Bound {', '.join(now.unbounded)} with maxItems or --limit {ADVISED_LIMIT}"
            found.append(Advice(name, saved, f"{text} (supposing {_ASSUMED_ROWS} rows)."))
        elif now.size_risk in ("high", "critical") and not now.unbounded:
            found.append(
                Advice(name, None, f"Lower its bound: it allows {now.max_tokens:,} tokens.")
            )
        if (now.fields or 0) > 15:
            found.append(Advice(name, None, f"Offer --select: it returns {now.fields} fields."))
    worthwhile = [each for each in found if each.saves_tokens is None or each.saves_tokens > 0]
    return sorted(worthwhile, key=lambda each: -(each.saves_tokens or 0))


def _for_menu(survey: Survey) -> Iterator[Advice]:
    whole = menu.tokens(*survey.tools)
    # An unstable list costs far more, since all that follows it misses the cache too.
    if not survey.is_list_stable:
        yield Advice(None, whole, "Keep the definitions equal: each change voids the prompt cache.")
    if not survey.is_order_stable:
        yield Advice(None, whole, "Fix the order with --sort: each change voids the prompt cache.")
    grouped = menu.tokens(*Menu(survey.tools, Levers(group=True, toon=True)).listed)
    yield Advice(None, whole - grouped, "Group the tools with --group --toon.")
    for name, reason in vagueness(survey.tools).items():
        yield Advice(name, None, f"Say when to use it: {reason}.")
    if unknown := sum(definition(tool).inflation_risk == UNKNOWN for tool in survey.tools):
        text = f"{unknown} of {len(survey.tools)} tools do not declare the fields that they return"
        yield Advice(None, None, f"{text}: add output schemas, or measure them with --call.")


def _for_response(tool: Json, result: Json, seen: Response) -> Iterator[Advice]:
    for levers, text in (
        (Levers(limit=ADVISED_LIMIT), f"Cut its rows with --limit {ADVISED_LIMIT}."),
        (Levers(toon=True), "Encode its rows with --toon."),
    ):
        smaller = shrinker.reshape(result, Offer(tool, levers), levers.toon, [], "0" * 16).result
        yield Advice(seen.tool, seen.tokens - sum(results.block_tokens(smaller)), text)
    if seen.overhead_ratio > estimates.OVERHEAD_LIMIT:
        excess = seen.overhead_tokens - math.floor(seen.data_tokens * estimates.OVERHEAD_LIMIT)
        yield Advice(seen.tool, excess, "Trim the rules and hints that follow its data.")
