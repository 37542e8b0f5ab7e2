"""Resources, scopes and nested values: few and repeated, so each is parsed once, in Python."""

import functools
import hashlib
import json
import re
from typing import NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from specmeter.collector.dialects import conventions
from specmeter.instrumentation import allowed

# Longer text is no name or id, whatever key it came under.
MAX_TEXT = 512
_URL_PASSWORD = re.compile(r"://[^/\s]*@")


class Sender(NamedTuple):
    """A resource."""

    json: str
    digest: bytes  # Of all its attributes, the dropped ones too.
    fields: dict[str, str]


@functools.lru_cache(maxsize=4096)
def sender(encoded: bytes) -> Sender:
    pairs = Resource.FromString(encoded).attributes
    attributes = {pair.key: text(pair.value) for pair in sorted(pairs, key=lambda p: p.key)}
    kept = {
        key: _URL_PASSWORD.sub("://", value[:MAX_TEXT].strip())
        for key, value in attributes.items()
        if allowed.is_kept_on_resource(key)
    }
    fields = {
        field: value
        for field, keys in conventions.RESOURCE_SPELLINGS.items()
        if (value := next(filter(None, map(kept.get, keys)), None))
    }
    return Sender(json.dumps(kept), digest(json.dumps(attributes).encode()), fields)


@functools.lru_cache(maxsize=4096)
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
