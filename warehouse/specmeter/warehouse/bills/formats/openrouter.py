"""OpenRouter's activity files. What is paid with the user's own provider keys is not owed here."""

from specmeter.warehouse.bills.formats.format import Format

FORMATS = (
    Format(
        name="openrouter_activity",
        provider="openrouter",
        needs=("generation_id", "created_at", "cost_total"),
        always=("request_id", "model"),
        columns={
            "day": "created_at",
            "request_id": "generation_id",
            "api_key": "api_key_name",
            "user": "user",
            "model": "model_permaslug|model",
            "note": "app_name",
            "amount": "cost_total",
            "search_cost": "cost_web_search",
            "input": "tokens_prompt",
            "cache_read": "tokens_cached",
            "output": "tokens_completion",
        },
    ),
    Format(
        name="openrouter_daily",
        provider="openrouter",
        needs=("Date", "Slug", "Usage", "BYOK Usage"),
        always=("model", "requests"),
        columns={
            "day": "Date",
            "model": "Slug",
            "amount": "Usage",
            "requests": "Requests",
            "input": "Prompt Tokens",
            "output": "Completion Tokens",
        },
    ),
)
