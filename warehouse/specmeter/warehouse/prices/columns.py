"""The columns of `prices`, and what each means."""

from specmeter.warehouse.prices.rules import UNITS

_UNIT_NAMES = {
    "input": "million uncached input tokens",
    "cache_read": "million tokens read from the cache",
    "cache_write": "million tokens written to the short-lived cache",
    "cache_write_long": "million tokens written to the 1-hour or 12-hour cache",
    "output": "million output tokens",
    "web_search": "thousand web searches",
}


def rate_column(unit: str) -> str:
    """The column that holds the user's own rate for `unit`; the list rate has `list_` before it."""
    return f"{unit}_per_1000" if unit == "web_search" else f"{unit}_per_mtok"


PRICE_COLUMNS = {
    "price_id": "Identifies these terms and rates, as in calls.price_id; a rebuild keeps it.",
    "provider": "Who charges the rate, as in calls.provider.",
    "model": "The model as its calls spell it.",
    "tier": "The service tier: standard, batch, flex, priority, fast or ultrafast.",
    "endpoint": "global; regional where a fixed region costs more; vertex where Vertex AI differs.",
    "valid_from": "The first UTC day in force, or NULL if no earlier rate is known.",
    "valid_until": "The last UTC day in force, or NULL if no end is known.",
    "first_minute": "The first minute of the UTC day in force; 0 unless the rate varies by hour.",
    "last_minute": "The last minute of the UTC day in force; 1439 unless the rate varies by hour.",
    "min_input_tokens": "The least input, cache included, with which a whole call pays this rate.",
    "max_input_tokens": "The most input with which a call pays this rate, or NULL for no limit.",
    **{
        rate_column(unit): f"Your own rate in USD per {_UNIT_NAMES[unit]}, or NULL if unknown."
        for unit in UNITS
    },
    **{
        f"list_{rate_column(unit)}": f"List USD per {_UNIT_NAMES[unit]}, or NULL if not listed."
        for unit in UNITS
    },
    "source": "Where your own rates came from: a numbered rule in the settings, or the list.",
    "listed_as": "The entry of the price table that gave the list rates.",
    "list_source": "The price table that gave the list rates.",
    "list_date": "The day on which that table was released or fetched.",
    "note": "Why a cost at this rate is assumed rather than exact, or NULL.",
}
