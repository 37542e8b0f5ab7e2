"""The part of OTLP's protobuf schema that we read, as Arrow.

Fields left out (span events, links, status messages, histogram buckets) are skipped unread.
Attributes, nested values, resources and scopes stay bytes: the distinct ones are cheaper to parse
once each, and Arrow has no recursive types.
"""

import functools
from collections.abc import Sequence
from typing import Any

import ptars
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool

_TIMES = {2: "fixed64 start", 3: "fixed64 time"}
_SAMPLES = {**_TIMES, 4: "fixed64 count", 5: "double value"}

# Message -> field number -> type and name. `*` repeats.
_MESSAGES: dict[str, dict[int, str]] = {
    "Value": {
        1: "string text",
        2: "bool boolean",
        3: "int64 integer",
        4: "double real",
        5: "bytes array",
        6: "bytes pairs",
        7: "bytes binary",
    },
    "Attribute": {1: "string key", 2: "Value value"},
    "Status": {3: "int32 code"},
    "Span": {
        1: "bytes trace_id",
        2: "bytes span_id",
        4: "bytes parent_span_id",
        5: "string name",
        6: "int32 kind",
        7: "fixed64 start",
        8: "fixed64 time",
        9: "*bytes attributes",
        15: "Status status",
    },
    "Log": {
        1: "fixed64 time",
        2: "int32 severity",
        5: "bytes body",
        6: "*bytes attributes",
        9: "bytes trace_id",
        10: "bytes span_id",
        11: "fixed64 observed",
        12: "string name",
    },
    "Number": {
        **_TIMES,
        4: "double value",
        6: "sfixed64 integer",
        7: "*bytes attributes",
        8: "uint32 flags",
    },
    "Histogram": {**_SAMPLES, 9: "*bytes attributes", 10: "uint32 flags"},
    "Exponential": {**_SAMPLES, 1: "*bytes attributes", 10: "uint32 flags"},
    "Summary": {**_SAMPLES, 7: "*bytes attributes", 8: "uint32 flags"},
    "Metric": {
        1: "string name",
        3: "string unit",
        5: "Numbers gauge",
        7: "Numbers sum",
        9: "Histograms histogram",
        10: "Exponentials exponential",
        11: "Summarys summary",
    },
}
for _point in ("Number", "Histogram", "Exponential", "Summary"):
    _MESSAGES[f"{_point}s"] = {1: f"*{_point} points", 2: "int32 temporality"}
for _record in ("Span", "Log", "Metric"):
    _MESSAGES[f"{_record}Scope"] = {1: "bytes scope", 2: f"*{_record} records"}
    _MESSAGES[f"{_record}Resource"] = {1: "bytes resource", 2: f"*{_record}Scope scopes"}
    _MESSAGES[f"{_record}Request"] = {1: f"*{_record}Resource resources"}

POINT_KINDS = ("gauge", "sum", "histogram", "exponential", "summary")


def read(record: str, bodies: Sequence[bytes]) -> pa.RecordBatch:
    """Export requests of `Span`, `Log` or `Metric` records, one row a request."""
    return _handler(f"{record}Request").list_to_record_batch(bodies)


def read_attributes(encoded: pa.Array) -> list[pa.Array]:
    """The keys and the values."""
    columns: list[pa.Array] = _handler("Attribute").array_to_record_batch(encoded).columns
    return columns


@functools.cache
def _handler(message: str) -> Any:
    # proto2, so that an absent field is NULL rather than zero.
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        declared = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field_name = declaration.removeprefix("*").split()
            declared.field.add(
                name=field_name,
                number=number,
                label="LABEL_REPEATED" if declaration.startswith("*") else "LABEL_OPTIONAL",
                type="TYPE_MESSAGE" if kind in _MESSAGES else f"TYPE_{kind.upper()}",
                type_name=f".{kind}" if kind in _MESSAGES else None,
            )
    descriptor = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return ptars.HandlerPool([descriptor]).get_for_message(
        descriptor.message_types_by_name[message]
    )
