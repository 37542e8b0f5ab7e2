"""The one writer: takes evidence in, keeps what is derived from it right, and publishes."""

import copy
import datetime as dt
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pyarrow as pa

from specmeter.warehouse import durable, evidence, subjects
from specmeter.warehouse.batch import Batch
from specmeter.warehouse.engine import Engine, model, over
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.resolver import Resolver, Vocabulary
from specmeter.warehouse.settings import Settings
from specmeter.warehouse.store import index, manifest
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Assignment, Manifest, Segment
from specmeter.warehouse.store.publisher import Publisher
from specmeter.warehouse.store.segments import Segments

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
        old = self._manifest
        batch = Batch(self._engine, self._store, self._resolver, old)
        records, keys = batch.stage(records)
        if not len(records):
            return

        new = copy.deepcopy(old)
        with ThreadPoolExecutor(1) as beside:
            records_file = beside.submit(self._store.write_records, records)
            index_file = beside.submit(index.write, self._store, keys)
            batch.resolve()
            self._learn_models(new, ["merged_calls"], afresh=False)
            self._resolver.price()
            batch.analyse()
            files = {"records": records_file.result(), "keys": index_file.result()}

        for relation, resolved in batch.amendments():
            self._segments.amend(new, relation, resolved)
        new.segments.append(Segment(batch.first, int(keys["seq"][-1]) + 1, files))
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

    def append(self, attachments: Mapping[str, str]) -> None:
        """Add files from the inbox to ledgers, unless they are there."""
        new = copy.deepcopy(self._manifest)
        for ledger, attachment in attachments.items():
            name = f"{ledger}-{attachment}"
            if name not in new.ledgers.setdefault(ledger, []):
                shutil.copyfile(self._home.inbox / attachment, self._store.folder / name)
                durable.sync(self._store.folder / name)
                new.ledgers[ledger].append(name)
        self._learn_models(new, self._in_ledgers(new), afresh=False)
        self._commit(new)
        for attachment in attachments.values():
            (self._home.inbox / attachment).unlink(missing_ok=True)

    def rebuild(self, assignments: list[Assignment] | None = None) -> None:
        """Derive everything from the evidence again, in one pass."""
        engine = self._engine
        new = Manifest(
            derivation=self.derivation,
            segments=[
                Segment(old.first, old.end, {"records": old.files["records"]})
                for old in self._manifest.segments
            ],
            ledgers=self._manifest.ledgers,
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
        self._learn_models(new, ["merged_calls", *self._in_ledgers(new)], afresh=True)
        self._resolver.price()
        for relation in ("calls", "tool_calls"):
            engine.table(f"earlier_{relation}", f"from {relation} limit 0")
        self._resolver.analyse()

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

    def _in_ledgers(self, new: Manifest) -> list[str]:
        priced = (name for name, columns in subjects.LEDGERS.items() if "sent_model" in columns)
        return [self._store.ledger(new, name) for name in priced]

    def _learn_models(self, new: Manifest, sources: list[str], *, afresh: bool) -> None:
        if self._resolver.learn_models(sources, afresh=afresh):
            for name in _PRICE_TABLES:
                new.tables[name], _ = self._store.write(name, f"from {name}")

    def _commit(self, new: Manifest) -> None:
        durable.sync(self._store.folder)
        self._store.retire(set(self._manifest.names()) - set(new.names()))
        manifest.save(self._home, new)
        self._manifest = new
        self._publisher.publish(new)
