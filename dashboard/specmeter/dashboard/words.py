"""Columns and values as people read them. A column's name tells its unit."""

import datetime as dt
import re
import tomllib
import zoneinfo
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from specmeter.warehouse import schema, subjects
from specmeter.warehouse.rows import usd

_WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
# Columns that hold our own codes, and never a name from telemetry.
_CODED = (
    "cause",
    "scenario",
    "token_kind",
    "step",
    "state",
    "risk",
    "gate",
    "line",
    "topic",
    "drift",
    "status",
    "line_type",
    "decision",
)
_MISSING = {"spec_id": "(no SPEC)", "agent": "(no agent)", "model": "(no model)"}


def label(column: str) -> str:
    plain = re.sub(r"_(usd|ms|seconds|at)$|^is_", "", column).replace("_", " ").capitalize()
    return str(_WORDS["labels"].get(column, plain))


def explanation(column: str, relation: str = "usage") -> str | None:
    """The column's comment in the warehouse or, for one that no relation has, our own."""
    described = schema.relation(relation).column_comments
    own = subjects.RELATIONS[relation].get("columns", {})
    text = own.get(column) or _WORDS["help"].get(column) or described.get(column)
    if not text:
        return None
    return markdown(re.sub(r"`(\w+)`", lambda name: f"“{label(name[1])}”", text))


def markdown(text: str) -> str:
    """Our own prose, in which a dollar sign starts no formula."""
    return text.replace("$", r"\$").replace("NULL", "blank")


def quoted(text: str) -> str:
    """Advice written for a terminal, with its commands in quotation marks."""
    return re.sub(r"`([^`]+)`", r"“\1”", text)


def name(column: str, value: Any) -> Any:
    """A cell of text: a code in words, and a missing key named as such."""
    if value is None:
        return _MISSING.get(column)
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if column == "detail" and value.startswith("also "):
        return value.replace("_", " ")
    if column in _CODED:
        return _WORDS["codes"].get(value, value.replace("_", " ").capitalize())
    return value


def local(moment: dt.datetime, zone: str) -> dt.datetime:
    return moment.replace(tzinfo=dt.UTC).astimezone(zoneinfo.ZoneInfo(zone)).replace(tzinfo=None)


def spell(column: str, value: Any, zone: str = "UTC") -> str:
    match name(column, value):
        case None:
            return "unknown"
        case str(text):
            return text
        case Decimal():
            return money(value)
        case dt.datetime():
            return f"{local(value, zone) if column.endswith('_at') else value:%Y-%m-%d %H:%M:%S}"
        case int() | float() if column.endswith("_ms"):
            return duration(value / 1000)
        case int() | float() if column.endswith("_seconds"):
            return duration(value)
        case float():
            return f"{value:.1%}" if is_share(column) else f"{value:,.2f}"
        case int():
            return _count(value)
    return str(value)


def is_share(column: str) -> bool:
    return column.endswith("_ratio") and column != "overhead_ratio"


def money(amount: Decimal) -> str:
    digits = usd(abs(amount), 2 if abs(amount) >= Decimal("0.01") else None)
    text = f"<${digits[1:]}" if digits.startswith("<") else f"${digits}"
    return f"-{text}" if amount < 0 else text


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.1f}".removesuffix(".0") + " s"


def why_missed(turn: Mapping[str, Any]) -> str:
    facts = {column: spell(column, value) for column, value in turn.items()}
    why = _WORDS["misses"].get(turn["cause"], "{cause}").format_map(facts)
    return f"{why} ({facts['detail']})." if turn["detail"] else f"{why}."


def miss(turn: Mapping[str, Any]) -> str:
    """Why a call missed the cache, and what that cost."""
    excess = turn["excess_cost_usd"]
    cost = f", for {money(excess)} more than a read" if excess else ""
    if not excess and turn["plan_excess_usd"]:
        cost = f", worth {money(turn['plan_excess_usd'])} more than a read at list price"
    return f"{why_missed(turn)} {turn['lost_tokens']:,} tokens were sent again{cost}."


def _count(number: int) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6)):
        if abs(number) >= size:
            return f"{number / size:,.2f}{unit}"
    return f"{number:,}"
