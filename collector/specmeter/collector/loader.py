"""Who empties the inbox: a server's loader or, failing that, the command that is waiting."""

import threading
import time

import filelock

from specmeter.collector import derivation
from specmeter.warehouse import inbox, jobs, settings
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest

_POLL_SECONDS = 0.05
# Each batch costs CPU and disk writes however small it is, so they start this far apart.
_GATHER_SECONDS = 0.8


def run(home: Home, stop: threading.Event) -> None:
    """Load as things arrive. Once `stop` is set, load what waits and return."""
    from specmeter.collector.session import Session

    home.create()
    with filelock.FileLock(home.lock), Session(home) as session:
        while not stop.is_set():
            began = time.monotonic()
            pause = _GATHER_SECONDS if session.step() else _POLL_SECONDS
            session.tidy()
            if not session.is_behind:
                stop.wait(began + pause - time.monotonic())
        while session.step():
            pass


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
        _load_unless_served(home)


def submit(home: Home, job: jobs.Job) -> None:
    """Have `job` done, and return once its result is queryable."""
    catch_up(home)  # Bad settings are refused before the job is left to wait on them.
    jobs.post(home, job)
    drain(home)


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
        from specmeter.collector.session import Session

        with Session(home) as session:
            while session.step():
                pass
            session.tidy()
    return True
