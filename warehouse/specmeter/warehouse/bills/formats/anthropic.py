"""Anthropic's APIs and Console files."""

from specmeter.warehouse.bills.formats.format import Format


def _shared(prefix: str) -> dict[str, str]:
    return {
        "day": "starting_at",
        "end": "ending_at",
        "workspace": f"{prefix}workspace_id",
        "api_key": f"{prefix}api_key_id",
        "user": f"{prefix}actor.email|{prefix}actor.user_id|account_id|service_account_id",
        "model": f"{prefix}model",
        "tier": f"{prefix}service_tier",
        "speed": f"{prefix}speed",
        "region": f"{prefix}inference_geo",
        "context": f"{prefix}context_window",
        "type": f"{prefix}cost_type",
        "token_type": f"{prefix}token_type",
    }


def _counts(prefix: str) -> dict[str, str]:
    return {
        "uncached_input": f"{prefix}uncached_input_tokens",
        "cache_read": f"{prefix}cache_read_input_tokens",
        "cache_write": f"{prefix}cache_creation.ephemeral_5m_input_tokens",
        "cache_write_long": f"{prefix}cache_creation.ephemeral_1h_input_tokens",
        "output": f"{prefix}output_tokens",
        "searches": f"{prefix}server_tool_use.web_search_requests",
        "requests": f"{prefix}requests",
    }


_CONSOLE = {
    "day": "usage_date_utc",
    "model": "model_version|model",
    "workspace": "workspace",
    "api_key": "api_key_id|api_key",
    "tier": "usage_type",
    "speed": "speed",
    "region": "inference_geo",
    "context": "context_window",
}

FORMATS = (
    Format(
        name="anthropic_analytics_cost",
        provider="anthropic",
        is_json=True,
        in_cents=True,
        needs=("starting_at", "cost.amount"),
        columns=_shared("group.")
        | {
            "amount": "cost.amount",
            "list": "cost.list_amount",
            "currency": "cost.currency",
            "requests": "cost.requests",
        },
    ),
    Format(
        name="anthropic_analytics_usage",
        kind="usage",
        provider="anthropic",
        is_json=True,
        needs=("starting_at", "usage.output_tokens"),
        columns=_shared("group.") | _counts("usage."),
    ),
    Format(
        name="anthropic_cost_report",
        provider="anthropic",
        is_json=True,
        in_cents=True,
        needs=("starting_at", "amount"),
        columns=_shared("") | {"amount": "amount", "currency": "currency", "note": "description"},
    ),
    Format(
        name="anthropic_usage_report",
        kind="usage",
        provider="anthropic",
        is_json=True,
        needs=("starting_at", "uncached_input_tokens", "output_tokens"),
        columns=_shared("") | _counts(""),
    ),
    Format(
        name="claude_code_analytics",
        kind="estimate",
        provider="anthropic",
        is_json=True,
        in_cents=True,
        needs=("date", "estimated_cost.amount"),
        columns={
            "day": "date",
            "account": "organization_id",
            "api_key": "actor.api_key_name",
            "user": "actor.email_address",
            "model": "model",
            "note": "customer_type",
            "amount": "estimated_cost.amount",
            "currency": "estimated_cost.currency",
            "uncached_input": "tokens.input",
            "cache_read": "tokens.cache_read",
            "cache_write": "tokens.cache_creation",
            "output": "tokens.output",
        },
    ),
    Format(
        name="anthropic_console_cost",
        provider="anthropic",
        needs=("usage_date_utc", "cost_usd"),
        always=("type", "workspace"),
        columns=_CONSOLE
        | {
            "amount": "cost_usd",
            "list": "list_price_usd",
            "type": "cost_type",
            "token_type": "token_type",
        },
    ),
    Format(
        name="anthropic_console_usage",
        kind="usage",
        provider="anthropic",
        needs=("usage_date_utc", "usage_input_tokens_no_cache", "usage_output_tokens"),
        always=("model", "workspace"),
        columns=_CONSOLE
        | {
            "uncached_input": "usage_input_tokens_no_cache",
            "cache_read": "usage_input_tokens_cache_read",
            "cache_write": "usage_input_tokens_cache_write_5m",
            "cache_write_long": "usage_input_tokens_cache_write_1h",
            "output": "usage_output_tokens",
            "searches": "web_search_count",
        },
    ),
)
