"""The one writer: takes evidence in, keeps what is derived from it right, and publishes."""

import copy
import datetime as dt
import logging
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from specmeter.warehouse import durable, pruning, subjects
from specmeter.warehouse.batch import Batch
from specmeter.warehouse.engine import Engine
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.resolver import Resolver, Vocabulary
from specmeter.warehouse.settings import Settings
from specmeter.warehouse.store import index, manifest
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Assignment, Manifest, Segment
from specmeter.warehouse.store.publisher import Publisher
from specmeter.warehouse.store.segments import DERIVED, Segments

log = logging.getLogger(__name__)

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
        if not home.manifest.exists():
            manifest.save(home, self._manifest)  # Files without a manifest are a lost history.
        shutil.rmtree(home.scratch, ignore_errors=True)
        home.scratch.mkdir(mode=0o700)
        self._engine = Engine(home.scratch)
        self._beside = ThreadPoolExecutor(2)
        self._store = Files(home, self._engine)
        self._publisher = Publisher(home, self._engine, self._store)
        prices = PriceBook(home, settings.price)
        self._resolver = Resolver(self._engine, vocabulary, settings, prices)
        self._segments = Segments(self._engine, self._store, self._resolver.keys)
        self.derivation = derivation
        if self._manifest.derivation != derivation or not self._store.is_whole(self._manifest):
            self.rebuild()
        else:
            self._resolver.decide(self._manifest)
            for name in _PRICE_TABLES:
                self._engine.table(name, f"from {self._store.relation(self._manifest, name)}")
            self._commit(self._manifest)

    def close(self) -> None:
        self._beside.shutdown()
        self._engine.close()

    def sweep(self) -> None:
        self._store.sweep(self._manifest)

    def load(self, records: pa.Table) -> None:
        """Store the records that are new, and publish all that follows from them."""
        new = copy.deepcopy(self._manifest)
        records = pruning.recent(records, new)
        if self._add(
            new, records.set_column(0, "seq", pa.array(new.end + np.arange(len(records))))
        ):
            self._commit(new)

    def absorb(self, other: Home) -> None:
        """Load another home's records. One that cannot be read is skipped, with an error logged."""
        for path in manifest.evidence(other):
            try:
                records = self._store.read_records(path)
            except (OSError, ValueError) as error:
                log.error("%s was skipped: %s", path, error)
            else:
                self.load(records)
                self.compact()

    def prune(self, before: dt.datetime) -> None:
        """Delete the evidence from before a time, and keep its totals."""
        new = copy.deepcopy(self._manifest)
        new.pruned_before = max(before, new.pruned_before or before)
        self._resolver.decide(new)
        pruning.prune(self._engine, self._store, new)
        self.rebuild(new)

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
            self.rebuild(replace(self._manifest, assignments=[*known, assignment]))

    def undo(self, assignment_id: str, at: dt.datetime) -> None:
        """Withdraw a decision. It stays on record."""
        assignments = [
            replace(each, undone_at=each.undone_at or at)
            if each.assignment_id == assignment_id
            else each
            for each in self._manifest.assignments
        ]
        self.rebuild(replace(self._manifest, assignments=assignments))

    def append(self, attachments: Mapping[str, str]) -> None:
        """Add files from the inbox to ledgers, unless they are there."""
        new = copy.deepcopy(self._manifest)
        for ledger, attachment in attachments.items():
            name = f"{ledger}-{attachment}"
            if name not in new.ledgers.setdefault(ledger, []):
                shutil.copyfile(self._home.inbox / attachment, self._store.folder / name)
                durable.sync(self._store.folder / name)
                new.ledgers[ledger].append(name)
        self._learn_models(new, self._priced_ledgers(new))
        self._commit(new)
        for attachment in attachments.values():
            (self._home.inbox / attachment).unlink(missing_ok=True)

    def rebuild(self, source: Manifest | None = None) -> None:
        """Derive everything from the evidence and decisions again, a segment at a time.

        Readers see the old results until all the new ones are there.
        """
        old = source or self._manifest
        new = replace(old, derivation=self.derivation, segments=[], tables={})
        self._resolver.decide(new)
        self._resolver.start_afresh()
        self._segments.write_blanks(new)
        pruning.carry_over(self._engine, self._store, new)
        self._learn_models(new, [self._store.relation(new, "calls"), *self._priced_ledgers(new)])
        new.tables["template"] = self._publisher.write_template(new)
        for segment in old.segments:
            stored = segment.files["records"]
            self._add(new, self._store.read_fields(stored), stored)
        self._commit(new)

    def _add(self, new: Manifest, records: pa.Table, stored: str | None = None) -> bool:
        """Add a segment of `records`, which may be `stored` already. Says if any were new."""
        batch = Batch(self._engine, self._store, self._resolver, new)
        records, keys = batch.stage(records)
        if not len(records):
            return False

        # Writing a file takes one thread, so files are written side by side.
        beside = self._beside.submit
        records_file = beside(lambda: stored or self._store.write_records(records))
        index_file = beside(index.write, self._store, keys)
        batch.resolve()
        self._learn_models(new, ["merged_calls"])
        self._resolver.price()
        batch.analyse()
        segment = Segment(new.end, int(keys["seq"][-1]) + 1, {})
        writes = [
            *(beside(self._segments.amend, new, *amendment) for amendment in batch.amendments()),
            *(beside(self._segments.write_derived, segment, relation) for relation in DERIVED),
        ]
        for write in writes:
            write.result()
        segment.files |= {"records": records_file.result(), "keys": index_file.result()}
        new.segments.append(segment)
        return True

    def _priced_ledgers(self, new: Manifest) -> list[str]:
        priced = (name for name, columns in subjects.LEDGERS.items() if "sent_model" in columns)
        return [self._store.ledger(new, name) for name in priced]

    def _learn_models(self, new: Manifest, sources: list[str]) -> None:
        if self._resolver.learn_models(sources) or "models" not in new.tables:
            for name in _PRICE_TABLES:
                new.tables[name], _ = self._store.write(name, f"from {name}")

    def _commit(self, new: Manifest) -> None:
        new.path = str(self._home.path)
        durable.sync(self._store.folder)
        self._store.retire(set(self._manifest.names()) - set(new.names()))
        manifest.save(self._home, new)
        self._manifest = new
        self._publisher.publish(new)
