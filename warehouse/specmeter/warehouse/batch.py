"""Carries what `staged` and `restaged` hold over to the stored results, on either engine."""

from collections.abc import Iterator

from specmeter.warehouse import subjects
from specmeter.warehouse.engine import model, over
from specmeter.warehouse.resolver import Resolver
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest
from specmeter.warehouse.workspace import Workspace


class Batch:
    """Call the methods in their order. Only from `settle` on must earlier batches be finished."""

    def __init__(self, work: Workspace, store: Files, resolver: Resolver) -> None:
        self._work = work
        self._store = store
        self._resolver = resolver

    def resolve(self, stored: Manifest) -> None:
        """From `staged` to `merged_calls`."""
        work = self._work
        work.build("marks")
        if stored.parts("marks"):
            work.scan("stored_marks", self._store.paths(stored, "marks"))
            work.extend("marks", model("incremental/relevant_marks"))
        self._resolver.resolve(work)

    def settle(self, stored: Manifest) -> None:
        """Add the remainders of the pools that the batch touches to `merged_calls`."""
        work = self._work
        for relation in ("calls", "tool_calls"):
            work.scan(f"stored_{relation}", self._store.paths(stored, relation))
        work.table("settled", "from restaged limit 0")
        if not stored.parts("totals") and not work.value("select count(*) from totals"):
            return
        work.scan("stored_totals", self._store.paths(stored, "totals"))
        changed = ("(from stored_calls where seq in (from restaged))", "merged_calls")
        pools = (f"select pool from ({over(model('pooled_calls'), itemised=c)})" for c in changed)
        work.table("touched_pools", " union ".join(pools))
        if work.table("pooled_totals", model("incremental/pooled_totals")):
            itemised = model("incremental/itemised")
            unchanged = "(from stored_calls anti join restaged using (seq))"
            work.table("itemised", over(itemised, some_calls=unchanged))
            work.extend("itemised", over(itemised, some_calls="merged_calls"))
            self._resolver.add_remainders(work)
            work.table("settled", "select seq from pooled_totals where is_due")

    def gather(self) -> None:
        """Fetch the rest of each conversation that the priced batch touches, for the analyses."""
        work = self._work
        conversations = work.table("conversations", model("incremental/conversations"))
        for relation in ("calls", "tool_calls"):
            earlier = f"""
                from stored_{relation} anti join restaged using (seq)
                where conversation_id in (from conversations)
            """
            work.table(f"earlier_{relation}", earlier if conversations else f"{earlier} limit 0")

    def amendments(self, stored: Manifest) -> Iterator[tuple[str, str]]:
        """Each relation whose stored rows may have changed, and a table of their records."""
        groups = (
            ("relabelled", ("tool_calls", "totals", "labels", "notes"), ""),
            ("resettled", ("calls",), "union from settled"),
            (
                "reanalysed",
                subjects.STORED,
                "union select seq from earlier_calls union select seq from earlier_tool_calls",
            ),
        )
        for name, relations, more in groups:
            if self._work.table(name, f"from (from restaged {more}) where seq < {stored.end}"):
                yield from ((relation, name) for relation in relations)
