"""One pass over folders: read what is new, on every core, and hand it on in bounded batches."""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from specmeter.collector.transcripts import files, parser, wire
from specmeter.collector.transcripts.cursors import Cursors, stamp
from specmeter.warehouse.inbox import Request

_BATCH_BYTES = 24 << 20
_BATCH_FILES = 500
_MAX_WORKERS = 6
# Lets the workers read on while a delivery waits for the loader.
_BATCHES_AHEAD = 16


class File(NamedTuple):
    """A file that changed since it was last read."""

    path: str
    stamp: str
    size: int


class Batch(NamedTuple):
    """The records of some files, and for each file what came of reading it."""

    requests: list[Request]
    outcomes: list[files.Reading | OSError | None]


@dataclass
class Summary:
    """What a pass read and what it left."""

    read: Counter[str] = field(default_factory=Counter)
    size: int = 0
    unchanged: int = 0
    unknown: int = 0
    unfinished: int = 0
    damaged_lines: int = 0
    damage: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def fail(self, error: OSError) -> None:
        self.failures.append(f"{error.filename}: {error.strerror}")


def changed(
    found: Iterable[tuple[str, os.stat_result]], known: dict[str, tuple[str, str]], summary: Summary
) -> Iterator[File]:
    """The files whose stamp is not the known one. The others are only counted."""
    for path, status in found:
        last, kind = known.get(path, ("", ""))
        if last != (now := stamp(status)):
            yield File(path, now, status.st_size)
        elif kind:
            summary.unchanged += 1
        else:
            summary.unknown += 1


def run(
    waiting: Sequence[File],
    cursors: Cursors,
    deliver: Callable[[list[Request]], object],
    summary: Summary,
    advance: Callable[[int], object] = lambda size: None,
) -> list[File]:
    """Deliver what is new in `waiting`, and return the files that are not transcripts.

    `deliver` must not return before the requests are safe: the cursors move right after it.
    """
    others: list[File] = []
    parser.describe.cache_clear()
    while waiting:
        unfinished: list[File] = []
        for group, batch in _batches(waiting, cursors):
            if batch.requests:
                deliver(batch.requests)
            moved = []
            for file, outcome in zip(group, batch.outcomes, strict=True):
                left = 0
                if outcome is None:
                    others.append(file)
                elif isinstance(outcome, files.Reading):
                    _tally(file, outcome, summary)
                    seen = "" if outcome.has_more else file.stamp
                    moved.append((file.path, seen, outcome.cursor.agent, outcome.cursor))
                    if outcome.has_more:
                        left = max(0, file.size - outcome.size)
                        unfinished.append(file._replace(size=left))
                elif not isinstance(outcome, FileNotFoundError):
                    summary.failures.append(f"{file.path}: {outcome.strerror or outcome}")
                advance(file.size - left)
            cursors.save(moved)
        waiting = unfinished
    return others


def _tally(file: File, reading: files.Reading, summary: Summary) -> None:
    summary.size += reading.size
    summary.read[reading.cursor.agent] += not reading.has_more
    summary.unfinished += reading.is_unfinished
    summary.damaged_lines += reading.damaged_lines
    if reading.damaged_lines:
        summary.damage.append(f"{file.path}:{reading.first_damage}")


def _batches(waiting: Sequence[File], cursors: Cursors) -> Iterator[tuple[list[File], Batch]]:
    groups = list(_groups(waiting, cursors))
    workers = min(len(groups) // 2, os.process_cpu_count() or 1, _MAX_WORKERS)
    if workers < 2:
        yield from ((group, _read(group, positions)) for group, positions in groups)
        return
    # The caller may have threads, which a forked child would inherit in a broken state.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    running: deque[tuple[list[File], Future[Batch]]] = deque()
    try:
        for index, (group, positions) in enumerate(groups, 1):
            running.append((group, pool.submit(_read, group, positions)))
            while len(running) > (_BATCHES_AHEAD if index < len(groups) else 0):
                first, future = running.popleft()
                yield first, future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _groups(
    waiting: Sequence[File], cursors: Cursors
) -> Iterator[tuple[list[File], list[files.Cursor | None]]]:
    positions = cursors.load(file.path for file in waiting)
    start = size = 0
    for end, (file, cursor) in enumerate(zip(waiting, positions, strict=True), 1):
        size += max(0, file.size - (cursor.offset if cursor else 0))
        if size >= _BATCH_BYTES or end - start == _BATCH_FILES or end == len(waiting):
            yield list(waiting[start:end]), positions[start:end]
            start, size = end, 0


def _read(group: list[File], positions: list[files.Cursor | None]) -> Batch:
    out: dict[str, wire.Records] = {}
    outcomes: list[files.Reading | OSError | None] = []
    for file, cursor in zip(group, positions, strict=True):
        try:
            outcomes.append(files.read(Path(file.path), cursor, out))
        except OSError as error:
            outcomes.append(error)
    return Batch([request for records in out.values() for request in records.requests()], outcomes)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
