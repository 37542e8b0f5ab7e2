"""Resolves new records together with the stored ones that they can affect, and no others."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from specmeter.warehouse import evidence, subjects
from specmeter.warehouse.engine import Engine, model, over
from specmeter.warehouse.resolver import Resolver
from specmeter.warehouse.store import index
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest
from specmeter.warehouse.store.segments import DERIVED


class Batch:
    """Call `stage`, `resolve`, `analyse` and `amendments` in this order."""

    def __init__(self, engine: Engine, store: Files, resolver: Resolver, stored: Manifest) -> None:
        self._engine = engine
        self._store = store
        self._resolver = resolver
        self._stored = stored
        self._first = stored.end
        for relation in DERIVED:
            engine.view(f"stored_{relation}", f"from {store.relation(stored, relation)}")

    def stage(self, records: pa.Table) -> tuple[pa.Table, index.Keys]:
        """Stage `records` and those related. Gives the new ones and their keys."""
        engine = self._engine
        self._resolver.learn_scopes(records)
        engine.connection.register("records", records.select(evidence.FIELD_COLUMNS))
        engine.build("staged")
        keys = index.keys(engine)

        names = np.zeros(0, np.uint64)
        if engine.table("marks", model("marks")):
            names = engine.run(model("incremental/disturbed")).fetchnumpy()["name"]
        related = index.related(
            self._resolver.keys, self._store, self._stored.segments, keys, names
        )
        if len(related):
            engine.connection.register("records", related)
            engine.run(f"insert into staged {model('staged')}")
        engine.connection.unregister("records")
        engine.put("restaged", related.select(["seq"]))

        if engine.table("resends", model("incremental/resends")):
            engine.run("delete from staged where seq in (select seq from resends)")
            is_new = ~np.isin(
                keys["seq"], engine.run("from resends").fetchnumpy()["seq"].astype(np.uint64)
            )
            return records.filter(is_new), keys[is_new]
        return records, keys

    def resolve(self) -> None:
        """From `staged` to `merged_calls`, with the remainders of the pools that it touches."""
        engine = self._engine
        engine.build("marks")
        if self._stored.parts("marks"):
            engine.run(f"insert into marks {model('incremental/relevant_marks')}")
        self._resolver.resolve()

        engine.table("settled", "from restaged limit 0")
        if not self._stored.parts("totals") and not engine.value("select count(*) from totals"):
            return
        changed = """(
            from stored_calls where seq in (select seq from restaged)
            union all by name from merged_calls
        )"""
        pools = f"select distinct pool from ({over(model('pooled_calls'), itemised=changed)})"
        engine.table("touched_pools", pools)
        if engine.table("pooled_totals", model("incremental/pooled_totals")):
            engine.build("incremental/itemised")
            self._resolver.add_remainders()
            engine.table("settled", "select seq from pooled_totals where is_due")

    def analyse(self) -> None:
        """Run the analyses over the whole of each conversation that the batch touches."""
        engine = self._engine
        conversations = engine.table("conversations", model("incremental/conversations"))
        for relation in ("calls", "tool_calls"):
            earlier = f"""
                from stored_{relation}
                where conversation_id in (from conversations) and seq not in (from restaged)
            """
            engine.table(f"earlier_{relation}", earlier if conversations else f"{earlier} limit 0")
        self._resolver.analyse()

    def amendments(self) -> Iterator[tuple[str, str]]:
        """Each relation whose stored rows may have changed, and a table of their records."""
        groups = (
            ("relabelled", ("tool_calls", "totals", "labels"), ""),
            ("resettled", ("calls",), "union from settled"),
            (
                "reanalysed",
                subjects.STORED,
                "union select seq from earlier_calls union select seq from earlier_tool_calls",
            ),
        )
        for name, relations, more in groups:
            if self._engine.table(name, f"from (from restaged {more}) where seq < {self._first}"):
                yield from ((relation, name) for relation in relations)
