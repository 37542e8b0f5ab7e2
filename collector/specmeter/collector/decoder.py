"""Decodes requests so that one which breaks the decoder cannot hold up the rest."""

import datetime as dt
import faulthandler
import logging
import multiprocessing
import uuid
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa

from specmeter.collector import decoding
from specmeter.warehouse import evidence, inbox
from specmeter.warehouse.home import Home
from specmeter.warehouse.inbox import Request

log = logging.getLogger(__name__)


class Decoder:
    """After native code has crashed the loader, it decodes in another process until `relax`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        home.crashes.touch(0o600)
        self._crashes = home.crashes.open("a")
        self._is_wary = self._crashes.tell() > 0
        self._apart: ProcessPoolExecutor | None = None
        faulthandler.enable(self._crashes)

    def close(self) -> None:
        self._dismiss()
        faulthandler.disable()
        self._crashes.close()

    def relax(self) -> None:
        """Decode in this process again, if nothing waits that may crash it."""
        if self._is_wary and not inbox.waiting(self._home):
            self._dismiss()
            self._crashes.truncate(0)
            self._is_wary = False

    def decode(self, requests: Sequence[Request], keep: tuple[str, ...]) -> pa.Table | None:
        """The records, unless there are several requests and they cannot be decoded at once."""
        if self._is_wary and not self._apart:
            self._apart = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            # A process that cannot even start is no request's fault, and must set none aside.
            self._apart.submit(decoding.decode, []).result()
        try:
            if self._apart:
                return self._apart.submit(decoding.decode, requests, keep).result()
            return decoding.decode(requests, keep)
        except KeyboardInterrupt, MemoryError, OSError:
            raise
        except BaseException as error:  # A panic in Rust is no `Exception`.
            self._dismiss()
            if len(requests) != 1:
                return None
            return unreadable(f"a request of {len(requests[0].body)} bytes", error)

    def _dismiss(self) -> None:
        if self._apart:
            self._apart.shutdown()
            self._apart = None


def unreadable(what: str, error: BaseException) -> pa.Table:
    """The record that reports something as set aside."""
    # The error's own text could quote the content.
    reason = f"{what} could not be decoded ({type(error).__name__})"
    log.error("Set aside: %s", reason)
    now = pa.array([dt.datetime.now(dt.UTC)], pa.timestamp("us"))
    row = {"signal": "unreadable", "record_id": uuid.uuid4().bytes, "scope": "", "name": reason}
    columns = {name: pa.array([value]) for name, value in row.items()}
    return evidence.table({**columns, "started_at": now, "ended_at": now}, 1)
