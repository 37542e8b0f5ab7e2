"""The simulated provider's catalogue. Its rates are its own, so that they can check ours."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple


class Rates(NamedTuple):
    """US dollars per million tokens."""

    input: Decimal
    cache_read: Decimal
    cache_write: Decimal
    cache_write_long: Decimal
    output: Decimal


@dataclass(frozen=True)
class Model:
    provider: str
    rates: Rates | None
    shortest_prefix: int = 1024
    cache_seconds: int = 300
    # Otherwise what goes into the cache is billed, and reported, as plain input.
    bills_writes: bool = True


def _rates(text: str) -> Rates:
    return Rates(*map(Decimal, text.split()))


MODELS = {
    "claude-opus-5": Model("anthropic", _rates("5 0.5 6.25 10 25"), shortest_prefix=512),
    "claude-sonnet-5": Model("anthropic", _rates("2 0.2 2.5 4 10")),
    "claude-haiku-4-5": Model("anthropic", _rates("1 0.1 1.25 2 5"), shortest_prefix=4096),
    "gpt-5.5": Model("openai", _rates("5 0.5 5 5 30"), bills_writes=False),
    "gpt-6-sol": Model("openai", _rates("2 0.2 2.5 4 10"), cache_seconds=1800),
    "glm-5.3": Model("zai", _rates("1.4 0.26 1.4 1.4 4.4"), bills_writes=False),
    "in-house-coder": Model("in-house", None, bills_writes=False),
}
