"""Stages new records together with the stored ones that they can affect, and no others."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from specmeter.warehouse import evidence
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import model
from specmeter.warehouse.resolver import Resolver
from specmeter.warehouse.store import index
from specmeter.warehouse.store.files import Files
from specmeter.warehouse.store.manifest import Manifest, Segment


def stage(
    work: Duck,
    store: Files,
    resolver: Resolver,
    stored: Manifest,
    records: pa.Table,
    among: Sequence[Segment] = (),
) -> tuple[pa.Table, index.Keys, pa.Table]:
    """Make `staged` and `restaged`. Gives the new records, their keys and the related records.

    Those are sought `among` these segments, by default all.
    """
    with _as_records(work, resolver, records):
        work.build("staged")
    arrived = index.keys(work, "from staged")

    names = np.zeros(0, np.uint64)
    if work.table("marks", model("marks")):
        work.scan("stored_marks", store.paths(stored, "marks"))
        names = work.run(model("incremental/disturbed")).fetchnumpy()["name"]
    related = index.related(
        lambda found: keys(work, resolver, found), store, among or stored.segments, arrived, names
    )
    if len(related):
        with _as_records(work, resolver, related):
            work.extend("staged", model("staged"))
    work.put("restaged", related.select(["seq"]))

    if work.table("resends", model("incremental/resends")):
        work.run("delete from staged where seq in (from resends)")
        resends = work.run("from resends").fetchnumpy()["seq"].astype(np.uint64)
        is_new = ~np.isin(arrived["seq"], resends)
        records, arrived = records.filter(is_new), arrived[is_new]
    return records, arrived, related


def keys(work: Duck, resolver: Resolver, records: pa.Table) -> index.Keys:
    """The keys of records that are not staged."""
    with _as_records(work, resolver, records):
        return index.keys(work, model("staged"))


@contextlib.contextmanager
def _as_records(work: Duck, resolver: Resolver, records: pa.Table) -> Iterator[None]:
    resolver.learn_scopes(records["scope"].unique().to_pylist())
    work.connection.register("records", records.select(evidence.FIELD_COLUMNS))
    yield
    work.connection.unregister("records")
