"""Sizes and hashes that stand in for content. Equal content gives equal hashes in any process."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from specmeter.instrumentation import names

_MCP_TOOL = re.compile(r'"name":"mcp__([\w-]{1,64}?)__')


def text_hash(text: str) -> str:
    """The first 64 bits of the SHA-256 of `text`, in hex."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def as_text(content: object) -> str:
    """Text as it is; anything else as compact JSON, whose key order is kept, as caches see it."""
    if isinstance(content, str):
        return content
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"), default=_plain)


def tools(definitions: Sequence[object]) -> dict[str, int | str]:
    """Count, size and hashes of a tool list. A new order changes only the ordered hash."""
    texts = [as_text(_unmarked(definition)) for definition in definitions]
    servers: Counter[str] = Counter()
    for text in texts:
        if named := _MCP_TOOL.search(text):
            servers[named[1]] += len(text)
    loaded = ",".join(f"{server}={size}" for server, size in servers.most_common())
    return {
        **({names.TOOLS_SERVERS: loaded} if loaded else {}),
        names.TOOLS_COUNT: len(texts),
        names.TOOLS_SIZE: sum(map(len, texts)),
        names.TOOLS_HASH: text_hash("\n".join(texts)),
        names.TOOLS_SORTED_HASH: text_hash("\n".join(sorted(texts))),
    }


def system(prompt: object) -> dict[str, int | str]:
    """Size and hash of a system prompt: text, or blocks, parts or messages that hold text."""
    text = _prose(prompt)
    return {names.SYSTEM_SIZE: len(text), names.SYSTEM_HASH: text_hash(text)}


def _prose(content: object) -> str:
    if hasattr(content, "model_dump"):
        content = _plain(content)
    if isinstance(content, list | tuple):
        return "\n".join(map(_prose, content))
    if isinstance(content, Mapping):
        for key in ("text", "content", "parts"):
            if key in content:
                return _prose(content[key])
    return as_text(_unmarked(content))


def _unmarked(block: object) -> object:
    """A cache breakpoint sits on whichever block comes last and is no part of the content."""
    if isinstance(block, Mapping) and "cache_control" in block:
        return {key: value for key, value in block.items() if key != "cache_control"}
    return block


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(as_text, value))
    # The repr of a function holds its address, which differs from run to run.
    if hasattr(value, "__qualname__"):
        return [value.__qualname__, value.__doc__]
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_none=True)
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return str(value)
