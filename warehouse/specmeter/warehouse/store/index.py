"""Finds the stored records that a batch can affect, however long ago they arrived.

The models join records only on a few keys (see `incremental/keys.sql`). So the records that
those keys connect can be resolved on their own, with the result that a full rebuild would give.
Each segment has a sorted list of its keys, with the row group that holds each. An entry takes
six bytes: 44 bits of the key's hash and 4 of the group. A false match only costs a read.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from specmeter.warehouse import evidence
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.store import files
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Segment

Hashes = npt.NDArray[np.uint64]
Keys = npt.NDArray[Any]  # Rows of `incremental/keys.sql`.
KeysOf = Callable[[pa.Table], Keys]

_HASH = np.uint64(2**64 - 2**20)
# A fingerprint matters only where some report lacks an id, so those have a key of their own.
_NAMELESS = np.uint64(0x9E3779B97F4A7C00)
_FINGERPRINTS = ("fingerprint", "next_fingerprint")
# For so many keys, one pass over an index through a sieve beats a search for each.
_MANY_KEYS, _SIEVE_BITS = 4000, 23
_RECORDS_AT_ONCE = 100_000
_SHARED = ("trace", "record", "id", "request")


def numbered(records: pa.Table, first: int) -> pa.Table:
    """`records` with a `seq` each."""
    return records.set_column(0, "seq", pa.array(first + np.arange(len(records))))


def keys(work: Duck, staged: str) -> Keys:
    """The keys of the records that `staged` selects, in order of arrival."""
    columns = work.run(over(model("incremental/keys"), keyed=f"({staged})")).fetchnumpy()
    order = np.argsort(columns["seq"], kind="stable")
    rows = np.empty(len(order), [(name, np.uint64) for name in columns])
    for name, column in columns.items():
        rows[name] = column[order]
    return rows


def write(store: Files, records: Keys) -> str:
    """Store the index of a file that holds exactly `records`."""
    rows, held = _held(records)
    groups = (rows // files.group_rows(len(records))).astype(np.uint64)
    entries = _distinct(held | groups << np.uint64(16))
    high, low = (entries >> 32).astype("<u4"), (entries >> 16).astype("<u2")
    with store.creating("keys", ".npy") as path:
        np.save(path, np.concatenate([high.view("<u2"), low]))
    return path.name


def related(
    keys_of: KeysOf,
    store: Files,
    segments: Sequence[Segment],
    arrived: Keys,
    names: Hashes,
) -> pa.Table:
    """The stored records connected to `arrived`, or to the conversations and threads `names`."""
    tables = [evidence.SCHEMA.empty_table().select(evidence.FIELD_COLUMNS)]
    reader, seen = _Reader(keys_of, store), np.zeros(0, np.uint64)
    asked = wanted = _distinct(np.concatenate([_wanted(arrived), names & _HASH]))
    while len(wanted):
        groups_in, found = _finder(wanted), [arrived[:0]]
        groups = [
            (segment.files["records"], group)
            for segment in segments
            for group in groups_in(np.load(store.folder / segment.files["keys"], mmap_mode="r"))
        ]
        for records, candidates in reader.read(groups):
            rows, held = _held(candidates)
            rows = np.unique(rows[_among(held, wanted)])
            rows = rows[~_among(candidates["seq"][rows], seen)]
            tables.append(records.take(rows))
            found.append(candidates[rows])
        news = np.concatenate(found)
        seen = np.sort(np.concatenate([seen, news["seq"]]))
        wanted = _distinct(_wanted(news))
        wanted = wanted[~_among(wanted, asked)]
        asked = np.sort(np.concatenate([asked, wanted]), kind="stable")
    return pa.concat_tables(tables)


class _Reader:
    """Reads row groups a bounded number of records at a time, and remembers the first such lot."""

    def __init__(self, keys_of: KeysOf, store: Files) -> None:
        self._keys_of = keys_of
        self._store = store
        self._lots: list[tuple[pa.Table, Keys]] = []
        self._remembered: set[tuple[str, int]] = set()

    def read(self, groups: list[tuple[str, int]]) -> Iterator[tuple[pa.Table, Keys]]:
        """The records of these groups and maybe others, in order of arrival, with their keys."""
        yield from tuple(self._lots)
        unread = [group for group in groups if group not in self._remembered]
        lot: dict[tuple[str, int], pa.Table] = {}
        for name, group in unread:
            lot[name, group] = self._store.read_fields(name, [group])
            if (name, group) == unread[-1] or sum(map(len, lot.values())) >= _RECORDS_AT_ONCE:
                records = pa.concat_tables(lot.values())
                keyed = records, self._keys_of(records)
                if sum(len(each) for each, _ in self._lots) < _RECORDS_AT_ONCE:
                    self._lots.append(keyed)
                    self._remembered.update(lot)
                yield keyed
                lot = {}


def _fingerprints(records: Keys, *, nameless_only: bool, marked: bool) -> list[Hashes]:
    is_chosen = records["id"] == 0 if nameless_only else True
    mark = _NAMELESS if marked else np.uint64(0)
    return [np.where(is_chosen & (records[f] != 0), records[f] ^ mark, 0) for f in _FINGERPRINTS]


def _held(records: Keys) -> tuple[npt.NDArray[np.intp], Hashes]:
    """The keys by which `records` can be found, each with its row."""
    columns = [
        *(records[name] for name in (*_SHARED, *_FINGERPRINTS, "conversation", "thread")),
        *_fingerprints(records, nameless_only=True, marked=True),
    ]
    rows = [np.flatnonzero(column) for column in columns]
    held = np.concatenate([column[present] for column, present in zip(columns, rows, strict=True)])
    return np.concatenate(rows), held & _HASH


def _wanted(records: Keys) -> Hashes:
    """The keys of the records that `records` must be resolved with."""
    wanted: Hashes = np.concatenate(
        [
            *(records[name] for name in _SHARED),
            *_fingerprints(records, nameless_only=True, marked=False),
            *_fingerprints(records, nameless_only=False, marked=True),
        ]
    )
    return np.asarray(wanted[wanted != 0] & _HASH)


def _finder(wanted: Hashes) -> Callable[[npt.NDArray[np.uint16]], list[int]]:
    """A function that gives the row groups of an index that hold any of the sorted `wanted`."""
    wanted_high, shift = (wanted >> 32).astype(np.uint32), 32 - _SIEVE_BITS
    sieve = np.zeros(2**_SIEVE_BITS if len(wanted) >= _MANY_KEYS else 0, bool)
    if len(sieve):
        sieve[wanted_high >> shift] = True

    def groups_in(index: npt.NDArray[np.uint16]) -> list[int]:
        high, low = np.split(np.asarray(index), [len(index) // 3 * 2])
        high = high.view("<u4")
        if len(sieve):
            places = np.flatnonzero(sieve.take(high >> shift))
        else:
            starts, ends = high.searchsorted(wanted_high), high.searchsorted(wanted_high, "right")
            counts = ends - starts
            places = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        entries = (high[places].astype(np.uint64) << 32) + (low[places].astype(np.uint64) << 16)
        is_hit = _among(np.asarray(entries & _HASH), wanted)
        return list(np.unique(low[places[is_hit]] % files.MAX_GROUPS).tolist())

    return groups_in


def _among(values: Hashes, ordered: Hashes) -> npt.NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(values), bool)
    found: npt.NDArray[np.bool_] = (
        ordered.take(np.searchsorted(ordered, values), mode="clip") == values
    )
    return found


def _distinct(values: Hashes) -> Hashes:
    # Several times faster than np.unique.
    ordered = np.sort(values)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]
