"""Why a request is not taken, and how each transport says so."""

import asyncio
import contextlib
import datetime as dt
import enum
import logging
import time
from typing import Any

from grpc import StatusCode

from specmeter.collector import limits, otlp
from specmeter.warehouse import refused
from specmeter.warehouse.home import Home

_LOG_EVERY_SECONDS = 60
_SAVE_EVERY_SECONDS = 3

_log = logging.getLogger(__name__)


class Reason(enum.Enum):
    """An HTTP status and its gRPC code. Senders retry UNAVAILABLE, and drop the data otherwise."""

    INVALID = 400, StatusCode.INVALID_ARGUMENT
    UNAUTHENTICATED = 401, StatusCode.UNAUTHENTICATED
    FORBIDDEN = 403, StatusCode.PERMISSION_DENIED
    WRONG_PATH = 404, StatusCode.NOT_FOUND
    WRONG_METHOD = 405, StatusCode.UNIMPLEMENTED
    TOO_LARGE = 413, StatusCode.RESOURCE_EXHAUSTED
    WRONG_FORMAT = 415, StatusCode.INVALID_ARGUMENT
    UNAVAILABLE = 503, StatusCode.UNAVAILABLE

    def __init__(self, http: int, grpc: StatusCode) -> None:
        self.http = http
        self.grpc = grpc


class Refusal(Exception):
    """A request that was not stored. The message goes to its sender."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Tally:
    """Counts refusals and logs a sample, since most exporters keep their errors to themselves."""

    def __init__(self, home: Home) -> None:
        # Since this process began, as Prometheus expects of a counter.
        self.counts = dict.fromkeys(Reason, 0)
        self._home = home
        self._saved = refused.read(home)
        self._ever = dict(self._saved)
        self._quiet_until: dict[Reason, float] = {}

    def record(self, error: Exception, sender: str) -> Refusal:
        """The refusal for `error`. A fault of ours is one to retry: a 500 would lose the data."""
        fault = None
        match error:
            case Refusal():
                refusal = error
            case otlp.InvalidRequestError():
                refusal = Refusal(Reason.INVALID, str(error))
            case limits.TooLargeError():
                refusal = Refusal(Reason.TOO_LARGE, str(error))
            case _:
                fault = error
                refusal = Refusal(Reason.UNAVAILABLE, "internal error; see the server's log")
        reason = refusal.reason
        self.counts[reason] += 1
        name, now = reason.name.lower(), dt.datetime.now(dt.UTC).replace(tzinfo=None)
        before = self._ever[name].requests if name in self._ever else 0
        self._ever[name] = refused.Count(before + 1, now)
        if time.monotonic() >= self._quiet_until.get(reason, 0):
            self._quiet_until[reason] = time.monotonic() + _LOG_EVERY_SECONDS
            _log.warning(
                "refused a request from %s with %d (%d so far): %.300r",
                sender,
                reason.http,
                self.counts[reason],
                str(refusal),
                exc_info=fault,
            )
        return refusal

    async def keep_saved(self, until: asyncio.Future[Any]) -> None:
        """Save what changed every few seconds, and when `until` ends. No request waits for it."""
        is_last = False
        while not is_last:
            ended, _ = await asyncio.wait([until], timeout=_SAVE_EVERY_SECONDS)
            is_last, counts = bool(ended), dict(self._ever)
            if counts != self._saved:
                # A full disk is a cause of refusals. The next round tries again.
                with contextlib.suppress(OSError):
                    await asyncio.to_thread(refused.write, self._home, counts)
                    self._saved = counts
