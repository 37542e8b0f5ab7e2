"""Coding agents' transcripts as OTLP without content.

A parser reports only what its file says, and the same row always gives the same record. Merging
the reports of one call is the warehouse's job, so reading a file twice is harmless.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from specmeter.collector.transcripts import files, sweep, wire
from specmeter.collector.transcripts.cursors import Cursors
from specmeter.warehouse import inbox
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home

__all__ = ["INBOX_BYTES", "find", "read", "watch"]

# How much may wait for the loader before reading pauses: a few full batches.
INBOX_BYTES = 256 << 20
_POLL_SECONDS = 2.0
_RETRY_SECONDS = 30.0
# Looking for changes gets this share of a core, however many files there are.
_POLL_SHARE = 0.003

_log = logging.getLogger(__name__)


def read(path: Path) -> Iterator[inbox.Request]:
    """All that the transcripts at or under `path` say."""

    def fail(error: OSError) -> None:
        raise error

    for name, _ in files.walk(path, fail):
        cursor, has_more = None, True
        while has_more:
            out: dict[str, wire.Records] = {}
            if not (reading := files.read(Path(name), cursor, out)):
                break
            cursor, has_more = reading.cursor, reading.has_more
            yield from out[cursor.agent].requests()


def find(summary: sweep.Summary) -> dict[str, os.stat_result]:
    """The files in the agents' own folders that may be transcripts."""
    return {
        name: status
        for folder in files.default_folders()
        for name, status in files.walk(folder, summary.fail)
        if files.is_named_like_one(name)
    }


def watch(home: Home, stop: threading.Event) -> None:
    """Post what the agents write to the inbox until `stop` is set. Another thread loads it."""
    cursors = Cursors(home)
    known: dict[str, tuple[str, str]] = {}
    warned: set[str] = set()

    def deliver(requests: list[inbox.Request]) -> None:
        while sum(inbox.waiting(home).values()) > INBOX_BYTES and not stop.wait(0.2):
            pass
        if stop.is_set():
            raise InterruptedError
        inbox.post(home, requests)

    pause = 0.0
    while not stop.wait(pause):
        summary, began = sweep.Summary(), time.thread_time()
        try:
            known = known or cursors.known()
            waiting = list(sweep.changed(find(summary).items(), known, summary))
            pause = max(_POLL_SECONDS, (time.thread_time() - began) / _POLL_SHARE)
            sweep.run(waiting, cursors, deliver, summary)
            if not summary.failures:
                known |= {file.path: (file.stamp, "") for file in waiting}
            else:
                known = {}
        except InterruptedError:
            return
        except (OSError, SpecmeterError) as error:
            summary.failures.append(str(error))
            pause = _RETRY_SECONDS
        for problem in {*summary.failures, *summary.damage} - warned:
            warned.add(problem)
            _log.warning("Could not import %s", problem)
