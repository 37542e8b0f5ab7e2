"""Deletes old evidence, and keeps what it added up to.

The calls before the horizon go to an archive, rolled up and with the prices that they had. From
then on the resolver drops any call before the horizon, so nothing is counted twice.
"""

import contextlib
import datetime as dt

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from specmeter.warehouse import staging
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import literal, model, over
from specmeter.warehouse.resolver import Resolver
from specmeter.warehouse.store import index
from specmeter.warehouse.store.files import Files, read_records
from specmeter.warehouse.store.manifest import Manifest, Segment

# A call just before the horizon can have a report just after it, which needs the earlier ones.
_MARGIN = dt.timedelta(hours=1)


def recent(records: pa.Table, pruned_before: dt.datetime | None) -> pa.Table:
    """`records` less those that are pruned."""
    if pruned_before is None:
        return records
    return records.filter(pc.field("ended_at") >= pruned_before - _MARGIN)


def prune(work: Duck, store: Files, resolver: Resolver, manifest: Manifest) -> None:
    """Move `manifest` on to its horizon, which is the workspace's too. It then needs a rebuild."""
    assert manifest.pruned_before
    stored = {f"stored_{name}": store.relation(manifest, name) for name in ("calls", "totals")}
    edge = manifest.pruned_before - _MARGIN
    # The points stay, as baselines for the series that go on.
    totals = f"""
        select * replace (-row_number() over () as seq)
        from stored_totals where ended_at < {literal(edge)}
    """
    needed = _still_needed(work, store, resolver, manifest, edge)
    manifest.archive = {
        "calls": store.write(work, "calls", over(model("incremental/pruned_calls"), **stored))[0],
        "totals": store.write(work, "totals", over(totals, **stored))[0],
    }

    is_kept = (pc.field("ended_at") >= edge) | pc.field("seq").isin(needed)
    segments = []
    for segment in manifest.segments:
        records = read_records(store.folder / segment.files["records"])
        if len(kept := records.filter(is_kept)) == len(records):
            segments.append(segment)
        elif len(kept):
            segments.append(
                Segment(segment.first, segment.end, {"records": store.write_records(kept)})
            )
    manifest.segments = segments


def _still_needed(
    engine: Duck, store: Files, resolver: Resolver, manifest: Manifest, edge: dt.datetime
) -> pa.Array:
    """The records that those from `edge` on are resolved with, such as the rest of their trace."""
    earlier, later = [], []
    for segment in manifest.segments:
        ends = pq.read_table(store.folder / segment.files["records"], columns=["ended_at"])[0]
        earlier += [segment] if pc.min(ends).as_py() < edge else []
        later += [segment] if pc.max(ends).as_py() >= edge else []
    needed = []
    for segment in later if earlier else ():
        records = store.read_fields(segment.files["records"]).filter(pc.field("ended_at") >= edge)
        with contextlib.closing(engine.branch()) as work:
            resent = index.numbered(records, manifest.end)
            staging.stage(work, store, resolver, manifest, resent, among=earlier)
            work.scan("stored_marks", store.paths(manifest, "marks"))
            marks = model("incremental/relevant_marks")
            needed.append(work.run(f"from restaged union select seq from ({marks})").fetchnumpy())
    return pa.chunked_array([each["seq"] for each in needed], pa.int64()).combine_chunks()


def carry_over(work: Duck, store: Files, manifest: Manifest) -> None:
    """Write the archive again in the columns that the workspace's relations have now."""
    archive = {}
    for relation in manifest.archive.keys() & {"calls", "totals"}:
        work.table("archived", f"from {relation} limit 0")
        work.run(f"insert into archived by name from {store.scan([manifest.archive[relation]])}")
        archive[relation], _ = store.write(work, relation, "from archived")
    if archive:
        usage = over(model("usage"), calls=store.scan([archive["calls"]]))
        archive["usage"], _ = store.write(work, "usage", usage)
    manifest.archive = archive
