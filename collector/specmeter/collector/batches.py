"""Cuts what waits in the inbox into jobs and batches of decoded records."""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from specmeter.collector.decoder import Decoder, unreadable
from specmeter.warehouse import inbox, jobs
from specmeter.warehouse.home import Home

# A batch has a fixed cost, so larger ones are faster; these bound their memory and their delay.
_BATCH_RECORDS = 120_000
_BATCH_BYTES = 256 * 2**20
_DECODED_AT_ONCE_BYTES = 12 * 2**20
_DECODED_AT_ONCE_REQUESTS = 20_000
_BACKLOG_BYTES = 16 * 2**20
_HELD_RECORDS = 30_000


class Work(NamedTuple):
    """Records to load, or a job. `paths` may be removed once it is done."""

    paths: list[Path]
    content: pa.Table | jobs.Job


class Batches:
    def __init__(self, home: Home, decoder: Decoder) -> None:
        self._home = home
        self._decoder = decoder
        self._taken: set[Path] = set()
        # What is left of the files that were opened: each one's requests, then its path.
        self._rest: collections.deque[inbox.Request | Path] = collections.deque()
        self._at_once = _DECODED_AT_ONCE_REQUESTS
        # What the last batch left to the next one, and the files that it came from.
        self._held: tuple[list[pa.Table], list[Path]] = [], []

    def has_backlog(self) -> bool:
        """Whether so much waits that there is no point in letting more gather."""
        return bool(self._rest) or sum(self._untaken().values()) >= _BACKLOG_BYTES

    def take(self, keep: tuple[str, ...]) -> Work | None:
        """The oldest job, or a batch of the requests before it. `keep` extends the allow-list."""
        files = list(self._untaken())
        if not self._rest and not files:
            return None
        if not self._rest and files[0].suffix == inbox.JOB_SUFFIX:
            self._taken.add(files[0])
            return Work(files[:1], jobs.read(files[0]))

        (tables, due), self._held = self._held, ([], [])
        unread = itertools.takewhile(lambda path: path.suffix != inbox.JOB_SUFFIX, files)
        paths: list[Path] = []
        size, carried = 0, sum(map(len, tables))
        room = _DECODED_AT_ONCE_BYTES // 4
        while group := self._group(unread, tables, room):
            requests = [item for item in group if not isinstance(item, Path)]
            if (records := self._decoder.decode(requests, keep)) is None:
                # Go on with fewer at once, until the request that is to blame stands alone.
                self._rest.extendleft(reversed(group))
                self._at_once = len(requests) // 2
                continue
            self._at_once = min(2 * self._at_once, _DECODED_AT_ONCE_REQUESTS)
            tables.append(records)
            paths += (item for item in group if isinstance(item, Path))
            size += sum(len(request.body) for request in requests)
            count = sum(map(len, tables))
            if size >= _BATCH_BYTES or count >= _BATCH_RECORDS:
                break
            # A little more than should fill the batch.
            enough = size * (_BATCH_RECORDS + 1000 - count) // (count - carried + 1) + 1
            room = min(enough, _DECODED_AT_ONCE_BYTES)

        records = pa.concat_tables(tables)
        if not self._rest:
            return Work(due + paths, records)
        records, held = _split_open_traces(records, max(carried, len(records) - _HELD_RECORDS))
        self._held = [held], paths
        return Work(due, records)

    def _untaken(self) -> dict[Path, int]:
        waiting = inbox.waiting(self._home)
        self._taken &= waiting.keys()
        return {path: size for path, size in waiting.items() if path not in self._taken}

    def _group(
        self, files: Iterator[Path], damage: list[pa.Table], room: int
    ) -> list[inbox.Request | Path]:
        """About `room` bytes of requests to decode at once, and the files that end among them."""
        group: list[inbox.Request | Path] = []
        size = count = 0
        while size < room and count < self._at_once:
            if self._rest:
                group.append(item := self._rest.popleft())
                if not isinstance(item, Path):
                    size, count = size + len(item.body), count + 1
            elif path := next(files, None):
                self._taken.add(path)
                try:
                    self._rest += inbox.read(path)
                except ValueError as error:
                    what = f"an inbox file of {path.stat().st_size} bytes"
                    damage.append(unreadable(what, error))
                self._rest.append(path)
            else:
                break
        return group


def _split_open_traces(records: pa.Table, start: int) -> tuple[pa.Table, pa.Table]:
    """Set apart the traces from row `start` on that lack a parent.

    It is likely in the next batch, which would have to write this one's results again.
    """
    tail = records.slice(start)
    parent = pc.if_else(pc.equal(tail["signal"], "span"), tail["parent_span_id"], tail["span_id"])
    is_orphan = pc.invert(pc.is_in(parent, records["span_id"]))
    open_traces = tail["trace_id"].filter(pc.and_(is_orphan, pc.is_valid(parent)))
    is_open = pc.is_in(tail["trace_id"], open_traces, skip_nulls=True)
    closed = pa.concat_tables([records.slice(0, start), tail.filter(pc.invert(is_open))])
    return closed, tail.filter(is_open)
