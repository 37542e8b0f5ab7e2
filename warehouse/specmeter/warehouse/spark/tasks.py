"""What an executor does with the loader's own code, for one chunk, bucket or segment."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from specmeter.warehouse import staging, subjects
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import literal, parquet
from specmeter.warehouse.home import Home
from specmeter.warehouse.merging import Chunk
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.resolver import Resolver, Vocabulary
from specmeter.warehouse.settings import Settings
from specmeter.warehouse.store import files, index
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest, Segment
from specmeter.warehouse.store.segments import DERIVED, Segments

# Results reach the executors in blocks of so many `seq`s.
BLOCK = 2**17

# Relation -> the folder that `Cluster.split` wrote it to.
Split = Mapping[str, Path]


class Job(NamedTuple):
    home: Home
    settings: Settings
    vocabulary: Vocabulary
    stored: Manifest
    folder: Path

    def path(self, relation: str, number: int) -> Path:
        (self.folder / relation).mkdir(exist_ok=True)
        return self.folder / relation / f"{number}.parquet"

    def take(self, first: int, chunk: Chunk) -> Segment | None:
        """Copy a chunk's new records, and the stored ones that they can affect, for Spark."""
        records = index.numbered(chunk.read(), first)
        with self._working() as (work, resolver):
            records, keys, related = staging.stage(
                work, Files(self.home), resolver, self.stored, records
            )
        if not len(records):
            return None
        pq.write_table(records, self.path("taken", first), store_schema=False)
        pq.write_table(related, self.path("related", first))
        return Segment(first, int(keys["seq"][-1]) + 1, {})

    def analyse(self, bucket: int, split: Split) -> None:
        """Run the analyses over a bucket of whole conversations."""
        with self._working() as (work, resolver):
            for name in ("models", "prices"):
                work.table(name, f"from {Files(self.home).relation(self.stored, name)}")
            for name, folder in split.items():
                self._load(work, name, self._blank(name.removeprefix("earlier_")), folder, [bucket])
            resolver.analyse(work)
            for relation in subjects.STORED:
                work.run(f"copy {relation} to {literal(self.path(relation, bucket))}")

    def write(self, segment: Segment, split: Split) -> Segment | None:
        """Store a new segment, unless other chunks had all its records."""
        store = Files(self.home)
        with self._working() as (work, resolver):
            self._load_segment(work, segment, split)
            records = files.read_records(self.path("taken", segment.first))
            resends = pa.array([seq for (seq,) in work.rows("from resends")], pa.int64())
            if not len(records := records.filter(~pc.field("seq").isin(resends))):
                return None
            keys = staging.keys(work, resolver, records)
            segment.files = {
                "records": store.write_records(records),
                "keys": index.write(store, keys),
            }
            for relation in DERIVED:
                Segments(work, store).write_derived(segment, relation)
        return segment

    def amend(self, segment: Segment, split: Split, amendments: list[tuple[str, str]]) -> Segment:
        """Bring a stored segment's results up to date."""
        alone = replace(self.stored, segments=[segment])
        with self._working() as (work, _):
            self._load_segment(work, segment, split)
            for relation, resolved in amendments:
                if work.value(f"select count(*) from {resolved}"):
                    Segments(work, Files(self.home)).amend(alone, relation, resolved)
        return segment

    @contextlib.contextmanager
    def _working(self) -> Iterator[tuple[Duck, Resolver]]:
        with (
            tempfile.TemporaryDirectory() as scratch,
            contextlib.closing(Duck.open(Path(scratch))) as work,
        ):
            work.run("set threads = 1; set TimeZone = 'UTC'")
            prices = PriceBook(self.home, self.settings.price)
            yield work, Resolver(work, self.vocabulary, self.settings, prices)

    def _load_segment(self, work: Duck, segment: Segment, split: Split) -> None:
        for name, folder in split.items():
            blank = self._blank(name) if name in DERIVED else "(select 0::bigint as seq)"
            self._load(work, name, blank, folder, blocks(segment))
            work.run(f"delete from {name} where seq < {segment.first} or seq >= {segment.end}")

    def _load(self, work: Duck, name: str, blank: str, folder: Path, parts: Iterable[int]) -> None:
        """Spark's rows, in the types of `blank`."""
        work.table(name, f"from {blank} limit 0")
        if paths := [path for part in parts for path in folder.glob(f"part={part}/*.parquet")]:
            work.extend(name, f"from {parquet(paths)}")

    def _blank(self, relation: str) -> str:
        return Files(self.home).scan([self.stored.tables[relation]])


def blocks(segment: Segment) -> range:
    return range(segment.first // BLOCK, (segment.end - 1) // BLOCK + 1)
