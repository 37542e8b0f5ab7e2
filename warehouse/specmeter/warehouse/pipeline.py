"""Turns records into segments, in two halves that can work on two batches at once."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from specmeter.warehouse import staging
from specmeter.warehouse.batch import Batch
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.resolver import Resolver
from specmeter.warehouse.store import index
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest, Segment
from specmeter.warehouse.store.segments import DERIVED, Segments

_SPENT = ("staged", "attributed", "identified", "matched", "ranked")


class Begun(NamedTuple):
    """A batch that is resolved. Its segment has all the files that the next batch begins from."""

    work: Duck
    segment: Segment


class Pipeline:
    """Its methods write new files and change the manifest given; the caller commits it."""

    def __init__(self, engine: Duck, store: Files, resolver: Resolver) -> None:
        self._engine = engine
        self._store = store
        self._resolver = resolver
        # Writing a file takes one thread, so files are written side by side.
        self._beside = ThreadPoolExecutor(3)

    def close(self) -> None:
        self._beside.shutdown()

    def begin(
        self, known: Manifest, after: Begun | None, records: pa.Table, stored: str | None = None
    ) -> Begun | None:
        """Resolve `records` if any are new. They may be in the file `stored` already.

        Another thread may be finishing the batch that this comes `after`.
        """
        known = replace(known, segments=[*known.segments])
        if after and after.segment.first >= known.end:
            known.segments.append(after.segment)
        if not stored:
            records = index.numbered(records, known.end)
        work = self._engine.branch()
        records, keys, _ = staging.stage(work, self._store, self._resolver, known, records)
        if not len(records):
            work.close()
            return None

        beside = self._beside.submit
        records_file = beside(lambda: stored or self._store.write_records(records))
        index_file = beside(index.write, self._store, keys)
        Batch(work, self._store, self._resolver).resolve(known)
        work.run("; ".join(f"drop table {name}" for name in _SPENT))
        files = {"records": records_file.result(), "keys": index_file.result()}
        segment = Segment(known.end, int(keys["seq"][-1]) + 1, files)
        Segments(work, self._store).write_derived(segment, "marks")
        return Begun(work, segment)

    def finish(self, new: Manifest, begun: Begun) -> None:
        """Price and analyse a batch, add its segment and amend the earlier ones."""
        work, segment = begun
        batch, segments = Batch(work, self._store, self._resolver), Segments(work, self._store)
        batch.settle(new)
        self._resolver.learn_models(work, ["merged_calls"])
        self._resolver.price(work)
        batch.gather()
        self._resolver.analyse(work)
        beside = self._beside.submit
        writes = [
            *(beside(segments.amend, new, *amendment) for amendment in batch.amendments(new)),
            *(beside(segments.write_derived, segment, r) for r in DERIVED if r != "marks"),
        ]
        for write in writes:
            write.result()
        new.segments.append(segment)
        work.close()

    def revise(self, new: Manifest, records: pa.Table) -> None:
        """Derive again all that these stored records can affect."""
        work = self._engine.branch()
        # As resends they are dropped, and their stored twins are staged.
        staging.stage(work, self._store, self._resolver, new, index.numbered(records, new.end))
        Batch(work, self._store, self._resolver).resolve(new)
        self.finish(new, Begun(work, Segment(new.end, new.end, {})))
        new.segments.pop()

    def run(self, new: Manifest, batches: Iterable[tuple[pa.Table, str | None]]) -> None:
        """Add each of `batches`, beginning one while the one before it is finished."""
        begun: Begun | None = None
        finishing: Future[None] | None = None
        with ThreadPoolExecutor(1) as behind:
            for records, stored in batches:
                begun = self.begin(new, begun, records, stored)
                if finishing:
                    finishing.result()
                finishing = begun and behind.submit(self.finish, new, begun)
        if finishing:
            finishing.result()
