"""A stand-in for the Anthropic Messages and OpenAI Responses APIs, with a ledger of its own."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from specmeter.cli.demo.cache import Block, PromptCache
from specmeter.cli.demo.models import MODELS

CHARACTERS_PER_TOKEN = 4
SECONDS_TO_FIRST_TOKEN = 1.5
_TOKENS_PER_SECOND = 60
LONG_LIFETIME = 3600


class Reply(NamedTuple):
    """What the model is scripted to answer."""

    content: list[dict[str, Any]]
    output_tokens: int
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class Entry:
    """One billed request. `memo` is what the caller said it was for."""

    response_id: str
    at: float
    seconds: float
    provider: str
    model: str
    uncached_input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_long_tokens: int
    output_tokens: int
    reasoning_tokens: int
    is_batch: bool
    memo: Mapping[str, str | None]

    @property
    def input_tokens(self) -> int:
        return self.uncached_input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def cost_usd(self) -> Decimal | None:
        rates = MODELS[self.model].rates
        if rates is None:
            return None
        return (
            self.uncached_input_tokens * rates.input
            + self.cache_read_tokens * rates.cache_read
            + (self.cache_write_tokens - self.cache_write_long_tokens) * rates.cache_write
            + self.cache_write_long_tokens * rates.cache_write_long
            + self.output_tokens * rates.output
        ).scaleb(-6) / (2 if self.is_batch else 1)


class Provider:
    """One account: its requests share a cache. `clock` gives seconds since the epoch."""

    def __init__(self, account: str, clock: Callable[[], float] = time.time) -> None:
        self.ledger: list[Entry] = []
        self._account = account
        self._clock = clock
        self._cache = PromptCache()

    def messages(
        self, request: Mapping[str, Any], reply: Reply, **memo: str | None
    ) -> dict[str, Any]:
        """Answer as Anthropic does. Only a request with `cache_control` uses the cache."""
        model, control = MODELS[request["model"]], request.get("cache_control")
        lifetime = model.cache_seconds if control is not None or not model.bills_writes else 0
        entry = self._bill(
            request,
            [request.get("system"), request.get("output_config"), *request["messages"]],
            LONG_LIFETIME if control and control.get("ttl") == "1h" else lifetime,
            reply,
            memo,
        )
        uses_tool = any(block["type"] == "tool_use" for block in reply.content)
        short_writes = entry.cache_write_tokens - entry.cache_write_long_tokens
        return {
            "id": entry.response_id,
            "type": "message",
            "role": "assistant",
            "model": entry.model,
            "content": reply.content,
            "stop_reason": "tool_use" if uses_tool else "end_turn",
            "usage": {
                "input_tokens": entry.uncached_input_tokens,
                "cache_read_input_tokens": entry.cache_read_tokens,
                "cache_creation_input_tokens": entry.cache_write_tokens,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": short_writes,
                    "ephemeral_1h_input_tokens": entry.cache_write_long_tokens,
                },
                "output_tokens": entry.output_tokens,
                "output_tokens_details": {"thinking_tokens": entry.reasoning_tokens},
                "service_tier": "batch" if entry.is_batch else "standard",
            },
        }

    def responses(
        self, request: Mapping[str, Any], reply: Reply, **memo: str | None
    ) -> dict[str, Any]:
        """Answer as OpenAI does, which caches without being asked."""
        prompt = [request.get("instructions"), request.get("reasoning"), *request["input"]]
        entry = self._bill(request, prompt, MODELS[request["model"]].cache_seconds, reply, memo)
        cached, written = entry.cache_read_tokens, entry.cache_write_tokens
        return {
            "id": entry.response_id,
            "object": "response",
            "status": "completed",
            "model": entry.model,
            "output": reply.content,
            "service_tier": "default",
            "usage": {
                "input_tokens": entry.uncached_input_tokens + cached + written,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
                "output_tokens": entry.output_tokens,
                "output_tokens_details": {"reasoning_tokens": entry.reasoning_tokens},
            },
        }

    def _bill(
        self,
        request: Mapping[str, Any],
        prompt: list[Any],
        lifetime: int,
        reply: Reply,
        memo: Mapping[str, str | None],
    ) -> Entry:
        name, now = request["model"], self._clock()
        model = MODELS[name]
        parts = [*request.get("tools", ()), *prompt]
        blocks = [Block(name, 0), *(_block(part) for part in parts if part)]
        read = written = 0
        if lifetime:
            read, written = self._cache.use(
                blocks,
                now=now,
                ready_at=now + SECONDS_TO_FIRST_TOKEN,
                lifetime=lifetime,
                least=model.shortest_prefix,
            )
        written = written if model.bills_writes else 0
        entry = Entry(
            response_id=f"sim_{self._account}_{len(self.ledger):06}",
            at=now,
            seconds=SECONDS_TO_FIRST_TOKEN + reply.output_tokens / _TOKENS_PER_SECOND,
            provider=model.provider,
            model=name,
            uncached_input_tokens=sum(block.tokens for block in blocks) - read - written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_long_tokens=written if lifetime == LONG_LIFETIME else 0,
            output_tokens=reply.output_tokens,
            reasoning_tokens=reply.reasoning_tokens,
            is_batch=request.get("service_tier") == "batch",
            memo=memo,
        )
        self.ledger.append(entry)
        return entry


def _block(part: object) -> Block:
    # Plain text is taken as it is: encoding a long history again on every turn is slow.
    if isinstance(part, dict) and isinstance(text := part.get("content"), str):
        return Block((part.get("role"), text), -(-len(text) // CHARACTERS_PER_TOKEN))
    text = part if isinstance(part, str) else json.dumps(part)
    return Block(text, -(-len(text) // CHARACTERS_PER_TOKEN))
