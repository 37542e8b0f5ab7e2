"""Claude Code's status line."""

import json
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from specmeter.instrumentation import checkout, hook, posting
from specmeter.instrumentation.budgets import context, resume, rules
from specmeter.instrumentation.budgets.claude_code import Conversation
from specmeter.instrumentation.budgets.rules import Account
from specmeter.instrumentation.budgets.stores import Ledger

_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# Further off than this, the task is likely to end before clearing has paid.
_MAX_TURNS = 10
_GAUGE_CELLS = 5


def main(arguments: Sequence[str]) -> None:
    """Print the line for the status on standard input. A part that fails is left out."""
    hook.attempt("no status", lambda: _show(json.load(sys.stdin.buffer), arguments))


def context_parts(status: Mapping[str, Any], read_ratio: float | None, now: float) -> Iterator[str]:
    """The gauge, the cache and the advice."""
    reported = status.get("context_window") or {}
    if not (usage := reported.get("current_usage")):
        return
    fullness = context.Context(
        sum(usage.get(key) or 0 for key in _INPUTS),
        _number("MOAI_STATUSLINE_CONTEXT_SIZE") or _window(status, reported),
        min(100, _number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE") or context.DEFAULT_COMPACT_PERCENT),
    )
    filled = round(fullness.gauge * _GAUGE_CELLS)
    yield f"context {'█' * filled}{'░' * (_GAUGE_CELLS - filled)} {fullness.gauge:.0%}"

    cache = status.get("prompt_cache") or {}
    expires_at, hits = cache.get("expires_at") or 0, cache.get("hit_ratio")
    if hits is None and fullness.tokens:
        hits = (usage.get("cache_read_input_tokens") or 0) / fullness.tokens
    is_cold = bool(expires_at) and (expires_at <= now or cache.get("warm") is False)
    if hits is not None:
        left = expires_at and (", cold" if is_cold else f", cold in {_duration(expires_at - now)}")
        yield f"cache {hits:.0%} hit{left or ''}"

    if fullness.handoff:
        yield f"hand off {fullness.handoff}"
    if is_cold and fullness.tokens > context.REBUILT_TOKENS:
        yield "/clear is cheaper now"
    elif expires_at:
        write_ratio = context.WRITE_RATIOS.get(cache.get("ttl", ""), context.WRITE_RATIOS["5m"])
        read_ratio = context.DEFAULT_READ_RATIO if read_ratio is None else read_ratio
        turns = context.turns_to_repay_clearing(fullness.tokens, write_ratio, read_ratio)
        if turns and turns <= _MAX_TURNS:
            yield f"/clear is cheaper after {turns} turn{'s' * (turns > 1)}"


def _show(status: Mapping[str, Any], arguments: Sequence[str]) -> None:
    given = hook.options(arguments)
    parts: list[str] = []
    read_ratio = None

    def add_spend() -> Conversation:
        nonlocal read_ratio
        current = hook.conversation(status, hook.records(status), given)
        with Ledger(current.watch.path) as ledger:
            read_ratio = ledger.latest_call(current.watch.work.conversation)[2]
            parts.extend(_spend_parts(current, ledger))
        return current

    current = hook.attempt("no spend shown", add_spend)
    hook.attempt(
        "no context shown", lambda: parts.extend(context_parts(status, read_ratio, time.time()))
    )
    sys.stdout.buffer.write(f"{resume.one_line(' | '.join(parts))}\n".encode())
    sys.stdout.flush()
    if current and current.watch.spec and current.is_stale:
        posting.detach(lambda: current.refresh(may_import=True))


def _spend_parts(current: Conversation, ledger: Ledger) -> Iterator[str]:
    spec, standing = current.watch.spec, current.standing()
    own = Account("spec", spec, "", "")
    spend = ledger.spend(own)
    # A team's collector knows more of the SPEC than this machine does.
    told = [each for each in current.watch.standings if (each.account, each.unit) == (own, "usd")]
    seen = told[0] if told else spend.against(own, "usd", 1)
    cost = f" {rules.dollars(seen.used)}" if told or spend.changed_at else ""
    if standing in told and standing:
        cost = f" {standing.amounts} ({standing.percent}%)"
    yield (spec or "no SPEC") + cost + (" + unpriced" if seen.is_incomplete else "")
    if standing and standing not in told:
        whose = "" if standing.account == own else f"{standing.account} "
        unpriced = " + unpriced" if standing.is_incomplete else ""
        used = f"{standing.amounts} ({standing.percent}%)"
        if standing.is_veiled:
            used = f"budget at {standing.level}%" if standing.level else f"budget < {rules.WARN}%"
        yield f"{whose}{used}{unpriced}"


def _window(status: Mapping[str, Any], reported: Mapping[str, Any]) -> int:
    model = (status.get("model") or {}).get("id") or ""
    tree = checkout.find(status.get("cwd") or "")
    own = _moai_windows(tree.top) if tree and "glm" in model.lower() else {}
    return context.window(model, reported.get("context_window_size"), own)


def _moai_windows(top: Path) -> dict[str, int]:
    """`llm.glm.context_windows`, the only entries of that file that give a GLM model a number."""
    path = top / ".moai/config/sections/llm.yaml"
    if not path.is_file():
        return {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = re.sub("#.*", "", file.read(1 << 16)).partition("context_windows:")[2]
    entries = re.findall(r"""(glm[\w.-]{0,40})["']?[ \t]*:[ \t]*([1-9][\d_]{2,11})\b""", text, re.I)
    return {name: int(size.replace("_", "")) for name, size in entries}


def _number(variable: str) -> int:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else 0


def _duration(seconds: float) -> str:
    return f"{seconds // 60:.0f}m" if seconds >= 60 else f"{int(seconds)}s"
