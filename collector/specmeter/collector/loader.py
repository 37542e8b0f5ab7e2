"""Who empties the inbox: a server's loader or, failing that, the command that is waiting."""

import contextlib
import logging
import threading
import time
from collections.abc import Sequence

import filelock

from specmeter.collector import derivation
from specmeter.warehouse import inbox, jobs, locks, settings
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
lazy from specmeter.collector.session import Session, open_writer
lazy from specmeter.warehouse.merging import Period

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_IDLE_SECONDS = 0.2
_TURN_SECONDS = 1
# Each batch costs CPU and disk writes however small it is, so they start this far apart.
_GATHER_SECONDS = 0.8


def run(home: Home, stop: threading.Event) -> None:
    """Load as things arrive. Once `stop` is set, load what waits and return."""
    home.create()
    while not stop.is_set():
        if locks.is_held(home.turn):
            stop.wait(_TURN_SECONDS)
            continue
        with filelock.FileLock(home.lock), Session(home) as session:
            _serve(home, session, stop)


def merge(home: Home, others: Sequence[Home], period: Period | None, spark: str | None) -> int:
    """Take in other homes' records, and count the new ones. A server's loader stands aside."""
    manifest.prepare(home)
    with (
        filelock.FileLock(home.turn),
        filelock.FileLock(home.lock),
        contextlib.closing(open_writer(home, settings.load(home))) as writer,
    ):
        news = writer.merge(others, period, spark)
    submit(home, jobs.Refresh())
    return news


def drain(home: Home) -> None:
    """Return once all that is now in the inbox is queryable."""
    home.create()
    pending = set(inbox.waiting(home))
    if _is_stale(home):
        pending.add(jobs.post(home, jobs.Refresh()))
    while any(path.exists() for path in pending):
        if not _load_unless_served(home):
            time.sleep(_POLL_SECONDS)


def catch_up(home: Home) -> None:
    """Make the warehouse fit to read, without waiting for a busy server's latest batch."""
    home.create()
    if _is_stale(home):
        drain(home)
    elif inbox.waiting(home):
        try:
            _load_unless_served(home)
        except OSError as error:
            log.warning("What waits in the inbox is not counted yet: %s", error)


def submit(home: Home, job: jobs.Job) -> None:
    """Have `job` done, and return once its result is queryable."""
    catch_up(home)  # Bad settings are refused before the job is left to wait on them.
    jobs.post(home, job)
    drain(home)


def _serve(home: Home, session: Session, stop: threading.Event) -> None:
    asked_at = time.monotonic()
    while not stop.is_set():
        began = time.monotonic()
        if began > asked_at + _TURN_SECONDS:
            if locks.is_held(home.turn):
                return
            asked_at = began
        if not session.step():
            stop.wait(_IDLE_SECONDS)
        else:
            while time.monotonic() < began + _GATHER_SECONDS and not session.is_behind:
                time.sleep(_POLL_SECONDS)
        session.tidy()
    while session.step():
        pass


def _is_stale(home: Home) -> bool:
    expected = derivation.current(home, settings.load(home))
    stored = manifest.load(home)
    return (
        stored.derivation != expected
        or stored.path != str(home.path)
        or not home.warehouse.exists()
    )


def _load_unless_served(home: Home) -> bool:
    try:
        lock = filelock.FileLock(home.lock).acquire(blocking=False)
    except filelock.Timeout:
        return False
    with lock:
        # Only what waits now: a receiver may go on adding to it, for a loader that is starting.
        pending = set(inbox.waiting(home))
        with Session(home) as session:
            while any(path.exists() for path in pending) and session.step():
                pass
            session.tidy()
    return True
