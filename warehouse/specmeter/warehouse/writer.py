"""The one writer: takes evidence in, keeps what is derived from it right, and publishes."""

import contextlib
import copy
import datetime as dt
import shutil
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from specmeter.warehouse import durable, merging, pruning, staging, subjects
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.home import Home
from specmeter.warehouse.pipeline import Begun, Pipeline
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.resolver import Resolver, Vocabulary
from specmeter.warehouse.settings import Settings
from specmeter.warehouse.store import manifest
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Assignment, Manifest
from specmeter.warehouse.store.publisher import Publisher
from specmeter.warehouse.store.segments import Segments
lazy from specmeter.warehouse.spark import rebuild, tasks

_PRICE_TABLES = ("models", "prices")
_FEW_RECORDS = 10_000


class Writer:
    """Only the holder of the home's lock may make one, and it is of no use after an error.

    `derivation` names the code and settings. Begin with `refresh` or `merge`, which derive the
    stored results again if they came from others.
    """

    def __init__(
        self, home: Home, settings: Settings, vocabulary: Vocabulary, derivation: str
    ) -> None:
        self._home = home
        self._manifest = manifest.load(home)
        if not home.manifest.exists():
            manifest.save(home, self._manifest)  # Files without a manifest are a lost history.
        self._store = Files(home)
        self._store.resume(self._manifest)
        shutil.rmtree(home.scratch, ignore_errors=True)
        home.scratch.mkdir(mode=0o700)
        self._engine = Duck.open(home.scratch)
        self._publisher = Publisher(self._engine, self._store)
        prices = PriceBook(home, settings.price)
        self._resolver = Resolver(self._engine, vocabulary, settings, prices)
        self._pipeline = Pipeline(self._engine, self._store, self._resolver)
        self._stored_models = 0
        self._is_published = False
        self._settings, self._vocabulary = settings, vocabulary
        self.derivation = derivation

    def close(self) -> None:
        self._pipeline.close()
        self._engine.close()
        self._store.discard()

    def refresh(self) -> None:
        """Publish results that are current and whole."""
        if self._resume():
            self._commit(self._manifest)
        else:
            self.rebuild()

    def sweep(self) -> None:
        """Remove the files that no reader can still need."""
        if not self._is_published:
            self._publish()
        self._store.sweep(self._manifest)

    def begin(self, records: pa.Table, after: Begun | None = None) -> Begun | None:
        """Resolve the records that are new. Another thread may be finishing the batch before."""
        stored = self._manifest
        return self._pipeline.begin(stored, after, pruning.recent(records, stored.pruned_before))

    def finish(self, begun: Begun) -> None:
        """Publish all that follows from a batch."""
        new = copy.deepcopy(self._manifest)
        new.set_aside += begun.work.value(
            f"select count(problem) from labels where seq >= {begun.segment.first}"
        )
        self._pipeline.finish(new, begun)
        new.progress += begun.segment.end - begun.segment.first
        self._commit(new)

    def merge(
        self, others: Sequence[Home], period: merging.Period | None, spark: str | None
    ) -> int:
        """Take in other homes' records of `period`, on the `spark` cluster if one is named.

        Without a period, this home's own records are derived again too. Counts the new records.
        """
        old = self._manifest
        parts = (part for other in others for part in merging.parts(other))
        chunks = merging.chunks(parts, period, old.pruned_before)
        assignments = merging.assignments(old.assignments, others)
        if period and assignments == old.assignments and self._resume():
            new = copy.deepcopy(old)
        else:
            new = self._blank(replace(old, assignments=assignments))
            chunks[:0] = merging.chunks(merging.listed(self._home, old))
        if spark:
            folder = self._home.scratch / "spark"
            job = tasks.Job(self._home, self._settings, self._vocabulary, new, folder)
            rebuild.run(spark, job, chunks, self._resolver, lambda: self._store_inputs(new))
        else:
            self._pipeline.run(new, ((chunk.read(), None) for chunk in chunks))
        news = self._size(new) - self._size(old)
        new.progress += news
        self._commit(new)
        return news

    def prune(self, before: dt.datetime) -> None:
        """Delete the evidence from before a time, and keep its totals."""
        new = copy.deepcopy(self._manifest)
        new.pruned_before = max(before, new.pruned_before or before)
        self._resolver.decide(new)
        pruning.prune(self._engine, self._store, self._resolver, new)
        self.rebuild(new)

    def compact(self) -> None:
        """Merge small files, if there are enough of them. No row changes, so readers can wait."""
        new = copy.deepcopy(self._manifest)
        Segments(self._engine, self._store).compact(
            new, lambda records: staging.keys(self._engine, self._resolver, records)
        )
        if new != self._manifest:
            self._save(new)

    def assign(self, assignment: Assignment) -> None:
        """Record a decision, unless it is known, and apply it."""
        known = self._manifest.assignments
        if all(each.assignment_id != assignment.assignment_id for each in known):
            self._reassign([*known, assignment], assignment.assignment_id)

    def undo(self, assignment_id: str, at: dt.datetime) -> None:
        """Withdraw a decision. It stays on record."""
        assignments = [
            replace(each, undone_at=each.undone_at or at)
            if each.assignment_id == assignment_id
            else each
            for each in self._manifest.assignments
        ]
        self._reassign(assignments, assignment_id)

    def append(self, attachments: Mapping[str, str]) -> None:
        """Add files from the inbox to ledgers, unless they are there."""
        new = copy.deepcopy(self._manifest)
        for ledger, attachment in attachments.items():
            name = f"{ledger}-{attachment}"
            if name not in new.ledgers.setdefault(ledger, []):
                shutil.copyfile(self._home.inbox / attachment, self._store.folder / name)
                durable.sync(self._store.folder / name)
                new.ledgers[ledger].append(name)
                new.progress += 1
        self._resolver.learn_models(self._engine, self._priced_ledgers(new))
        self._commit(new)
        for attachment in attachments.values():
            (self._home.inbox / attachment).unlink(missing_ok=True)

    def rebuild(self, source: Manifest | None = None) -> None:
        """Derive everything from the evidence and decisions again, a segment at a time.

        Readers see the old results until all the new ones are there.
        """
        old = source or self._manifest
        new = self._blank(old)
        names = (segment.files["records"] for segment in old.segments)
        self._pipeline.run(new, ((self._store.read_fields(name), name) for name in names))
        self._commit(new)

    def _reassign(self, assignments: list[Assignment], changed: str) -> None:
        new = replace(copy.deepcopy(self._manifest), assignments=assignments)
        new.progress += 1
        self._resolver.decide(new)
        assignable = over(
            model("incremental/assignable"),
            stored_marks=self._store.relation(new, "marks"),
            stored_records=self._store.records(new),
        )
        found = self._engine.run(assignable, {"assignment_id": changed}).fetchnumpy()["seq"]
        if len(found) > max(_FEW_RECORDS, new.end // 3):
            self.rebuild(new)  # It is faster than amending most files.
            return
        for segment in self._manifest.segments:
            if len(seqs := found[(found >= segment.first) & (found < segment.end)]):
                records = self._store.read_fields(segment.files["records"])
                self._pipeline.revise(new, records.filter(pc.field("seq").isin(seqs)))
        self._commit(new)

    def _size(self, stored: Manifest) -> int:
        return sum(part.size for part in merging.listed(self._home, stored))

    def _resume(self) -> bool:
        """Go on from the stored results, if they are current and whole."""
        stored = self._manifest
        if stored.derivation != self.derivation or self._store.damaged(stored, stored.names()):
            return False
        self._resolver.decide(stored)
        for name in _PRICE_TABLES:
            self._engine.table(name, f"from {self._store.relation(stored, name)}")
        self._stored_models = self._engine.value("select count(*) from models")
        return True

    def _blank(self, old: Manifest) -> Manifest:
        """`old` with its decisions and what was pruned, and no records."""
        new = replace(old, derivation=self.derivation, segments=[], tables={})
        self._resolver.decide(new)
        with contextlib.closing(self._engine.branch()) as work:
            self._resolver.start_afresh(work)
            Segments(work, self._store).write_blanks(new)
            pruning.carry_over(work, self._store, new)
        sources = [self._store.relation(new, "calls"), *self._priced_ledgers(new)]
        self._resolver.learn_models(self._engine, sources)
        self._store_inputs(new)
        new.tables["template"] = self._publisher.write_template(new)
        return new

    def _priced_ledgers(self, new: Manifest) -> list[str]:
        priced = (name for name, columns in subjects.LEDGERS.items() if "sent_model" in columns)
        return [self._store.ledger(new, name) for name in priced]

    def _store_inputs(self, new: Manifest) -> None:
        models = self._engine.value("select count(*) from models")
        if models != self._stored_models or "models" not in new.tables:
            for name in _PRICE_TABLES:
                new.tables[name], _ = self._store.write(self._engine, name, f"from {name}")
            self._stored_models = models
        if new.assignments != self._manifest.assignments or "assignments" not in new.tables:
            name = "assignments"
            new.tables[name], _ = self._store.write(self._engine, name, f"from {name}")

    def _commit(self, new: Manifest) -> None:
        self._save(new)
        self._publish()

    def _publish(self) -> None:
        self._publisher.publish(self._manifest)
        self._is_published = True

    def _save(self, new: Manifest) -> None:
        self._store_inputs(new)
        new.path = str(self._home.path)
        self._store.hand_over(self._manifest, new)
        manifest.save(self._home, new)
        self._manifest, self._is_published = new, False
