"""Keeps each segment's files in step with the resolver's results, and the segments few."""

import bisect
from collections.abc import Sequence

import pyarrow as pa

from specmeter.warehouse import evidence, subjects
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.store import index
from specmeter.warehouse.store.files import Files, read_records
from specmeter.warehouse.store.manifest import Manifest, Segment

# Each of their rows belongs to the record that its `seq` names.
DERIVED = ("calls", "tool_calls", "totals", "labels", "marks", "notes", *subjects.STORED)

# A larger segment is never merged, and no merge makes one of over three times this size. That
# bounds the memory of a merge, and the calls that one late record has written again.
_SMALL_RECORDS = 50_000
_MERGED_AT_ONCE = 8


class Segments:
    """Its methods write new files and change the segments given; the caller commits them."""

    def __init__(self, work: Duck, store: Files) -> None:
        self._work = work
        self._store = store

    def write_blanks(self, manifest: Manifest) -> None:
        """Store an empty file of each relation, so that an empty warehouse has its columns."""
        selects = {name: f"select * from {name}" for name in DERIVED} | {"usage": model("usage")}
        for relation, select in selects.items():
            manifest.tables[relation], _ = self._store.write(
                self._work, relation, f"from ({select}) limit 0"
            )
        manifest.tables["records"] = self._store.write_records(evidence.SCHEMA.empty_table())

    def write_derived(self, segment: Segment, relation: str) -> None:
        """Store the workspace's rows for a segment whose records were all resolved."""
        if self._work.value(f"select count(*) from {relation}"):
            self._write(segment, relation, _within(segment, relation))

    def amend(self, manifest: Manifest, relation: str, resolved: str) -> None:
        """Replace the stored rows of the records in `resolved` with the workspace's."""
        firsts = [segment.first for segment in manifest.segments]
        earliest = self._work.value(f"select min(seq) from {resolved}")
        names = [
            s.files[relation] for s in manifest.segments if s.end > earliest and relation in s.files
        ]
        files = self._store.scan(names or [manifest.tables[relation]])
        stored = f"select * from {files} where seq in (select seq from {resolved})"
        current = f"select * from {relation} where seq < {manifest.end}"
        changed = self._work.run(
            f"""select distinct seq from (
                    select seq, hash(*columns(*)) as digest from ({stored})
                    union all select seq, hash(*columns(*)) as digest from ({current})
                ) group by seq, digest having count(*) = 1"""
        ).fetchnumpy()["seq"]
        for place in {bisect.bisect(firsts, seq) - 1 for seq in changed.tolist()}:
            segment = manifest.segments[place]
            old = self._store.scan([segment.files.get(relation, manifest.tables[relation])])
            kept = f"select * from {old} anti join {resolved} using (seq)"
            self._write(segment, relation, f"{kept} union all {_within(segment, relation)}")

    def compact(self, manifest: Manifest, keys_of: index.KeysOf) -> None:
        """Merge a run of small segments of like size, so that each record is rewritten rarely."""
        segments = manifest.segments
        while run := _mergeable([segment.end - segment.first for segment in segments]):
            segments[run] = [self._merge(segments[run], keys_of)]

    def _merge(self, segments: Sequence[Segment], keys_of: index.KeysOf) -> Segment:
        records = pa.concat_tables(
            read_records(self._store.folder / s.files["records"]) for s in segments
        )
        keys = keys_of(records)
        files = {
            "records": self._store.write_records(records),
            "keys": index.write(self._store, keys),
        }
        merged = Segment(segments[0].first, segments[-1].end, files)
        for relation in DERIVED:
            if names := [s.files[relation] for s in segments if relation in s.files]:
                self._write(merged, relation, f"select * from {self._store.scan(names)}")
        return merged

    def _write(self, segment: Segment, relation: str, select: str) -> None:
        # In order of arrival, times and ids take a fifth less room.
        name, rows = self._store.write(
            self._work, relation, select if relation == "usage" else f"from ({select}) order by seq"
        )
        segment.files[relation] = name
        if relation == "calls":
            self._write(segment, "usage", over(model("usage"), calls=self._store.scan([name])))
        if not rows:
            (self._store.folder / segment.files.pop(relation)).unlink()


def _within(segment: Segment, relation: str) -> str:
    return f"select * from {relation} where seq >= {segment.first} and seq < {segment.end}"


def _mergeable(sizes: Sequence[int]) -> slice | None:
    """The shortest run of small segments that is worth making one."""
    for end in range(len(sizes), 1, -1):
        total = largest = 0
        for start in range(end - 1, -1, -1):
            if sizes[start] >= _SMALL_RECORDS:
                break
            total, largest = total + sizes[start], max(largest, sizes[start])
            is_long = end - start >= _MERGED_AT_ONCE and total >= 3 * largest
            # A large segment closes the run before it, which would never grow again.
            is_closed = end < len(sizes) and sizes[end] >= _SMALL_RECORDS and end - start > 1
            is_whole = start == 0 or sizes[start - 1] >= _SMALL_RECORDS
            if is_long or total >= 2 * _SMALL_RECORDS or (is_closed and is_whole):
                return slice(start, end)
    return None
