"""The one export function: validate, store, and only then return."""

import asyncio
import contextlib
import shutil
import time
from typing import NamedTuple, get_args

from specmeter.collector import otlp
from specmeter.collector.receiver.refusals import Reason, Refusal
from specmeter.warehouse import inbox
from specmeter.warehouse.home import Home

MAX_INBOX_BYTES = 1 << 30
MAX_MEMORY_BYTES = 256 << 20

_SURVEY_EVERY_SECONDS = 0.25
# A file takes a whole block however small it is; this also bounds the number of files.
_BLOCK_BYTES = 4096


class Backlog(NamedTuple):
    """What waits for the loader, and the disk space that is left."""

    inbox_bytes: int
    lag_seconds: float
    free_bytes: int

    @property
    def obstacle(self) -> str | None:
        """Why nothing can be stored now, if so."""
        if self.inbox_bytes >= MAX_INBOX_BYTES:
            return "the inbox is full: the loader is behind or stopped"
        # The loader needs space to write before it can remove anything.
        return "the disk is full" if self.inbox_bytes >= self.free_bytes else None

    def check(self) -> None:
        """Refuse if nothing can be stored now."""
        if self.obstacle:
            raise Refusal(Reason.UNAVAILABLE, self.obstacle)


class Intake:
    """Group commit: requests that arrive during one write share the next file and its fsync."""

    def __init__(self, home: Home) -> None:
        self.requests: dict[inbox.Signal, int] = dict.fromkeys(get_args(inbox.Signal), 0)
        self.sizes = self.requests.copy()
        self._home = home
        self._queue: list[tuple[inbox.Request, asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._held = 0
        self._backlog = Backlog(0, 0, 0)
        self._next_survey = 0.0

    async def export(self, signal: inbox.Signal, body: bytes, *, is_json: bool = False) -> None:
        """Return once `body` is on disk, or raise what `Tally.record` makes a refusal of."""
        # Senders retry while the loader is behind; parsing each try would hold it up further.
        if time.monotonic() < self._next_survey:
            self._backlog.check()
        request = otlp.to_request(signal, body, is_json=is_json)
        if not request.body:
            return
        self.hold(len(request.body))
        # One each: a sender that hangs up cancels its future, which must not touch the others.
        stored = asyncio.get_running_loop().create_future()
        self._queue.append((request, stored))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_queue())
        await stored
        self.requests[signal] += 1
        self.sizes[signal] += len(request.body)

    def hold(self, size: int) -> None:
        """Count `size` bytes against the memory that all unfinished requests share."""
        if self._held + size > MAX_MEMORY_BYTES:
            raise Refusal(Reason.UNAVAILABLE, "too much is arriving at once")
        self._held += size

    def release(self, size: int) -> None:
        """Give back what `hold` took."""
        self._held -= size

    def backlog(self) -> Backlog:
        """The latest survey. This may read the disk."""
        if time.monotonic() >= self._next_survey:
            started = time.monotonic()
            self._backlog = self._survey()
            # A long inbox is slow to list: give that a twentieth of the time at most.
            pause = max(_SURVEY_EVERY_SECONDS, 20 * (time.monotonic() - started))
            self._next_survey = started + pause
        return self._backlog

    def _survey(self) -> Backlog:
        waiting = inbox.waiting(self._home)
        size = sum(max(each, _BLOCK_BYTES) for each in waiting.values())
        lag = 0.0
        if waiting:
            with contextlib.suppress(FileNotFoundError):  # Loaded since the listing.
                lag = time.time() - next(iter(waiting)).stat().st_mtime
        return Backlog(size, round(lag, 1), shutil.disk_usage(self._home.inbox).free)

    async def _write_queue(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []
            requests = [request for request, _ in batch]
            failure: Exception | None = None
            try:
                await asyncio.to_thread(self._write, requests)
            except OSError as error:
                failure = Refusal(Reason.UNAVAILABLE, f"cannot write to disk: {error.strerror}")
            except Exception as error:
                failure = error
            self.release(sum(len(request.body) for request in requests))
            for _, stored in batch:
                if stored.cancelled():
                    continue
                if failure:
                    stored.set_exception(failure)
                else:
                    stored.set_result(None)
        self._writer = None

    def _write(self, requests: list[inbox.Request]) -> None:
        self.backlog().check()
        inbox.post(self._home, requests)
