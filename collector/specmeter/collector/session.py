"""The loader at work: from files in the inbox to a published warehouse."""

import contextlib
import functools
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from specmeter.collector import derivation, dialects
from specmeter.collector.batches import Batches, Work
from specmeter.warehouse import inbox, jobs, settings
from specmeter.warehouse.budgets.spending import Spending
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.resolver import Vocabulary
from specmeter.warehouse.writer import Writer

log = logging.getLogger(__name__)

_BACKLOG_BYTES = 16 * 2**20
_SETTINGS_SECONDS = 1
_SWEEP_SECONDS = 60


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
        self._batches = Batches(home)
        self._ahead: Future[Work | None] | None = None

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
        work = self._ahead.result() if self._ahead else self._take()
        self._ahead = None
        if work is None:
            return False
        if work.records is None:
            self._do(work.paths[0])
        else:
            # A backlog is decoded while this batch loads. A trickle is left to gather.
            if self._batches.waiting_bytes() >= _BACKLOG_BYTES:
                self._ahead = self._decoder.submit(self._take)
            self._writer.load(work.records)
        self._spending.update(self._settings)
        for path in work.paths:
            path.unlink()
        self._writer.compact()
        return True

    def tidy(self) -> None:
        """Now and then, remove the files that nothing needs."""
        if time.monotonic() > self._swept_at + _SWEEP_SECONDS:
            self._writer.sweep()
            inbox.sweep(self._home)
            self._swept_at = time.monotonic()

    def _take(self) -> Work | None:
        return self._batches.take(self._settings.content.keep)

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
            case jobs.Rebuild(other_homes):
                self._writer.rebuild()
                for other in other_homes:
                    self._writer.absorb(Home(Path(other)))
            case jobs.Prune(before):
                self._writer.prune(before)
            case jobs.Assign(assignment):
                self._writer.assign(assignment)
            case jobs.Append(files):
                self._writer.append(files)
            case jobs.Undo(assignment_id, at):
                self._writer.undo(assignment_id, at)
