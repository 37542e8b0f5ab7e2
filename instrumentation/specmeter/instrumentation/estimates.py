"""Token estimates for text that no provider has counted. They are never added to metered tokens."""

import math

CHARACTERS_PER_TOKEN = 3.5
RISKS = ("low", "medium", "high", "critical")
# The most tokens that a response of each class but the last may hold.
RISK_CEILINGS = (1_000, 4_000, 8_000)
# Of overhead to data, which is 23.1% of the whole response.
OVERHEAD_LIMIT = 0.3


def tokens(text: str) -> int:
    """The estimate for one block. Length is in UTF-16 units, so an emoji counts twice."""
    return tokens_of_size(len(text.encode("utf-16-le", "surrogatepass")) // 2)


def tokens_of_size(characters: int) -> int:
    """The estimate where only the size is known, as in the warehouse's `tool_calls`."""
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


def risk(count: int, ceilings: tuple[int, int, int] = RISK_CEILINGS) -> str:
    """The class of a response of `count` tokens."""
    return RISKS[sum(count > ceiling for ceiling in ceilings)]


def overhead_ratio(overhead: int, data: int) -> float:
    """Overhead tokens for each token of data: infinite where there is only overhead."""
    if data:
        return overhead / data
    return math.inf if overhead else 0.0
