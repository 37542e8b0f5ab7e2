"""Finding the data in a tool's result, and putting other data in its place."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from specmeter.instrumentation import digests, estimates
from specmeter.instrumentation.mcp_economy.schemas import Json

NOTICE = "_notice"


def block_tokens(result: Json, *, prefers_structured: bool = False) -> list[int]:
    """The estimate for each block. A client shows its model the text or the structured content."""
    texts = [block.get("resource", block).get("text") or "" for block in result.get("content", ())]
    if result.get("structuredContent") is not None and (prefers_structured or not any(texts)):
        texts = [digests.as_text(result["structuredContent"])]
    return [estimates.tokens(text) for text in texts]


def on_the_wire(result: Any) -> Json:
    """A result that the SDK gave as a model or as JSON, as JSON."""
    if isinstance(result, dict):
        return result
    return dict(result.model_dump(by_alias=True, mode="json", exclude_none=True))


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def refusal(message: str) -> Json:
    """A failure that the model reads, and can put right."""
    return {"content": [text_block(message)], "isError": True, "resultType": "complete"}


def is_success(result: Json) -> bool:
    """Not for a failure, a task or a request for more input."""
    return isinstance(result.get("content"), list) and not result.get("isError")


@dataclass(frozen=True)
class Payload:
    """A result's data, and where it stands."""

    result: Json
    data: Any
    blocks: list[int]
    is_block_a_row: bool = False
    # The structured content that holds given data.
    structure: Callable[[Any], Any] | None = None

    def texts(self, data: Any) -> list[str]:
        """`data` as JSON, in the server's own division into blocks."""
        if self.is_block_a_row:
            return [digests.as_text(row) for row in data]
        return [digests.as_text(data)] if self.blocks else []

    def replace(self, data: Any, texts: list[str], notice: str) -> Json:
        """The result with `data`, spelled as `texts`. Images and other blocks keep their place."""
        content = list(self.result["content"])
        for at, text in zip(self.blocks, texts, strict=False):
            content[at] = content[at] | {"text": text}
        spare = set(self.blocks[len(texts) :])
        content = [block for at, block in enumerate(content) if at not in spare]
        result = self.result | {"content": content + ([text_block(notice)] if notice else [])}
        if self.structure and (data != self.data or notice):
            structured = self.structure(data)
            # Some clients show the model only the structured content.
            is_told = notice and isinstance(structured, dict)
            result["structuredContent"] = structured | {NOTICE: notice} if is_told else structured
        return result


def payload(result: Json) -> Payload | None:
    """None where there is no JSON, or where text and structured content could come to differ."""
    texts = {at: b["text"] for at, b in enumerate(result["content"]) if b.get("type") == "text"}
    parsed = {at: _parse(text) for at, text in texts.items()}
    data = {at: value for at, value in parsed.items() if isinstance(value, dict | list)}
    structured = result.get("structuredContent")
    if structured is None:
        rows = list(data.values())
        if len(rows) == len(texts) > 1 and _are_alike(rows):
            return Payload(result, rows, list(data), is_block_a_row=True)
        largest = max(data, key=lambda at: len(texts[at]), default=None)
        return None if largest is None else Payload(result, data[largest], [largest])

    mirrors = [at for at, value in data.items() if value == structured]
    if mirrors or not texts:
        return Payload(result, structured, mirrors[:1], structure=lambda new: new)
    if not isinstance(structured, dict) or len(structured) != 1:
        return None
    ((key, inner),) = structured.items()
    for at, value in data.items():
        if value == inner:
            return Payload(result, inner, [at], structure=lambda new: {key: new})
        if texts[at] == inner:
            return Payload(result, value, [at], structure=lambda new: {key: digests.as_text(new)})
    # The Python SDK gives each item of a returned list a block of its own.
    if isinstance(inner, list) and len(inner) == len(texts):
        pairs = zip(inner, texts, strict=True)
        if all(row == (texts if isinstance(row, str) else parsed)[at] for row, at in pairs):
            return Payload(result, inner, list(texts), True, lambda new: {key: new})
    return None


def _are_alike(rows: list[Any]) -> bool:
    """Blocks are rows if all are objects that have a key in common."""
    are_objects = all(isinstance(row, dict) for row in rows)
    return are_objects and bool(set(rows[0]).intersection(*rows))


def exact_float(digits: str) -> float:
    """Raises `ValueError` where writing the float again would give another number."""
    number = float(digits)
    if repr(number) != digits and Decimal(repr(number)) != Decimal(digits):
        raise ValueError("a float cannot hold this number")
    return number


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(members := dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return members


_DECODER = json.JSONDecoder(parse_float=exact_float, object_pairs_hook=_unique)
_UNREADABLE = object()


def _parse(text: str) -> object:
    """Only JSON that can be written again without loss is read."""
    try:
        return _DECODER.decode(text)
    except ValueError, ArithmeticError, RecursionError:
        return _UNREADABLE
