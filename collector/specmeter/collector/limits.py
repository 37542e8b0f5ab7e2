"""How much one request may hold. A few bytes on the wire can be a whole row for the loader."""

import functools
from collections import Counter

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from specmeter.warehouse.errors import SpecmeterError

MAX_BODY_BYTES = 64 << 20
MAX_TEXT_BYTES = 32 << 20
MAX_RECORDS = 200_000
MAX_OBJECTS = 3_000_000
MAX_KEYS = 200_000
# JSON is held as Python objects while it is converted.
MAX_JSON_MARKS = {b"{": 1_500_000, b",": 3_000_000}

# A record takes two bytes at least, and an attribute with a key six.
_TOO_SMALL_FOR_RECORDS = 2 * MAX_RECORDS
_TOO_SMALL_FOR_THE_REST = 6 * MAX_KEYS
# Parsing takes many times the memory of its input, so it is given this much at once.
_PIECE_BYTES = 1 << 18
_RECORDS = ("Span", "LogRecord", "DataPoint")
_VARINT, _FIXED64, _SIZED, _GROUP, _GROUP_END, _FIXED32 = range(6)


class TooLargeError(SpecmeterError):
    """The request is over a limit. Smaller ones may pass."""


def check_size(size: int) -> None:
    _check(size, MAX_BODY_BYTES, f"{MAX_BODY_BYTES >> 20} MiB uncompressed")


def check_json(body: bytes) -> None:
    for mark, limit in MAX_JSON_MARKS.items():
        if len(body) > limit:
            _check(body.count(mark), limit, f"{limit:,} of {mark.decode()!r} in its JSON")


def check_protobuf(kind: Descriptor, body: bytes) -> None:
    """Refuse a valid request at the first limit that it passes."""
    if len(body) > _TOO_SMALL_FOR_THE_REST:
        check_size(len(body))
        _Census(is_deep=True).walk(kind, memoryview(body))
    elif len(body) > _TOO_SMALL_FOR_RECORDS:
        _Census(is_deep=False).parse(kind, body)


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(f"a request is over {what}; send smaller batches")


class _Census:
    """Counts a request's messages. Unless `is_deep`, it does not look inside records."""

    def __init__(self, *, is_deep: bool) -> None:
        self._is_deep = is_deep
        self._counts: Counter[str] = Counter()
        self._keys: set[bytes] = set()

    def parse(self, kind: Descriptor, content: bytes) -> None:
        """Count in C, a level at a time: messages set end to end parse as one."""
        for field, items in _opaque(kind).FromString(content).ListFields():
            if inner := kind.fields_by_number[field.number].message_type:
                self._count(inner, len(items))
                if self._is_deep or not inner.name.endswith(_RECORDS):
                    self.parse(inner, b"".join(items))
            else:
                self._keys.update(items)
                _check(len(self._keys), MAX_KEYS, f"{MAX_KEYS:,} distinct attribute keys")

    def walk(self, kind: Descriptor, content: memoryview) -> None:
        """Cut a large message into pieces for `parse`, between its fields."""
        start = at = groups = 0
        while at < len(content):
            field_start, size = at, 0
            tag, at = _varint(content, at)
            form = tag & 7
            if form == _SIZED:
                size, at = _varint(content, at)
            elif form == _VARINT:
                at = _varint(content, at)[1]
            else:
                size = 8 * (form == _FIXED64) + 4 * (form == _FIXED32)
                groups += (form == _GROUP) - (form == _GROUP_END)
            at += size
            # Fields that are no messages take time too.
            self._counts["steps"] += 1
            _check(self._counts["steps"], MAX_OBJECTS // 3, f"{MAX_OBJECTS // 3:,} list items")
            if groups:
                continue
            if size > _PIECE_BYTES:
                self.parse(kind, bytes(content[start:field_start]))
                start = at
                if (field := kind.fields_by_number.get(tag >> 3)) and field.message_type:
                    self._count(field.message_type, 1)
                    self.walk(field.message_type, content[at - size : at])
                else:
                    _check(size, MAX_TEXT_BYTES, f"{MAX_TEXT_BYTES >> 20} MiB in one value")
            elif at - start > _PIECE_BYTES:
                self.parse(kind, bytes(content[start:at]))
                start = at
        self.parse(kind, bytes(content[start:]))

    def _count(self, kind: Descriptor, number: int) -> None:
        self._counts.update(objects=number, records=number * kind.name.endswith(_RECORDS))
        _check(self._counts["records"], MAX_RECORDS, f"{MAX_RECORDS:,} records")
        _check(self._counts["objects"], MAX_OBJECTS, f"{MAX_OBJECTS:,} objects")


def _varint(content: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := content[at]) > 127:
        value |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
    return value | byte << shift, at + 1


@functools.cache
def _opaque(kind: Descriptor) -> type[Message]:
    """A class that reads only the messages inside `kind`, and a key, as lists of bytes."""
    file = descriptor_pb2.FileDescriptorProto(name="opaque.proto")
    message = file.message_type.add(name=kind.name)
    for field in kind.fields:
        if field.message_type or field.name == "key":
            message.field.add(
                name=field.name, number=field.number, type="TYPE_BYTES", label="LABEL_REPEATED"
            )
    added = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name[kind.name])
