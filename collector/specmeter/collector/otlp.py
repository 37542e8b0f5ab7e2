"""The door: turns an OTLP body, protobuf or JSON, into a request that the inbox may hold.

Nothing passes unparsed, because the loader's decoder crashes on what the protobuf library
refuses, such as deeply nested groups. JSON becomes protobuf here, so that there is one decoder.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, TypedDict

import msgspec
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)
from google.protobuf.message import DecodeError, EncodeError, Message
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from specmeter.collector import limits
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.inbox import Request, Signal

# These have the same fields as the export requests, by the protocol's own guarantee.
_MESSAGES: dict[Signal, Descriptor] = {
    "traces": TracesData.DESCRIPTOR,
    "logs": LogsData.DESCRIPTOR,
    "metrics": MetricsData.DESCRIPTOR,
}
SIGNAL_OF_KEY: dict[str, Signal] = {
    message.fields[0].json_name: signal for signal, message in _MESSAGES.items()
}

# Each takes two of the 100 messages to which protobuf lets a request nest.
_MAX_VALUE_DEPTH = 50
_HEX_FIELDS = {"trace_id", "span_id", "parent_span_id"}
_JSON_TYPES: dict[int, Any] = {
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BYTES: bytes,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_ENUM: int | str,
}
# An escaped backslash, a whole surrogate pair, or (captured) half of one.
_SURROGATE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


class InvalidRequestError(SpecmeterError):
    """The body is not OTLP. Sending it again cannot help."""


def to_request(signal: Signal, body: bytes, *, is_json: bool) -> Request:
    """`body` as validated protobuf. One over a limit is a `limits.TooLargeError`."""
    try:
        wire = _from_json(signal, body) if is_json else body
        _validator(signal).FromString(wire)
    except (DecodeError, EncodeError, RecursionError, TypeError, ValueError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        encoding = "JSON" if is_json else "protobuf"
        raise InvalidRequestError(f"not valid OTLP {signal} in {encoding}: {cause}") from error
    limits.check_protobuf(_MESSAGES[signal], wire)
    return Request(signal, wire)


@functools.cache
def _validator(signal: Signal) -> type[Message]:
    """The request with each list folded into one item.

    Parsing makes the same checks, but merges the items instead of allocating each: it is faster,
    and millions of empty spans take no memory.
    """

    def fold(message: DescriptorProto) -> None:
        message.ClearField("oneof_decl")
        for field in message.field:
            field.ClearField("oneof_index")
            field.ClearField("proto3_optional")
            if field.type == FieldDescriptorProto.TYPE_MESSAGE:
                field.label = FieldDescriptorProto.LABEL_OPTIONAL

    return _variant(signal, fold)


@functools.cache
def _builder(signal: Signal) -> type[Message]:
    """The request with JSON's field names, so that its constructor takes decoded JSON as it is."""

    def rename(message: DescriptorProto) -> None:
        for field in message.field:
            field.name = re.sub("_(.)", lambda found: found[1].upper(), field.name)

    return _variant(signal, rename)


def _variant(signal: Signal, edit: Callable[[DescriptorProto], None]) -> type[Message]:
    """A class for the signal's wire format, after `edit` has changed every message type."""
    pool = descriptor_pool.DescriptorPool()
    original = _MESSAGES[signal]
    for file in (*original.file.dependencies, original.file):
        definition = FileDescriptorProto.FromString(file.serialized_pb)
        for outer in definition.message_type:
            for message in (outer, *outer.nested_type):
                edit(message)
        pool.Add(definition)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(original.full_name))


def _from_json(signal: Signal, body: bytes) -> bytes:
    """Both steps run in C: this is many times faster than protobuf's own `json_format`."""
    limits.check_json(body)
    try:
        fields = _json_decoder(signal).decode(body)
    except msgspec.DecodeError:
        # JavaScript cuts long text in the middle of a character; that must not cost the batch.
        body = _SURROGATE.sub(lambda found: b"\\ufffd" if found[1] else found[0], body)
        fields = _json_decoder(signal).decode(body)
    if not fields:
        # Unknown keys are ignored by rule, but this one holds data that would be lost unseen.
        for key in msgspec.json.decode(body, type=dict[str, msgspec.Raw]):
            if key.lower().startswith("resource"):
                expected = _MESSAGES[signal].fields[0].json_name
                raise ValueError(f"expected the key {expected!r}, found {key[:40]!r}")
    return _builder(signal)(**fields).SerializeToString()


@functools.cache
def _json_decoder(signal: Signal) -> msgspec.json.Decoder[dict[str, Any]]:
    # Lax decoding reads "123" as an integer, exactly, and "NaN" as a float.
    return msgspec.json.Decoder(_json_type(_MESSAGES[signal], 0), strict=False, dec_hook=_read)


@functools.cache
def _json_type(message: Descriptor, depth: int) -> Any:
    """A TypedDict for `message`: decoding into it checks types and skips unknown keys.

    `depth` counts the values around it. Building protobuf from them takes the square of that.
    """
    if (depth := depth + (message.name == "AnyValue")) > _MAX_VALUE_DEPTH:
        return _TooDeep
    fields = {}
    for field in message.fields:
        if field.message_type:
            kind = _json_type(field.message_type, depth)
        else:
            kind = _Id if field.name in _HEX_FIELDS else _JSON_TYPES.get(field.type, int)
        fields[field.json_name] = (list[kind] if field.is_repeated else kind) | None  # type: ignore[valid-type]
    return TypedDict(message.name, fields, total=False)  # type: ignore[operator]


class _TooDeep:
    """A value that lies within too many others."""


class _Id(bytes):
    """A trace or span id, which OTLP spells in hex where protobuf's JSON has base64."""


def _read(kind: type, text: str) -> _Id:
    if kind is _TooDeep:
        raise RecursionError
    try:
        return _Id.fromhex(text)
    except TypeError, ValueError:
        raise ValueError("Expected an id in hex") from None
