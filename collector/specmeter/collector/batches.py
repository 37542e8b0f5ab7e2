"""Cuts what waits in the inbox into jobs and batches of decoded records."""

import collections
import datetime as dt
import logging
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from specmeter.collector import decoding
from specmeter.warehouse import evidence, inbox
from specmeter.warehouse.home import Home

log = logging.getLogger(__name__)

# A batch has a fixed cost, so larger ones are faster; these bound their memory and their delay.
_BATCH_RECORDS = 120_000
_BATCH_BYTES = 256 * 2**20
_DECODED_AT_ONCE_BYTES = 4 * 2**20


class Work(NamedTuple):
    """Records to load or, without them, a job. `paths` may be removed once it is done."""

    paths: list[Path]
    records: pa.Table | None


class Batches:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._taken: set[Path] = set()
        # What is left of the last file that was opened: its requests, then its path.
        self._rest: collections.deque[inbox.Request | Path] = collections.deque()

    def waiting_bytes(self) -> int:
        """The size of what has not been taken."""
        opened = sum(len(item.body) for item in self._rest if not isinstance(item, Path))
        return opened + sum(self._untaken().values())

    def take(self, keep: tuple[str, ...]) -> Work | None:
        """The oldest job, or a batch of the requests before it. `keep` extends the allow-list."""
        files = list(self._untaken())
        if not self._rest and not files:
            return None
        if not self._rest and files[0].suffix == inbox.JOB_SUFFIX:
            self._taken.add(files[0])
            return Work(files[:1], None)

        paths: list[Path] = []
        tables: list[pa.Table] = []
        requests: list[inbox.Request] = []
        size = decoded_size = 0
        for item in self._items(files, tables):
            if isinstance(item, Path):
                paths.append(item)
                continue
            requests.append(item)
            size += len(item.body)
            if size - decoded_size >= _DECODED_AT_ONCE_BYTES:
                tables.append(_decode(requests, keep))
                requests, decoded_size = [], size
                if size >= _BATCH_BYTES or sum(map(len, tables)) >= _BATCH_RECORDS:
                    break
        return Work(paths, pa.concat_tables([*tables, _decode(requests, keep)]))

    def _untaken(self) -> dict[Path, int]:
        waiting = inbox.waiting(self._home)
        self._taken &= waiting.keys()
        return {path: size for path, size in waiting.items() if path not in self._taken}

    def _items(
        self, files: Sequence[Path], damage: list[pa.Table]
    ) -> Iterator[inbox.Request | Path]:
        for path in (*files, None):
            while self._rest:
                yield self._rest.popleft()
            if path is None or path.suffix == inbox.JOB_SUFFIX:
                return
            self._taken.add(path)
            try:
                self._rest += inbox.read(path)
            except ValueError as error:
                damage.append(_unreadable(f"an inbox file of {path.stat().st_size} bytes", error))
            self._rest.append(path)


def _decode(requests: Sequence[inbox.Request], keep: tuple[str, ...]) -> pa.Table:
    """Decode, setting aside any request that cannot be read so that the rest still load."""
    try:
        return decoding.decode(requests, keep)
    except (ValueError, pa.ArrowException) as error:
        if len(requests) == 1:
            return _unreadable(f"a request of {len(requests[0].body)} bytes", error)
    half = len(requests) // 2
    return pa.concat_tables([_decode(requests[:half], keep), _decode(requests[half:], keep)])


def _unreadable(what: str, error: Exception) -> pa.Table:
    # The error's own text could quote the content.
    reason = f"{what} could not be decoded ({type(error).__name__})"
    log.error("Set aside: %s", reason)
    now = pa.array([dt.datetime.now(dt.UTC)], pa.timestamp("us"))
    row = {"signal": "unreadable", "record_id": uuid.uuid4().bytes, "scope": "", "name": reason}
    columns = {name: pa.array([value]) for name, value in row.items()}
    return evidence.table({**columns, "started_at": now, "ended_at": now}, 1)
