"""A prompt cache: exact prefixes, expiry when idle, and no reading of what is being written."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Block(NamedTuple):
    """One part of a prompt: a tool definition, the system prompt or a message."""

    content: Hashable
    tokens: int


@dataclass
class _Entry:
    readable_at: float
    lifetime: float
    used_at: float


class PromptCache:
    """Any prefix that ends between two blocks can be read, if it is long enough."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def use(
        self, blocks: Sequence[Block], *, now: float, ready_at: float, lifetime: float, least: int
    ) -> tuple[int, int]:
        """The tokens read and written by a request. Others can read its writes from `ready_at`."""
        key = tokens = read = written = 0
        for block in blocks:
            key, tokens = hash((key, block.content)), tokens + block.tokens
            if tokens < least:
                continue
            entry = self._entries.get(key)
            if entry is None or now > entry.used_at + entry.lifetime:
                entry = self._entries[key] = _Entry(ready_at, lifetime, now)
            entry.used_at = now
            if entry.readable_at <= now:
                read = tokens
            else:
                entry.lifetime = max(entry.lifetime, lifetime)
            written = tokens - read
        return read, written
