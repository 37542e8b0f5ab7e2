"""Reading the requests and responses of the Anthropic, OpenAI and Gemini APIs.

Each may be an SDK object or decoded JSON. No SDK is imported.
"""

import enum
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from specmeter.instrumentation import digests, names

Facts = dict[str, Any]

_CLIENTS = {
    "Bedrock": "aws.bedrock",
    "Vertex": "gcp.vertex_ai",
    "AzureOpenAI": "azure.ai.openai",
    "anthropic": "anthropic",
    "openai": "openai",
    "google": "gcp.gemini",
}
_GEMINI_TIERS = {
    "on_demand": "standard",
    "on_demand_priority": "priority",
    "on_demand_flex": "flex",
}
_ANTHROPIC_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def of_method(method: object) -> Facts:
    """What an SDK's method tells about the calls made through it."""
    resource = getattr(method, "__self__", None)
    client = _first(resource, "_client", "_api_client")
    platform = "Vertex" if _at(client, "vertexai") else repr(type(client))
    name = f"{type(resource).__name__}.{getattr(method, '__name__', '')}".lower()
    operation = "generate_content" if "generate_content" in name else "chat"
    return _known(
        {
            names.OPERATION: "embeddings" if "embed" in name else operation,
            names.PROVIDER: next((_CLIENTS[key] for key in _CLIENTS if key in platform), None),
            "server.address": _at(client, "base_url.host"),
        }
    )


def of_request(request: object) -> Facts:
    """The model, effort and tier asked for, and digests of the tools and the system prompt."""
    effort = _first(
        request,
        "output_config.effort",
        "reasoning_effort",
        "reasoning.effort",
        "config.thinking_config.thinking_level",
    )
    facts = _known(
        {
            names.REQUEST_MODEL: _at(request, "model"),
            names.EFFORT: effort,
            names.REQUESTED_TIER: _first(request, "service_tier", "config.service_tier"),
            "anthropic.thinking.budget_tokens": _at(request, "thinking.budget_tokens"),
        }
    )
    if tools := _items(_first(request, "tools", "config.tools")):
        declared = (_items(_at(tool, "function_declarations")) or [tool] for tool in tools)
        facts |= digests.tools([tool for group in declared for tool in group])
    system = _first(request, "system", "instructions", "config.system_instruction") or [
        message
        for message in _items(_first(request, "messages", "input"))
        if _at(message, "role") in ("system", "developer")
    ]
    return facts | digests.system(system) if system else facts


def is_receipt(event: object) -> bool:
    """Whether a stream's event only says that the request arrived, before its prompt was read."""
    return _at(event, "type") in ("response.created", "response.queued", "response.in_progress")


class Reading:
    """What a response, or the events of a stream so far, say about one call."""

    def __init__(self) -> None:
        self.facts: Facts = {}
        self._anthropic_usage: dict[str, object] = {}

    def see(self, event: object) -> None:
        kind = str(_at(event, "type") or _at(event, "object") or "")
        if kind == "message":
            self._anthropic(event)
        elif kind == "message_start":
            self._anthropic(_at(event, "message"))
            # The opening count is provisional: a stream left early has no known output.
            self._anthropic_usage.pop("output_tokens", None)
            self.facts.pop(names.OUTPUT_TOKENS, None)
        elif kind == "message_delta":
            self._anthropic(event)
        elif kind.startswith("response."):
            if response := _at(event, "response"):
                self.facts |= _openai(response)
        elif kind in ("response", "chat.completion", "chat.completion.chunk", "text_completion"):
            self.facts |= _openai(event)
        elif kind == "list" and _at(event, "usage"):
            self.facts |= _openai(event) | {names.OPERATION: "embeddings", names.OUTPUT_TOKENS: 0}
        elif _first(event, "usage_metadata", "model_version", "embeddings"):
            self.facts |= _gemini(event)

    def _anthropic(self, message: object) -> None:
        # Counts in a later event replace earlier ones; what it leaves out stands.
        usage = self._anthropic_usage
        usage |= {k: v for k, v in dict(_at(message, "usage") or {}).items() if v is not None}
        steps = _items(usage.get("iterations"))
        billed = [s for s in steps if _at(s, "type") in ("message", "fallback_message")] or [usage]
        compactions = [step for step in steps if _at(step, "type") == "compaction"]
        self.facts |= _known(
            {
                names.PROVIDER: "anthropic",
                names.RESPONSE_ID: _at(message, "id"),
                names.RESPONSE_MODEL: _at(message, "model"),
                names.INPUT_TOKENS: _sum(billed, *_ANTHROPIC_INPUT),
                names.CACHE_READ_TOKENS: _sum(billed, "cache_read_input_tokens"),
                names.CACHE_WRITE_TOKENS: _sum(billed, "cache_creation_input_tokens"),
                names.CACHE_WRITE_LONG_TOKENS: _sum(
                    billed, "cache_creation.ephemeral_1h_input_tokens"
                ),
                names.OUTPUT_TOKENS: _sum(billed, "output_tokens"),
                names.REASONING_TOKENS: _at(usage, "output_tokens_details.thinking_tokens"),
                names.WEB_SEARCH_REQUESTS: _at(usage, "server_tool_use.web_search_requests"),
                names.SERVED_TIER: usage.get("service_tier"),
                names.SPEED: usage.get("speed"),
                names.INFERENCE_GEO: usage.get("inference_geo"),
                # Billed beside the other counts, and named as the Anthropic SDK names them.
                "anthropic.usage.compaction.input_tokens": _sum(compactions, *_ANTHROPIC_INPUT),
                "anthropic.usage.compaction.output_tokens": _sum(compactions, "output_tokens"),
            }
        )


