"""Keeps each segment's files in step with the resolver's results, and the segments few."""

import bisect
from collections.abc import Callable, Sequence

import pyarrow as pa

from specmeter.warehouse import evidence, subjects
from specmeter.warehouse.engine import Engine, model, over
from specmeter.warehouse.store import index
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest, Segment

# Each of their rows belongs to the record that its `seq` names.
DERIVED = ("calls", "tool_calls", "totals", "labels", "marks", *subjects.STORED)

# Merging stops at this size: one late record rewrites its segment's calls.
_FULL_RECORDS = 100_000
_MERGED_AT_ONCE = 8


class Segments:
    """Its methods write new files and change the segments given; the caller commits them."""

    def __init__(
        self, engine: Engine, store: Files, keys_of: Callable[[pa.Table], index.Keys]
    ) -> None:
        self._keys_of = keys_of
        self._engine = engine
        self._store = store

    def write_blanks(self, manifest: Manifest) -> None:
        """Store an empty file of each relation, so that an empty warehouse has its columns."""
        selects = {name: f"select * from {name}" for name in DERIVED} | {"usage": model("usage")}
        for relation, select in selects.items():
            manifest.tables[relation], _ = self._store.write(relation, f"from ({select}) limit 0")
        manifest.tables["records"] = self._store.write_records(evidence.SCHEMA.empty_table())

    def write_derived(self, segment: Segment, relation: str) -> None:
        """Store the engine's rows for a segment whose records were all resolved."""
        if self._engine.value(f"select count(*) from {relation}"):
            self._write(segment, relation, _within(segment, relation))

    def amend(self, manifest: Manifest, relation: str, resolved: str) -> None:
        """Replace the stored rows of the records in `resolved` with the engine's."""
        firsts = [segment.first for segment in manifest.segments]
        earliest = self._engine.value(f"select min(seq) from {resolved}")
        names = [
            s.files[relation] for s in manifest.segments if s.end > earliest and relation in s.files
        ]
        files = self._store.scan(names or [manifest.tables[relation]])
        stored = f"select * from {files} where seq in (select seq from {resolved})"
        current = f"select * from {relation} where seq < {manifest.end}"
        changed = self._engine.run(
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

    def compact(self, manifest: Manifest) -> None:
        """Merge a run of small segments of like size, so that each record is rewritten rarely."""
        segments = manifest.segments
        while run := _mergeable([segment.end - segment.first for segment in segments]):
            segments[run] = [self._merge(segments[run])]

    def _merge(self, segments: Sequence[Segment]) -> Segment:
        records = pa.concat_tables(self._store.read_records(s.files["records"]) for s in segments)
        keys = self._keys_of(records)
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
            relation, select if relation == "usage" else f"from ({select}) order by seq"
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
            if sizes[start] >= _FULL_RECORDS:
                break
            total, largest = total + sizes[start], max(largest, sizes[start])
            is_long = end - start >= _MERGED_AT_ONCE and total >= 3 * largest
            # A full segment closes the run before it, which would never grow again.
            is_closed = end < len(sizes) and sizes[end] >= _FULL_RECORDS and end - start > 1
            if is_long or (is_closed and (start == 0 or sizes[start - 1] >= _FULL_RECORDS)):
                return slice(start, end)
    return None
