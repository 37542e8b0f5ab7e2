"""Why a request is not taken, and how each transport says so."""

import enum
import logging
import time

from grpc import StatusCode

from specmeter.collector import limits, otlp

_LOG_EVERY_SECONDS = 60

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

    def __init__(self) -> None:
        self.counts = dict.fromkeys(Reason, 0)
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
