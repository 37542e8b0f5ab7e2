"""Chooses and reads the records that this home takes in from others."""

import contextlib
import datetime as dt
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from specmeter.instrumentation.presence import exists
from specmeter.warehouse import pruning
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import files, manifest
from specmeter.warehouse.store.manifest import Assignment, Manifest

log = logging.getLogger(__name__)

_CHUNK_RECORDS = 140_000
_CUMULATIVE = 2
# From before a period come the events that name its conversations' branches and subagents, and
# the points that its running totals continue from.
_LOOK_BACK = dt.timedelta(days=1)


class Period(NamedTuple):
    """In UTC; `until` is excluded."""

    since: dt.datetime
    until: dt.datetime


class Part(NamedTuple):
    """A file of records."""

    first_at: dt.datetime
    last_at: dt.datetime
    size: int
    records: Path
    marks: Path | None


class Chunk(NamedTuple):
    """As many records as are resolved at once."""

    parts: list[Part]
    period: Period | None
    pruned_before: dt.datetime | None

    @property
    def size(self) -> int:
        """No more records than this are read."""
        return sum(part.size for part in self.parts)

    def read(self) -> pa.Table:
        tables = []
        for part in self.parts:
            with _naming(part.records):
                tables.append(_read(part, self.period))
        return pruning.recent(pa.concat_tables(tables), self.pruned_before)


def chunks(
    parts: Iterable[Part], period: Period | None = None, pruned_before: dt.datetime | None = None
) -> list[Chunk]:
    """Those of `parts` that reach into `period`, oldest first, so that like meets like."""
    found: list[Chunk] = []
    for part in sorted(parts, key=lambda part: part.last_at):
        if period and (part.first_at >= period.until or part.last_at < period.since - _LOOK_BACK):
            continue
        if not found or found[-1].size + part.size > _CHUNK_RECORDS:
            found.append(Chunk([], period, pruned_before))
        found[-1].parts.append(part)
    return found


def parts(home: Home) -> Iterator[Part]:
    """A home's records. If its manifest is lost, all that can be read of what it ever had."""
    if exists(home.manifest):
        yield from listed(home, manifest.load(home))
        return
    for path in sorted(home.data.glob("records-*.parquet")):
        try:
            yield from _part(path, None)
        except SpecmeterError as error:
            log.error("%s It was skipped.", error)


def listed(home: Home, stored: Manifest) -> Iterator[Part]:
    for segment in stored.segments:
        marks = segment.files.get("marks")
        yield from _part(home.data / segment.files["records"], home.data / marks if marks else None)


def assignments(own: Sequence[Assignment], others: Iterable[Home]) -> list[Assignment]:
    """Every home's decisions. One that was withdrawn anywhere stays withdrawn."""
    known = {assignment.assignment_id: assignment for assignment in own}
    for other in others:
        for assignment in manifest.load(other).assignments if exists(other.manifest) else ():
            if not known.setdefault(assignment.assignment_id, assignment).undone_at:
                known[assignment.assignment_id] = assignment
    return list(known.values())


@contextlib.contextmanager
def _naming(records: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SpecmeterError(f"{records} cannot be taken in: {error!r}.") from error


def _part(records: Path, marks: Path | None) -> Iterator[Part]:
    with _naming(records):
        footer = pq.read_metadata(records)
    if footer.num_rows:
        starts, ends = (footer.schema.names.index(name) for name in ("started_at", "ended_at"))
        groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        first_at = min(group.column(starts).statistics.min for group in groups)
        last_at = max(group.column(ends).statistics.max for group in groups)
        yield Part(first_at, last_at, footer.num_rows, records, marks)


def _read(part: Part, period: Period | None) -> pa.Table:
    records = files.read_records(part.records)
    if period is None:
        return records
    since, until = period
    marks = pq.read_table(part.marks, columns=["seq"])["seq"] if part.marks else []
    is_point, ended_at = pc.field("signal") == "metric", pc.field("ended_at")
    # A point's start is that of its series, which may be long ago.
    began_in_time = (ended_at < until) | (~is_point & (pc.field("started_at") < until))
    is_running = is_point & (pc.field("temporality") == _CUMULATIVE)
    is_context = (is_running | pc.field("seq").isin(marks)) & (ended_at >= since - _LOOK_BACK)
    return records.filter(began_in_time & ((ended_at >= since) | is_context))
