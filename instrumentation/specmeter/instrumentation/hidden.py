"""Ids and counts that emitters hide inside content, recovered before the content is dropped."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from specmeter.instrumentation import digests, hazards, names

Facts = dict[str, str | int]

_IDENTIFIER = re.compile(r"[\w.:/@\[\]-]{1,200}")

# Paths into the `usage` object of the Anthropic and OpenAI APIs.
_USAGE = {
    names.CACHE_WRITE_LONG_TOKENS: (
        "cache_creation.ephemeral_1h_input_tokens",
        "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
        "prompt_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
    ),
    names.REASONING_TOKENS: ("output_tokens_details.thinking_tokens",),
    names.WEB_SEARCH_REQUESTS: ("server_tool_use.web_search_requests",),
    names.SERVED_TIER: ("service_tier",),
    names.SPEED: ("speed",),
    names.INFERENCE_GEO: ("inference_geo",),
}
_RESPONSE = {names.RESPONSE_ID: ("id",), names.SERVED_TIER: ("service_tier",)}
_REQUEST = {
    names.REQUEST_MODEL: ("model",),
    names.EFFORT: ("reasoning_effort", "reasoning.effort", "output_config.effort"),
    names.REQUESTED_TIER: ("service_tier",),
}


def parse(text: str) -> Any:
    """The JSON in `text`; None if it is anything else, such as JSON cut off by a size limit."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def pick(document: object, paths: Mapping[str, Sequence[str]]) -> Facts:
    """For each name, the count or identifier at the first of its dotted paths that has one."""
    facts: Facts = {}
    for name, candidates in paths.items():
        for path in candidates:
            value = _at(document, path)
            if type(value) is int or (isinstance(value, str) and _IDENTIFIER.fullmatch(value)):
                facts[name] = value
                break
    return facts


def _at(document: object, path: str) -> object:
    for step in path.split("."):
        document = document.get(step) if isinstance(document, dict) else None
    return document


def _response(text: str) -> Facts:
    # Tools and chains use the same attribute, and their `id` is the user's data.
    response = parse(text) if '"model"' in text else None
    usage = _at(response, "usage")
    if not (_at(response, "model") and (usage or _at(response, "choices"))):
        return {}
    return pick(response, _RESPONSE) | pick(usage, _USAGE)


def _provider_metadata(text: str) -> Facts:
    metadata = parse(text)
    tier = pick(metadata, {names.SERVED_TIER: ("openai.serviceTier",)})
    return tier | pick(_at(metadata, "anthropic.usage"), _USAGE)


def _tools(text: str) -> Facts:
    definitions = parse(text)
    return digests.tools(definitions) if isinstance(definitions, list) else {}


def arguments(text: str) -> Facts:
    """What stands in for a tool's arguments."""
    return {
        names.TOOL_ARGUMENTS_SIZE: len(text),
        names.TOOL_ARGUMENTS_HASH: digests.text_hash(text),
        **hazards.of_arguments(text),
    }


def result(text: str) -> Facts:
    """What stands in for a tool's result."""
    return {names.TOOL_RESULT_SIZE: len(text)}


READERS: dict[str, Callable[[str], Facts]] = {
    "output.value": _response,
    "gen_ai.usage.raw": lambda text: pick(parse(text), _USAGE),
    "ai.response.providerMetadata": _provider_metadata,
    "llm.invocation_parameters": lambda text: pick(parse(text), _REQUEST),
    "gen_ai.tool.definitions": _tools,
    "gen_ai.system_instructions": lambda text: digests.system(parse(text) or text),
    "gen_ai.tool.call.arguments": arguments,
    "ai.toolCall.args": arguments,
    "gen_ai.tool.call.result": result,
    "tool_arguments": arguments,
    "tool_response": result,
    "ai.toolCall.result": result,
}
