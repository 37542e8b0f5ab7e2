"""What a simulated agent sends on each turn, and the ways in which it can break its own cache."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from specmeter.cli.demo.models import MODELS
from specmeter.cli.demo.plan import Role
from specmeter.cli.demo.provider import CHARACTERS_PER_TOKEN, LONG_LIFETIME

_TOKENS_PER_TOOL = 250


@dataclass
class Context:
    """`cause` is the true reason why the next request will miss, which only the ledger learns."""

    role: Role
    history: list[dict[str, str]]
    cause: str | None
    system_date: str = ""
    sent_at: float | None = None

    @property
    def fixed_tokens(self) -> int:
        return self.role.system_tokens + _TOKENS_PER_TOOL * len(self.role.tools)

    def restart(self, history: list[dict[str, str]]) -> None:
        self.history, self.cause = history, "compaction"

    def change(self, cause: str, **settings: Any) -> None:
        self.role, self.cause = replace(self.role, **settings), cause

    def send(self, now: float) -> str | None:
        """Note that a request leaves at `now`, and give the cause of its miss."""
        lifetime = LONG_LIFETIME if self.role.long_cache else MODELS[self.role.model].cache_seconds
        has_expired = self.sent_at is not None and now - self.sent_at > lifetime
        cause, self.cause, self.sent_at = self.cause, None, now
        return "idle_expiry" if has_expired and cause != "compaction" else cause

    def request(self, is_openai_shaped: bool) -> dict[str, Any]:
        role = self.role
        tools = [{"name": name, "description": text(name, _TOKENS_PER_TOOL)} for name in role.tools]
        system = text(role.agent + self.system_date, role.system_tokens)
        effort = {"effort": role.effort} if role.effort else None
        prompt: dict[str, Any]
        if is_openai_shaped:
            prompt = {"instructions": system, "input": self.history, "reasoning": effort}
        else:
            prompt = {"system": system, "messages": self.history, "output_config": effort}
            prompt["cache_control"] = {
                "type": "ephemeral",
                "ttl": "1h" if role.long_cache else "5m",
            }
            prompt["service_tier"] = "batch" if role.in_batches else "auto"
        return {"model": role.model, "tools": tools, **prompt}


def _dated_system(context: Context, turn: int, _is_time: bool) -> None:
    context.system_date, context.cause = f"minute {turn}", "system_changed"


def _shuffled_tools(context: Context, turn: int, _is_time: bool) -> None:
    if turn % 4 == 0:
        first, *rest = context.role.tools
        context.change("tools_changed", tools=(*rest, first))


def _late_tool(context: Context, _turn: int, is_time: bool) -> None:
    if is_time:
        context.change("tools_changed", tools=("write_spec", *context.role.tools))


def _model_switch(context: Context, _turn: int, is_time: bool) -> None:
    if is_time:
        is_opus = "opus" in context.role.model
        context.change("model_switch", model="claude-sonnet-5" if is_opus else "claude-opus-5")


def _effort_switch(context: Context, _turn: int, is_time: bool) -> None:
    if is_time:
        context.change("effort_switch", effort="high")


def _rewritten_history(context: Context, turn: int, _is_time: bool) -> None:
    """As a client does that strips old thinking anew on every turn."""
    if turn > 2:
        tokens = len(context.history[1]["content"]) // CHARACTERS_PER_TOKEN
        context.history[1] = {"role": "assistant", "content": text(f"edit {turn}", tokens)}
        context.cause = "prefix_churn"


# Each runs after every turn. One that strikes once does so when its last argument is true.
FAULTS: dict[str, Callable[[Context, int, bool], None]] = {
    "dated_system": _dated_system,
    "shuffled_tools": _shuffled_tools,
    "late_tool": _late_tool,
    "model_switch": _model_switch,
    "effort_switch": _effort_switch,
    "rewritten_history": _rewritten_history,
}


def message(role: str, tokens: int, rng: random.Random) -> dict[str, str]:
    return {"role": role, "content": text(f"{rng.getrandbits(64):x}", tokens)}


def text(mark: str, tokens: int) -> str:
    return mark.ljust(tokens * CHARACTERS_PER_TOKEN, ".")
