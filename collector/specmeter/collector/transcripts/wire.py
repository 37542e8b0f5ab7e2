"""Writing OTLP's protobuf directly, from attributes that are encoded once and reused.

The protobuf library sets one field a call, which takes longer than parsing the transcript did.
Field numbers are those of opentelemetry-proto's logs.proto, metrics.proto and common.proto.
"""

import functools
import getpass
import struct
from collections.abc import Iterator, Mapping
from itertools import starmap

from specmeter.instrumentation import names
from specmeter.warehouse.inbox import Request

Attributes = Mapping[str, str | int | bool | None]

# Keeps a request near a megabyte, which any collector or proxy takes.
_RECORDS_PER_REQUEST = 1500
_LOG_ATTRIBUTES, _POINT_ATTRIBUTES, _RESOURCE_ATTRIBUTES = b"\x32", b"\x3a", b"\x0a"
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
        self._points.append(_field(b"\x0a", point + _pairs(_POINT_ATTRIBUTES, attributes)))

    def requests(self) -> Iterator[Request]:
        for records in _joined(self._logs):
            yield Request("logs", self._envelope(records))
        for points in _joined(self._points):
            name = _field(b"\x0a", names.SESSION_TOKENS_METRIC.encode())
            metric = name + _field(b"\x3a", points + _CUMULATIVE_AND_MONOTONIC)
            yield Request("metrics", self._envelope(_field(b"\x12", metric)))

    def _envelope(self, items: bytes) -> bytes:
        """Logs and metrics nest alike: request, resource, scope, items."""
        resource = _pairs(_RESOURCE_ATTRIBUTES, {"service.name": self.agent, names.USER: _user()})
        scope = _field(b"\x0a", f"{names.TRANSCRIPT_SCOPE}.{self.agent}".encode())
        scoped = _field(b"\x12", _field(b"\x0a", scope) + items)
        return _field(b"\x0a", _field(b"\x0a", resource) + scoped)


def encode(attributes: Attributes) -> bytes:
    """A log record's attributes, less those that are None or empty. Results can be joined."""
    return b"".join(starmap(_log_attribute, attributes.items()))


@functools.lru_cache(maxsize=1 << 14, typed=True)
def _log_attribute(key: str, value: str | int | bool | None) -> bytes:
    return _pair(_LOG_ATTRIBUTES, key, value)


def _pairs(tag: bytes, attributes: Attributes) -> bytes:
    return b"".join(_pair(tag, key, value) for key, value in attributes.items())


def _pair(tag: bytes, key: str, value: str | int | bool | None) -> bytes:
    if value is None or value == "":
        return b""
    if isinstance(value, str):
        typed = _field(b"\x0a", value.encode(errors="replace"))
    else:
        typed = (b"\x10" if isinstance(value, bool) else b"\x18") + _varint(value % (1 << 64))
    return _field(tag, _key(key) + _field(b"\x12", typed))


@functools.cache
def _key(key: str) -> bytes:
    return _field(b"\x0a", key.encode())


@functools.cache
def _name(event: str) -> bytes:
    return _field(b"\x62", event.encode())


def _field(tag: bytes, content: bytes) -> bytes:
    size = len(content)
    return b"%b%c%b" % (tag, size, content) if size < 0x80 else tag + _varint(size) + content


def _varint(number: int) -> bytes:
    encoded = b""
    while number >= 0x80:
        encoded += b"%c" % (number & 0x7F | 0x80)
        number >>= 7
    return b"%b%c" % (encoded, number)


def _joined(items: list[bytes]) -> Iterator[bytes]:
    for start in range(0, len(items), _RECORDS_PER_REQUEST):
        yield b"".join(items[start : start + _RECORDS_PER_REQUEST])


@functools.cache
def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None  # A container may run as an id that has no name.
