"""OpenAI's APIs and dashboard files, which share their names."""

from dataclasses import replace

from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.formats.format import Format, Words


def _line_item(words: Words) -> Words:
    """`priority | gpt-5.4, cached input, long context`"""
    tier, _, item = words["description"].rpartition("|")
    model, _, detail = item.partition(",")
    if not meaning.token_kind(detail):
        return {"model": words["model"] or meaning.model_in(item), "tier": tier}
    return {
        "model": words["model"] or model.strip(),
        "token_type": words["token_type"] or detail,
        "tier": f"{tier} {detail} {words['tier']}",
        "context": "long" if "long" in detail.lower() else "short",
    }


def _batch(words: Words) -> Words:
    return {"tier": "batch"} if words["batch"].lower() in ("true", "1", "wahr", "vrai") else {}


_SHARED = {
    "day": "start_time|start_time_iso",
    "end": "end_time|end_time_iso",
    "account": "organization_id",
    "workspace": "project_id|project_name",
    "api_key": "api_key_id",
    "user": "user_email|user_id",
    "model": "model",
    "tier": "service_tier",
}

_COST = Format(
    name="openai_dashboard_cost",
    provider="openai",
    needs=("start_time|start_time_iso", "amount_value"),
    always=("currency", "end"),
    translate=_line_item,
    columns=_SHARED
    | {
        "amount": "amount_value",
        "list": "list_amount_value",
        "currency": "amount_currency",
        "quantity": "quantity",
        "unit": "quantity_unit",
        "token_type": "token_type",
        "description": "line_item",
    },
)

_USAGE = Format(
    name="openai_dashboard_usage",
    kind="usage",
    provider="openai",
    needs=("start_time|start_time_iso", "num_model_requests", "input_tokens", "output_tokens"),
    always=("requests", "end"),
    translate=_batch,
    columns=_SHARED
    | {
        "batch": "batch",
        "requests": "num_model_requests",
        "input": "input_tokens",
        "cache_read": "input_cached_tokens",
        "all_writes": "input_cache_write_tokens",
        "cache_write": "input_cache_write_30m_tokens",
        "cache_write_long": "input_cache_write_12h_tokens",
        "output": "output_tokens",
    },
)

FORMATS = (
    _COST,
    _USAGE,
    replace(_COST, name="openai_costs", is_json=True),
    replace(_USAGE, name="openai_usage_completions", is_json=True),
)
