"""OTLP, encoded quickly: most attributes recur, so each is encoded once and reused."""

import functools
import random

import msgspec
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from specmeter.warehouse.inbox import Request

MESSAGES = {"traces": TracesData, "logs": LogsData, "metrics": MetricsData}

Value = str | int | float | bool
_FIELDS = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}


@functools.lru_cache(maxsize=2**18, typed=True)
def attribute(kind: type[Message], key: str, value: Value) -> bytes:
    """One attribute, to be appended to an encoded message of `kind`."""
    typed = AnyValue(**{_FIELDS[type(value)]: value})
    return kind(attributes=[KeyValue(key=key, value=typed)]).SerializeToString()


def attributes(kind: type[Message], values: dict[str, Value]) -> bytes:
    return b"".join([attribute(kind, key, value) for key, value in values.items()])


def unique(prefix: str, chance: random.Random) -> str:
    """An id as long as a provider's."""
    return prefix + chance.randbytes(11).hex()


def as_json(request: Request) -> Request:
    """The same request in OTLP/JSON. Protobuf's `json_format` takes ten times as long."""
    message = MESSAGES[request.signal].FromString(request.body)
    return Request(request.signal, msgspec.json.encode(_plain(message)))


def _plain(message: Message) -> dict[str, object]:
    plain = {}
    for field, value in message.ListFields():
        if field.name == "attributes":
            value = [_attribute_as_json(each.SerializeToString()) for each in value]
        elif field.message_type:
            value = list(map(_plain, value)) if field.is_repeated else _plain(value)
        elif field.type == field.TYPE_BYTES:
            value = value.hex()
        elif field.cpp_type in (field.CPPTYPE_INT64, field.CPPTYPE_UINT64):
            value = str(value)
        plain[field.json_name] = value
    return plain


@functools.lru_cache(maxsize=2**18)
def _attribute_as_json(encoded: bytes) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(_plain(KeyValue.FromString(encoded))))
