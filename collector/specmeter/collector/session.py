"""The loader at work: from files in the inbox to a published warehouse."""

import contextlib
import datetime as dt
import functools
import logging
import time
import uuid
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from specmeter.collector import decoding, derivation, dialects
from specmeter.warehouse import evidence, inbox, jobs, settings
from specmeter.warehouse.budgets.spending import Spending
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.resolver import Vocabulary
from specmeter.warehouse.writer import Writer

log = logging.getLogger(__name__)

# A batch has a fixed cost, so larger ones are faster; this bounds their memory.
_BATCH_BYTES = 64 * 2**20
_BACKLOG_BYTES = 16 * 2**20
_DECODED_AT_ONCE_BYTES = 4 * 2**20
_SETTINGS_SECONDS = 1
_SWEEP_SECONDS = 60


class _Batch(NamedTuple):
    paths: list[Path]
    decoded: Future[pa.Table] | None  # None for a job.


class Session(contextlib.AbstractContextManager["Session"]):
    """Only the holder of the home's lock may make one."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._settings = settings.load(home)
        self._writer = self._open()
        self._spending = Spending(home)
        self._checked_at = time.monotonic()
        self._swept_at = -float("inf")
        self._complaint = ""
        self._decoder = ThreadPoolExecutor(1)
        self._ahead: _Batch | None = None

    def __exit__(self, *_: object) -> None:
        self._decoder.shutdown()
        self._writer.close()

    @property
    def is_behind(self) -> bool:
        return self._ahead is not None

    def step(self) -> bool:
        """Do the oldest job or batch in the inbox. Says whether there was one."""
        if time.monotonic() > self._checked_at + _SETTINGS_SECONDS:
            self._follow_settings()
        if not (batch := self._ahead or self._take(())):
            return False
        paths, decoded = batch
        if decoded is None:
            self._ahead = None
            self._do(paths[0])
        else:
            records = decoded.result()
            self._ahead = self._take(paths)
            self._writer.load(records)
        for path in paths:
            path.unlink()
        self._spending.update(self._settings)
        self._writer.compact()
        return True

    def tidy(self) -> None:
        """Now and then, remove the files that nothing needs."""
        if time.monotonic() > self._swept_at + _SWEEP_SECONDS:
            self._writer.sweep()
            inbox.sweep(self._home)
            self._swept_at = time.monotonic()

    def _take(self, taken: Collection[Path]) -> _Batch | None:
        """The next job or batch, which is decoded while the one before it loads."""
        waiting = inbox.waiting(self._home)
        for path in taken:
            del waiting[path]
        # A trickle is left to gather until its turn.
        if not waiting or (taken and sum(waiting.values()) < _BACKLOG_BYTES):
            return None
        paths = _next_batch(waiting)
        is_job = paths[0].suffix == inbox.JOB_SUFFIX
        return _Batch(paths, None if is_job else self._decoder.submit(self._decode, paths))

    def _open(self) -> Writer:
        habits = functools.partial(dialects.habits, rules=self._settings.dialect)
        vocabulary = Vocabulary(habits, dialects.ROLES, dialects.TOKEN_TYPES)
        current = derivation.current(self._home, self._settings)
        return Writer(self._home, self._settings, vocabulary, current)

    def _follow_settings(self) -> None:
        self._checked_at = time.monotonic()
        try:
            changed = settings.load(self._home)
            derivation.current(self._home, changed)
            self._settings = changed
        except SpecmeterError as error:
            if str(error) != self._complaint:
                log.error("%s. The earlier settings stay in force.", error)
            self._complaint = str(error)
        is_changed = derivation.current(self._home, self._settings) != self._writer.derivation
        if is_changed or not self._home.warehouse.exists():
            self._writer.close()
            self._writer = self._open()
        self._spending.update(self._settings)

    def _do(self, path: Path) -> None:
        self._follow_settings()
        match jobs.read(path):
            case jobs.Rebuild():
                self._writer.rebuild()
            case jobs.Assign(assignment):
                self._writer.assign(assignment)
            case jobs.Append(files):
                self._writer.append(files)
            case jobs.Undo(assignment_id, at):
                self._writer.undo(assignment_id, at)

    def _decode(self, paths: Sequence[Path]) -> pa.Table:
        tables, requests, size = [], [], 0
        for path in paths:
            try:
                posted = inbox.read(path)
            except ValueError as error:
                log.error("%s is damaged, and was set aside: %s", path, error)
                tables.append(_unreadable(f"an inbox file of {path.stat().st_size} bytes", error))
                continue
            for request in posted:
                requests.append(request)
                size += len(request.body)
                if size >= _DECODED_AT_ONCE_BYTES:
                    tables.append(self._decode_apart(requests))
                    requests, size = [], 0
        return pa.concat_tables([*tables, self._decode_apart(requests)])

    def _decode_apart(self, requests: Sequence[inbox.Request]) -> pa.Table:
        """Decode, setting aside any request that cannot be read so that the rest still load."""
        try:
            return decoding.decode(requests, self._settings.content.keep)
        except (ValueError, pa.ArrowException) as error:
            if len(requests) == 1:
                log.error("A request was set aside: %s", type(error).__name__)
                return _unreadable(f"a request of {len(requests[0].body)} bytes", error)
        half = len(requests) // 2
        return pa.concat_tables(map(self._decode_apart, (requests[:half], requests[half:])))


def _next_batch(waiting: dict[Path, int]) -> list[Path]:
    """The oldest job alone, or the requests before it that fit in a batch."""
    paths: list[Path] = []
    size = 0
    for path, length in waiting.items():
        if path.suffix == inbox.JOB_SUFFIX:
            return paths or [path]
        if paths and size + length > _BATCH_BYTES:
            break
        paths.append(path)
        size += length
    return paths


def _unreadable(what: str, error: Exception) -> pa.Table:
    # The error's own text could quote the content.
    reason = f"{what} could not be decoded ({type(error).__name__})"
    now = pa.array([dt.datetime.now(dt.UTC)], pa.timestamp("us"))
    row = {"signal": "unreadable", "record_id": uuid.uuid4().bytes, "scope": "", "name": reason}
    columns = {name: pa.array([value]) for name, value in row.items()}
    return evidence.table({**columns, "started_at": now, "ended_at": now}, 1)
