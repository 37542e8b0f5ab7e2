"""Ids and counts that emitters hide inside content, recovered before the content is dropped."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from specmeter.instrumentation import digests, hazards, names

Facts = dict[str, str | int]

_IDENTIFIER = re.compile(r"[\w.:/@\[\]-]{1,200}")

_USAGE_KEY = re.compile(r"\w{1,60}")
# The meaning of these differs from API to API, and every emitter sends them as attributes.
_WHOLES = re.compile(r"(input|output|prompt|completion)_token(s|_count)")
_LONGEST_LITERAL = 4096

_USAGE = {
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
    except ValueError, RecursionError:
        return None


def read(reader: Callable[[str], Facts], text: str | None) -> Facts:
    """What `reader` finds. JSON can be shallow enough to parse, and too deep to walk."""
    try:
        return {} if text is None else reader(text)
    except RecursionError:
        return {}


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


def _usage(usage: object) -> Facts:
    """A provider's or framework's usage object, as attributes below `gen_ai.usage.`."""
    counts = {path: n for path, n in _counts(usage, depth=3) if not _WHOLES.fullmatch(path)}
    # LangChain moves the writes into their lifetimes, and leaves a zero.
    if counts.get(writes := "input_token_details.cache_creation") == 0:
        counts[writes] = sum(count for path, count in counts.items() if "ephemeral" in path)
    return {f"gen_ai.usage.{path}": count for path, count in counts.items()} | pick(usage, _USAGE)


def _counts(document: object, depth: int) -> Iterator[tuple[str, int]]:
    for key, value in document.items() if isinstance(document, dict) and depth else ():
        if type(value) not in (int, dict) or not (type(key) is str and _USAGE_KEY.fullmatch(key)):
            continue
        if type(value) is int:
            yield key, value
        else:
            yield from ((f"{key}.{path}", count) for path, count in _counts(value, depth - 1))


def _literal(text: str) -> object:
    """LiteLLM writes Python's spelling of a dict."""
    try:
        return ast.literal_eval(text[:_LONGEST_LITERAL])
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
        return parse(text)


def _response(text: str) -> Facts:
    # Tools and chains use the same attribute, and their `id` is the user's data.
    response = parse(text) if '"model"' in text else None
    usage = _at(response, "usage")
    if not (_at(response, "model") and (usage or _at(response, "choices"))):
        return {}
    return pick(response, _RESPONSE) | _usage(usage)


def _provider_metadata(text: str) -> Facts:
    metadata = parse(text)
    tier = pick(metadata, {names.SERVED_TIER: ("openai.serviceTier",)})
    return tier | _usage(_at(metadata, "anthropic.usage"))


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
    "gen_ai.usage.raw": lambda text: _usage(parse(text)),
    "langsmith.metadata.usage_metadata": lambda text: _usage(parse(text)),
    "metadata.usage_object": lambda text: _usage(_literal(text)),
    "gcp.vertex.agent.llm_response": lambda text: _usage(_at(parse(text), "usage_metadata")),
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
