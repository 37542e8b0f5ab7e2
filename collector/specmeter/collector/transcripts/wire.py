"""Writing OTLP's protobuf directly, from attributes that are encoded once and reused.

The protobuf library sets one field a call, which takes longer than parsing the transcript did.
Field numbers are those of opentelemetry-proto's logs.proto, metrics.proto and common.proto.
"""

import functools
import struct
from collections.abc import Iterator, Mapping

from specmeter.instrumentation import account, names
from specmeter.warehouse.inbox import Request

Attributes = Mapping[str, str | int | bool | None]

# Keeps a request near a megabyte, which any collector or proxy takes.
_RECORDS_PER_REQUEST = 1500
_LOG_ATTRIBUTES, _POINT_ATTRIBUTES, _RESOURCE_ATTRIBUTES = b"\x32", b"\x3a", b"\x0a"
_STRING, _BOOLEAN, _INTEGER = b"\x0a", b"\x10", b"\x18"
_CUMULATIVE_AND_MONOTONIC = b"\x10\x02\x18\x01"
_LOG_TIME = struct.Struct("<BQ")
_POINT = struct.Struct("<BQBQBq")


class Records:
    """One agent's log records and session totals, on their way into requests."""

    def __init__(self, agent: str) -> None:
        self.agent = agent
        self._logs: list[bytes] = []
        self._points: list[bytes] = []

    def event(self, name: str, time: int, common: bytes, attributes: Attributes) -> None:
        """Add a log record. `common` comes from `encode`; `time` is in nanoseconds."""
        record = b"".join((_LOG_TIME.pack(0x09, time), common, encode(attributes), _name(name)))
        self._logs.append(_field(b"\x12", record))

    def total(self, start: int, time: int, value: int, attributes: Attributes) -> None:
        """Add a point of the session's cumulative sum."""
        point = _POINT.pack(0x11, start, 0x19, time, 0x31, value)
        self._points.append(_field(b"\x0a", point + encode(attributes, _POINT_ATTRIBUTES)))

    def requests(self) -> Iterator[Request]:
        for records in _joined(self._logs):
            yield Request("logs", self._envelope(records))
        for points in _joined(self._points):
            name = _field(b"\x0a", names.SESSION_TOKENS_METRIC.encode())
            metric = name + _field(b"\x3a", points + _CUMULATIVE_AND_MONOTONIC)
            yield Request("metrics", self._envelope(_field(b"\x12", metric)))

    def _envelope(self, items: bytes) -> bytes:
        """Logs and metrics nest alike: request, resource, scope, items."""
        sender = {"service.name": self.agent, names.USER: account.login_name() or None}
        resource = encode(sender, _RESOURCE_ATTRIBUTES)
        scope = _field(b"\x0a", f"{names.TRANSCRIPT_SCOPE}.{self.agent}".encode())
        scoped = _field(b"\x12", _field(b"\x0a", scope) + items)
        return _field(b"\x0a", _field(b"\x0a", resource) + scoped)


def encode(attributes: Attributes, tag: bytes = _LOG_ATTRIBUTES) -> bytes:
    """Attributes, less those that are None or empty. Results can be joined."""
    parts: list[bytes] = []
    for key, value in attributes.items():
        if isinstance(value, str):
            if content := value.encode("utf-8", "replace"):
                parts += (_head(tag, key, _STRING, len(content)), content)
        elif value is not None:
            content = _varint(value)
            kind = _BOOLEAN if isinstance(value, bool) else _INTEGER
            parts += (_head(tag, key, kind, len(content)), content)
    return b"".join(parts)


@functools.lru_cache(maxsize=4096)
def _head(tag: bytes, key: str, kind: bytes, size: int) -> bytes:
    """All that comes before an attribute's value, which depends only on the value's size."""
    value = _field(kind, bytes(size)) if kind == _STRING else kind + bytes(size)
    return _field(tag, _field(b"\x0a", key.encode()) + _field(b"\x12", value))[:-size]


@functools.cache
def _name(event: str) -> bytes:
    return _field(b"\x62", event.encode())


def _field(tag: bytes, content: bytes) -> bytes:
    return b"".join((tag, _varint(len(content)), content))


@functools.lru_cache(maxsize=1 << 15)
def _varint(number: int) -> bytes:
    rest = number % (1 << 64) >> 7
    return b"%c%b" % (number & 0x7F | 0x80, _varint(rest)) if rest else b"%c" % number


def _joined(items: list[bytes]) -> Iterator[bytes]:
    for start in range(0, len(items), _RECORDS_PER_REQUEST):
        yield b"".join(items[start : start + _RECORDS_PER_REQUEST])
