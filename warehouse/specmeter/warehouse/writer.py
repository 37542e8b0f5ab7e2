"""The one writer: takes evidence in, keeps what is derived from it right, and publishes."""

import copy
import datetime as dt
import shutil
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specmeter.warehouse import durable, evidence
from specmeter.warehouse.engine import Engine, model, over
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.resolver import Resolver, Vocabulary
from specmeter.warehouse.settings import Settings
from specmeter.warehouse.store import index, manifest
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Assignment, Manifest, Segment
from specmeter.warehouse.store.publisher import Publisher
from specmeter.warehouse.store.segments import DERIVED, Segments

_PRICE_TABLES = ("models", "prices")


class Writer:
    """Only the holder of the home's lock may make one, and it is of no use after an error.

    `derivation` names the code and settings. If the stored results came from others, they are
    derived again.
    """

    def __init__(
        self, home: Home, settings: Settings, vocabulary: Vocabulary, derivation: str
    ) -> None:
        self._home = home
        self._manifest = manifest.load(home)
        shutil.rmtree(home.scratch, ignore_errors=True)
        home.scratch.mkdir()
        self._engine = Engine(home.scratch)
        self._store = Files(home, self._engine)
        self._segments = Segments(self._engine, self._store)
        self._publisher = Publisher(home, self._engine, self._store)
        prices = PriceBook(home, settings.price)
        self._resolver = Resolver(self._engine, vocabulary, settings, prices)
        self._resolver.assign(self._manifest.assignments)
        self.derivation = derivation
        if self._manifest.derivation != derivation:
            self.rebuild()
        else:
            for name in _PRICE_TABLES:
                self._engine.table(name, f"from {self._store.relation(self._manifest, name)}")
            self._learn_stored_scopes()
            self._publisher.publish(self._manifest)

    def close(self) -> None:
        self._engine.connection.close()

    def sweep(self) -> None:
        self._store.sweep(self._manifest)

    def load(self, records: pa.Table) -> None:
        """Store the records that are new, and publish all that follows from them."""
        engine, old = self._engine, self._manifest
        first = old.segments[-1].end if old.segments else 0
        records = records.set_column(0, "seq", pa.array(np.arange(first, first + len(records))))
        keys, has_stored = self._stage(records)

        resends = engine.run(model("incremental/resends")).fetchnumpy()["seq"]
        if len(resends):
            is_new = np.ones(len(records), bool)
            is_new[resends - first] = False
            engine.put("resends", pa.table({"seq": resends}))
            engine.run("delete from staged where seq in (select seq from resends)")
            records, keys = records.filter(is_new), keys[is_new]
        if not len(records):
            return

        with ThreadPoolExecutor(1) as beside:
            records_file = beside.submit(self._store.write_records, records)
            index_file = beside.submit(index.write, self._store, keys)
            self._resolve_batch()
            new = copy.deepcopy(old)
            self._price(new, afresh=False)
            files = {"records": records_file.result(), "keys": index_file.result()}

        if old.segments:
            self._amend(new, has_stored=has_stored)
        new.segments.append(Segment(first, int(keys["seq"][-1]) + 1, files))
        self._segments.write_derived(new.segments[-1])
        self._commit(new)

    def compact(self) -> None:
        """Merge small files, if there are enough of them."""
        new = copy.deepcopy(self._manifest)
        self._segments.compact(new)
        if new != self._manifest:
            self._commit(new)

    def assign(self, assignment: Assignment) -> None:
        """Record a decision, unless it is known, and apply it."""
        known = self._manifest.assignments
        if all(each.assignment_id != assignment.assignment_id for each in known):
            self.rebuild([*known, assignment])

    def undo(self, assignment_id: str, at: dt.datetime) -> None:
        """Withdraw a decision. It stays on record."""
        self.rebuild(
            [
                msgspec.structs.replace(each, undone_at=each.undone_at or at)
                if each.assignment_id == assignment_id
                else each
                for each in self._manifest.assignments
            ]
        )

    def rebuild(self, assignments: list[Assignment] | None = None) -> None:
        """Derive everything from the evidence again, in one pass."""
        engine = self._engine
        new = Manifest(
            derivation=self.derivation,
            segments=[
                Segment(old.first, old.end, {"records": old.files["records"]})
                for old in self._manifest.segments
            ],
            assignments=self._manifest.assignments if assignments is None else assignments,
        )
        self._resolver.assign(new.assignments)
        new.tables["records"] = self._store.write_records(evidence.SCHEMA.empty_table())
        self._learn_stored_scopes()
        engine.table("staged", over(model("staged"), records=self._store.relation(new, "records")))
        engine.build("marks")
        self._resolver.resolve()
        if engine.table("pooled_totals", "select *, true as is_due from totals"):
            engine.table("itemised", "from merged_calls")
            self._resolver.add_remainders()
        self._price(new, afresh=True)

        self._segments.write_blanks(new)
        for segment in new.segments:
            engine.view("part", f"from staged where seq >= {segment.first} and seq < {segment.end}")
            segment.files["keys"] = index.write(self._store, index.keys(engine, "part"))
            self._segments.write_derived(segment)
        self._commit(new)

    def _learn_stored_scopes(self) -> None:
        if names := self._manifest.parts("records"):
            scopes = self._engine.run(f"select distinct scope from {self._store.scan(names)}")
            self._resolver.learn_scopes([scope for (scope,) in scopes.fetchall()])

    def _stage(self, records: pa.Table) -> tuple[index.Keys, bool]:
        """Stage `records` and the stored ones that they can affect. Says if there are any."""
        engine = self._engine
        for relation in DERIVED:
            engine.view(
                f"stored_{relation}", f"from {self._store.relation(self._manifest, relation)}"
            )
        self._resolver.learn_scopes(pc.unique(records["scope"]).to_pylist())
        engine.connection.register("records", records.select(evidence.FIELD_COLUMNS))
        engine.build("staged")
        keys = index.keys(engine)

        names = np.zeros(0, np.uint64)
        if engine.table("marks", model("marks")):
            names = engine.run(model("incremental/disturbed")).fetchnumpy()["name"]
        stored = index.related(engine, self._store, self._manifest.segments, keys, names)
        if len(stored):
            engine.connection.register("records", stored)
            engine.run(f"insert into staged {model('staged')}")
        engine.connection.unregister("records")
        return keys, len(stored) > 0

    def _resolve_batch(self) -> None:
        engine = self._engine
        engine.build("marks")
        if self._manifest.parts("marks"):
            engine.run(f"insert into marks {model('incremental/relevant_marks')}")
        self._resolver.resolve()

        engine.table("settled", "select seq from staged limit 0")
        if not self._manifest.parts("totals") and not engine.value("select count(*) from totals"):
            return
        changed = """(
            from stored_calls where seq in (select seq from staged)
            union all by name from merged_calls
        )"""
        pools = f"select distinct pool from ({over(model('pooled_calls'), itemised=changed)})"
        engine.table("touched_pools", pools)
        if engine.table("pooled_totals", model("incremental/pooled_totals")):
            engine.build("incremental/itemised")
            self._resolver.add_remainders()
            engine.table("settled", "select seq from pooled_totals where is_due")

    def _price(self, new: Manifest, *, afresh: bool) -> None:
        if self._resolver.learn_models(afresh=afresh):
            for name in _PRICE_TABLES:
                new.tables[name], _ = self._store.write(name, f"from {name}")
        self._resolver.price()

    def _amend(self, new: Manifest, *, has_stored: bool) -> None:
        """Bring the older segments into line with what this batch changed."""
        older = f"seq < {new.segments[-1].end}"
        resolved = f"select seq from staged where {older}"
        if has_stored:
            self._engine.table("resolved", resolved)
            for relation in ("tool_calls", "totals", "labels"):
                self._segments.amend(new, relation, "resolved")
        if self._engine.table(
            "resolved", f"{resolved} union select seq from settled where {older}"
        ):
            self._segments.amend(new, "calls", "resolved")

    def _commit(self, new: Manifest) -> None:
        durable.sync(self._store.folder)
        self._store.retire(set(self._manifest.names()) - set(new.names()))
        manifest.save(self._home, new)
        self._manifest = new
        self._publisher.publish(new)
