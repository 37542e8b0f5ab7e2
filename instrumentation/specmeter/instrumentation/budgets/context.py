"""How full a context window is, and when a new conversation is the cheaper one."""

import math
from collections.abc import Mapping
from typing import NamedTuple

DEFAULT_WINDOW = 200_000
DEFAULT_COMPACT_PERCENT = 85
DEFAULT_READ_RATIO = 0.1
WRITE_RATIOS = {"5m": 1.25, "1h": 2.0}
# What a new conversation has to send again: system prompt, tools, instructions, files read anew.
REBUILT_TOKENS = 50_000
_LARGE_WINDOW = 500_000
# Claude Code reports the window of the Claude model that a GLM model stands in for.
_GLM_WINDOWS = {
    **dict.fromkeys(("glm-5.3", "glm-5.2"), 1_000_000),
    "glm-5.1": 200_000,
    **dict.fromkeys(("glm-5", "glm-4.7", "glm-4.6", "glm-4.5"), 128_000),
}


class Context(NamedTuple):
    """The input of the latest call, cache included, in a window that compacts at a percentage."""

    tokens: int
    window: int
    compact_percent: int = DEFAULT_COMPACT_PERCENT

    @property
    def gauge(self) -> float:
        """The share of the way to compaction."""
        return min(1, self.tokens * 100 / (self.window * self.compact_percent))

    @property
    def handoff(self) -> str | None:
        """`soon` or `now`, once the work should move to a new conversation."""
        soft = 50 if self.window >= _LARGE_WINDOW else 90
        hard = max(soft, min(95, self.compact_percent + 10))
        if self.tokens * 100 >= hard * self.window:
            return "now"
        return "soon" if self.tokens * 100 >= soft * self.window else None


def window(model: str, reported: int | None, own: Mapping[str, int]) -> int:
    """The window of `model`. In each table, the longest name that the model's contains wins."""
    for table in (own, _GLM_WINDOWS):
        if found := [name for name in table if name.lower() in model.lower()]:
            return table[max(found, key=len)]
    return reported or DEFAULT_WINDOW


def turns_to_repay_clearing(tokens: int, write_ratio: float, read_ratio: float) -> int | None:
    """The turns after which clearing a warm cache has been cheaper than reading it, if ever."""
    saved_each_turn = read_ratio * (tokens - REBUILT_TOKENS)
    if saved_each_turn <= 0:
        return None
    return max(0, math.floor((write_ratio - read_ratio) * REBUILT_TOKENS / saved_each_turn)) + 1
