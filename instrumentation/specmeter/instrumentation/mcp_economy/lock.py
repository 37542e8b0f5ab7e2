"""A lockfile of what a server's tools cost, and what has become worse since."""

import json
from collections.abc import Iterator
from pathlib import Path

from specmeter.instrumentation import digests, estimates
from specmeter.instrumentation.mcp_economy import profile
from specmeter.instrumentation.mcp_economy.schemas import Json
from specmeter.instrumentation.mcp_economy.survey import Survey

VERSION = 1
_RISKS = ("inflation_risk", "size_risk")


def of(survey: Survey) -> Json:
    """The lock. It holds no time and no command, so it changes only when the tools do."""
    tools = {}
    for tool in survey.tools:
        found = profile.definition(tool)
        tools[found.tool] = {
            "hash": digests.text_hash(json.dumps(tool, sort_keys=True, separators=(",", ":"))),
            "unbounded": list(found.unbounded),
            **{key: getattr(found, key) for key in ("tokens", "fields", "max_tokens", *_RISKS)},
        }
    return {
        "version": VERSION,
        "server": survey.server,
        "hash": digests.text_hash("\n".join(each["hash"] for each in tools.values())),
        "order": list(tools),
        "tools": tools,
    }


def text(lock: Json) -> str:
    return json.dumps(lock, indent=2, sort_keys=True) + "\n"


def read(path: Path) -> Json:
    """Raises `ValueError` for what is not a lockfile."""
    try:
        lock = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    match lock:
        case {"version": 1, "server": _, "order": [*order], "tools": {**tools}} if all(
            map(_is_entry, tools.values())
        ) and sorted(map(str, order)) == sorted(map(str, tools)):
            return dict(lock)
    raise ValueError(f"{path} is not a whole lockfile of version {VERSION}")


def _is_entry(entry: object) -> bool:
    match entry:
        case {"tokens": int(), "unbounded": list(), "inflation_risk": one, "size_risk": other}:
            return all(risk in (*estimates.RISKS, profile.UNKNOWN) for risk in (one, other))
    return False


def regressions(old: Json, new: Json, tolerance: float) -> Iterator[str]:
    """A line for each change for the worse. Definitions may grow by `tolerance` percent."""
    before, after = old["tools"], new["tools"]
    if old["server"] != new["server"] and before.keys().isdisjoint(after):
        yield f"the lock is of another server: {old['server']}, not {new['server']}"
        return
    for name, now in after.items():
        if name in before:
            yield from (f"{name}: {change}" for change in _worse(before[name], now, tolerance))
        elif now["unbounded"]:
            yield f"{name}: new, and {', '.join(now['unbounded'])} is unbounded"
        elif now["size_risk"] in ("high", "critical"):
            yield f"{name}: new, with {now['size_risk']} size risk"

    totals = [sum(tool["tokens"] for tool in tools.values()) for tools in (before, after)]
    if growth := _growth(totals[0], totals[1], tolerance):
        added = [name for name in after if name not in before]
        yield f"all definitions {growth}" + (f"; new: {', '.join(added)}" if added else "")

    was = [name for name in old["order"] if name in after]
    now_order = [name for name in new["order"] if name in before]
    for first, second in zip(was, now_order, strict=True):
        if first != second:
            yield f"{second}: the order changed; it now comes before {first}"
            break


def _worse(was: Json, now: Json, tolerance: float) -> Iterator[str]:
    if growth := _growth(was["tokens"], now["tokens"], tolerance):
        yield f"its definition {growth}"
    # A first output schema shows a risk that was there before.
    if was["inflation_risk"] == profile.UNKNOWN:
        return
    if now["inflation_risk"] == profile.UNKNOWN:
        yield f"risk went from {was['inflation_risk']} to unknown; its output schema is gone"
        return
    for key in _RISKS:
        if was[key] in estimates.RISKS[: estimates.RISKS.index(now[key])]:
            yield f"{key.replace('_', ' ')} rose from {was[key]} to {now[key]}"
    for path in now["unbounded"]:
        if path not in was["unbounded"]:
            yield f"{path} became unbounded"


def _growth(was: int, now: int, tolerance: float) -> str | None:
    if (now - was) * 100 <= was * tolerance:
        return None
    return f"grew from {was:,} to {now:,} estimated tokens, past the tolerance of {tolerance:g}%"
