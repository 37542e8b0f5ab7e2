"""The loader at work: from files in the inbox to a published warehouse."""

import contextlib
import functools
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from specmeter.collector import derivation, dialects
from specmeter.collector.batches import Batches
from specmeter.collector.decoder import Decoder
from specmeter.warehouse import inbox, jobs, settings
from specmeter.warehouse.budgets.spending import Spending
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.pipeline import Begun
from specmeter.warehouse.resolver import Vocabulary
from specmeter.warehouse.writer import Writer

log = logging.getLogger(__name__)

_SETTINGS_SECONDS = 1
_SWEEP_SECONDS = 60


class _Started(NamedTuple):
    paths: list[Path]
    task: Future[Begun | None] | jobs.Job


def open_writer(home: Home, configured: settings.Settings) -> Writer:
    """Only the holder of the home's lock may call it."""
    habits = functools.partial(dialects.habits, rules=configured.dialect)
    vocabulary = Vocabulary(habits, dialects.ROLES, dialects.TOKEN_TYPES)
    return Writer(home, configured, vocabulary, derivation.current(home, configured))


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
        self._is_stale = False
        self._decoder = Decoder(home)
        self._batches = Batches(home, self._decoder)
        # With a backlog, the next batch is decoded and resolved while this one is finished.
        self._taker, self._resolver = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._ahead: Future[_Started | None] | None = None

    def __exit__(self, *_: object) -> None:
        self._taker.shutdown()
        self._resolver.shutdown()
        self._decoder.close()
        self._writer.close()

    @property
    def is_behind(self) -> bool:
        return self._ahead is not None or self._batches.has_backlog()

    def step(self) -> bool:
        """Do the oldest job or batch in the inbox. Says whether there was one."""
        if time.monotonic() > self._checked_at + _SETTINGS_SECONDS:
            self._read_settings()
        if not self._ahead:
            self._reopen_if_stale()
        started, self._ahead = self._ahead.result() if self._ahead else self._start(None), None
        if not started:
            return False
        if isinstance(started.task, Future):
            if self.is_behind and not self._is_stale:
                self._ahead = self._taker.submit(self._start, started.task)
            if begun := started.task.result():
                self._writer.finish(begun)
        else:
            self._do(started.task)
        self._spending.update(self._settings)
        for path in started.paths:
            path.unlink()
        self._writer.compact()
        return True

    def tidy(self) -> None:
        """Now and then, remove the files that nothing needs."""
        self._decoder.relax()
        if time.monotonic() > self._swept_at + _SWEEP_SECONDS:
            self._writer.sweep()
            inbox.sweep(self._home)
            self._swept_at = time.monotonic()

    def _start(self, before: Future[Begun | None] | None) -> _Started | None:
        """Take what is oldest. A batch begins once the one `before` it has."""
        if (work := self._batches.take(self._settings.content.keep)) is None:
            return None
        if isinstance(work.content, jobs.Job):
            return _Started(work.paths, work.content)
        after = before.result() if before else None
        return _Started(work.paths, self._resolver.submit(self._writer.begin, work.content, after))

    def _open(self) -> Writer:
        writer = open_writer(self._home, self._settings)
        try:
            writer.refresh()
        except BaseException:
            writer.close()
            raise
        return writer

    def _read_settings(self) -> None:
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
        self._is_stale = is_changed or not self._home.warehouse.exists()
        self._spending.update(self._settings)

    def _reopen_if_stale(self) -> None:
        if self._is_stale:
            self._writer.close()
            self._writer, self._is_stale = self._open(), False
            self._spending.update(self._settings)

    def _do(self, job: jobs.Job) -> None:
        self._read_settings()
        self._reopen_if_stale()
        match job:
            case jobs.Rebuild():
                self._writer.rebuild()
            case jobs.Prune(before):
                self._writer.prune(before)
            case jobs.Assign(assignment):
                self._writer.assign(assignment)
            case jobs.Append(files):
                self._writer.append(files)
            case jobs.Undo(assignment_id, at):
                self._writer.undo(assignment_id, at)
