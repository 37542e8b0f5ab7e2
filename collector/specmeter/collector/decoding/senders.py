"""Resources, scopes and nested values: few and repeated, so each is parsed once, in Python."""

import functools
import hashlib
import json
from typing import NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from specmeter.collector.dialects import conventions
from specmeter.instrumentation import allowed

# Longer text is no name or id, whatever key it came under.
MAX_TEXT = 512
_REMEMBERED_BYTES = 4096


class Sender(NamedTuple):
    """A resource."""

    json: str
    digest: bytes  # Of all its attributes, the dropped ones too.
    fields: dict[str, str]


def sender(encoded: bytes, keep: tuple[str, ...]) -> Sender:
    return (_remembered if len(encoded) <= _REMEMBERED_BYTES else _sender)(encoded, keep)


def _sender(encoded: bytes, keep: tuple[str, ...]) -> Sender:
    pairs = Resource.FromString(encoded).attributes
    attributes = {pair.key: text(pair.value) for pair in sorted(pairs, key=lambda p: p.key)}
    bare = {k[:MAX_TEXT]: allowed.bare(v)[:MAX_TEXT].strip() for k, v in attributes.items()}
    kept = {k: v for k, v in bare.items() if allowed.is_kept_on_resource(k, v, keep)}
    fields = {
        field: value
        for field, keys in conventions.RESOURCE_SPELLINGS.items()
        if (value := next(filter(None, map(bare.get, keys)), None))
    }
    return Sender(json.dumps(kept), digest(json.dumps(attributes).encode()), fields)


_remembered = functools.lru_cache(4096)(_sender)


def scope_name(encoded: bytes) -> str:
    return InstrumentationScope.FromString(encoded).name[:MAX_TEXT]


def digest(content: bytes) -> bytes:
    return hashlib.md5(content, usedforsecurity=False).digest()


def text(value: AnyValue) -> str:
    """A string as it is, anything else as JSON."""
    plain = _plain(value)
    return plain if isinstance(plain, str) else json.dumps(plain)


def _plain(value: AnyValue) -> object:
    match value.WhichOneof("value"):
        case "array_value":
            return [_plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
        case None | "bytes_value":
            return None
        case kind:
            return getattr(value, kind)
