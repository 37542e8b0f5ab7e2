"""Attribute values, held as one Arrow array per protobuf type, read as text, counts or flags."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValueList

from specmeter.collector.decoding import senders
from specmeter.instrumentation import allowed
from specmeter.warehouse import evidence

Ints = npt.NDArray[np.integer[Any]]
Mask = npt.NDArray[np.bool_]

NUMBER = r"^\s*-?\d{1,30}(\.\d{1,30})?\s*$"
LARGEST_COUNT = 2**50  # Sums of counts must not overflow.

_NESTED: dict[str, Callable[[bytes], AnyValue]] = {
    "array": lambda encoded: AnyValue(array_value=ArrayValue.FromString(encoded)),
    "pairs": lambda encoded: AnyValue(kvlist_value=KeyValueList.FromString(encoded)),
}


def mask(array: pa.Array) -> Mask:
    """A boolean array for numpy, NULL being false."""
    result: Mask = array.fill_null(False).to_numpy(zero_copy_only=False)
    return result


def each_distinct(array: pa.Array, function: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """`function` of each value, called once for each distinct one."""
    encoded = array.dictionary_encode()
    results = [function(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(results, kind).take(encoded.indices)


def as_stored(text: pa.Array) -> pa.Array:
    """`text` within the size limit, and less the secrets in its URLs."""
    # One search of all its bytes is far faster than a pattern, and seldom finds any.
    if b"://" in bytes(text.buffers()[-1] or b""):
        text = pc.replace_substring_regex(text, allowed.URL_SECRET, allowed.URL_REST)
    if (pc.max(pc.binary_length(text)).as_py() or 0) <= senders.MAX_TEXT:
        return text
    return pc.utf8_slice_codeunits(text, 0, senders.MAX_TEXT)


class Values:
    """Methods take positions among the values, in which a NULL gives a NULL."""

    def __init__(self, values: pa.StructArray) -> None:
        self._by_type = dict(zip(values.type.names, values.flatten(), strict=True))
        self._is = {name: mask(array.is_valid()) for name, array in self._by_type.items()}

    def are(self, *types: str) -> Mask:
        """Which values have one of the protobuf `types`."""
        result: Mask = np.logical_or.reduce([self._is[name] for name in types])
        return result

    def are_zero(self) -> Mask:
        return mask(pc.equal(self._by_type["integer"], 0))

    def sizes(self) -> pa.Array:
        """Bytes of each string or nested value."""
        kinds = ("text", "binary", *_NESTED)
        return pc.coalesce(*(pc.binary_length(self._by_type[name]) for name in kinds))

    def raw(self) -> pa.Array:
        """All values as bytes that differ when the values do."""
        plain = [
            a if a.type == pa.binary() else a.cast(pa.string()) for a in self._by_type.values()
        ]
        return pc.coalesce(*(array.cast(pa.binary()) for array in plain), b"")

    def text(self, positions: pa.Array) -> pa.Array:
        """Strings as they are, other values as JSON."""
        spelled = []
        for name, array in self._present(positions).items():
            if parse := _NESTED.get(name):
                spelled.append(each_distinct(array, _as_json(parse), pa.string()))
            elif name != "binary":
                spelled.append(array.cast(pa.string()))
        return _first_of(spelled, len(positions), pa.string())

    def counts(self, positions: pa.Array, *, whole: bool) -> pa.Array:
        """Whole numbers, however they were sent; with `whole` off, rounded ones."""
        numbers = []
        for name, array in self._present(positions).items():
            if name == "text":
                is_number = pc.match_substring_regex(array, NUMBER)
                is_blank = pc.match_substring_regex(array, r"(?i)^\s*(none|null)?\s*$")
                array = pc.case_when(
                    pc.make_struct(is_number, pc.invert(is_blank), field_names=["a", "b"]),
                    pc.utf8_trim_whitespace(array),
                    "nan",
                )
            elif name not in ("integer", "real"):
                array = pc.if_else(array.is_valid(), float("nan"), None)
            numbers.append(array.cast(pa.float64(), safe=False))
        number = _first_of(numbers, len(positions), pa.float64())
        rounded = pc.round(number)
        is_count = pc.less(pc.abs(number), LARGEST_COUNT)
        if whole:
            is_count = pc.and_(is_count, pc.equal(number, rounded))
        return pc.if_else(is_count, rounded, float(evidence.NOT_A_COUNT)).cast(pa.int64())

    def flags(self, positions: pa.Array) -> pa.Array:
        return pc.not_equal(pc.utf8_lower(self.text(positions)), "false")

    def _present(self, positions: pa.Array) -> dict[str, pa.Array]:
        # Most keys have one type, and taking from the other six would cost as much again.
        chosen = positions.drop_null().to_numpy()
        present = (name for name, is_type in self._is.items() if is_type[chosen].any())
        return {name: self._by_type[name].take(positions) for name in present}


def _as_json(parse: Callable[[bytes], AnyValue]) -> Callable[[bytes], str]:
    return lambda encoded: senders.text(parse(encoded))


def _first_of(arrays: list[pa.Array], length: int, kind: pa.DataType) -> pa.Array:
    return pc.coalesce(*arrays) if arrays else pa.nulls(length, kind)