def _openai(response: object) -> Facts:
    usage = _at(response, "usage")
    inputs = _first(usage, "input_tokens_details", "prompt_tokens_details")
    outputs = _first(usage, "output_tokens_details", "completion_tokens_details")
    long_writes = _at(inputs, "cache_write_tokens_details.ttl_12h_tokens")
    searches = sum(
        _at(item, "type") == "web_search_call" and _at(item, "action.type") in ("search", None)
        for item in _items(_at(response, "output"))
    )
    return _known(
        {
            names.PROVIDER: "openai",
            names.RESPONSE_ID: _at(response, "id"),
            names.RESPONSE_MODEL: _at(response, "model"),
            names.INPUT_TOKENS: _first(usage, "input_tokens", "prompt_tokens"),
            names.CACHE_READ_TOKENS: _at(inputs, "cached_tokens"),
            names.CACHE_WRITE_TOKENS: _at(inputs, "cache_write_tokens"),
            # The API itemises its writes only where a long lifetime is on offer.
            names.CACHE_WRITE_LONG_TOKENS: long_writes or (0 if inputs else None),
            names.OUTPUT_TOKENS: _first(usage, "output_tokens", "completion_tokens"),
            names.REASONING_TOKENS: _at(outputs, "reasoning_tokens"),
            names.WEB_SEARCH_REQUESTS: searches or None,
            names.EFFORT: _at(response, "reasoning.effort"),
            # Until it has finished, a response only repeats the tier that was asked for.
            names.SERVED_TIER: _at(response, "service_tier") if usage else None,
            names.ERROR_TYPE: _at(response, "error.code"),
        }
    )


def _gemini(response: object) -> Facts:
    usage = _at(response, "usage_metadata")
    embeddings = _items(_at(response, "embeddings"))
    inputs = _sum([usage], "prompt_token_count", "tool_use_prompt_token_count")
    inputs = inputs or _sum(embeddings, "statistics.token_count")
    outputs = _sum([usage], "candidates_token_count", "thoughts_token_count")
    traffic = _scalar(_at(usage, "traffic_type"))
    return _known(
        {
            names.OPERATION: "embeddings" if embeddings else "generate_content",
            names.PROVIDER: "gcp.vertex_ai" if traffic else "gcp.gemini",
            names.RESPONSE_ID: _at(response, "response_id"),
            names.RESPONSE_MODEL: _at(response, "model_version"),
            names.INPUT_TOKENS: inputs,
            names.CACHE_READ_TOKENS: _at(usage, "cached_content_token_count"),
            # This API leaves out counts that are zero.
            names.OUTPUT_TOKENS: outputs or (0 if inputs else None),
            names.REASONING_TOKENS: _at(usage, "thoughts_token_count"),
            names.SERVED_TIER: _at(usage, "service_tier")
            or _GEMINI_TIERS.get(str(traffic).lower()),
        }
    )


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        if value is None:
            break
        if isinstance(value, Mapping):
            value = value.get(step, value.get(_camel_case(step)))
        else:
            value = getattr(value, step, None)
    return value


@functools.cache
def _camel_case(name: str) -> str:
    """Gemini's JSON spells its SDK's fields this way."""
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def _first(value: object, *paths: str) -> Any:
    return next((found for path in paths if (found := _at(value, path)) is not None), None)


def _items(value: object) -> Sequence[Any]:
    """Lists only: reading an iterator would take it from the SDK."""
    return value if isinstance(value, list | tuple) else ()


def _sum(entries: Sequence[object], *paths: str) -> int | None:
    counts = [
        count for entry in entries for path in paths if (count := _at(entry, path)) is not None
    ]
    return int(sum(counts)) if counts else None


def _scalar(value: object) -> object:
    return str(value.value).lower() if isinstance(value, enum.Enum) else value


def _known(facts: Facts) -> Facts:
    """Without None, empty text and the SDKs' markers for an argument that was not given."""
    values = ((key, _scalar(value)) for key, value in facts.items())
    return {key: value for key, value in values if isinstance(value, str | int) and value != ""}
