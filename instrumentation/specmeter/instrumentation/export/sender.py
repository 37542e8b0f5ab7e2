"""A thread that delivers spans and metrics, keeps what it could not deliver, and counts losses.

The SDK's batch processor does not fit: it skips unsampled spans, discards a batch after one
failed export, and holds up the program's exit for as long as 30 seconds.
"""

import collections
import logging
import threading
import time
from collections.abc import Callable

from opentelemetry import context as contexts
from opentelemetry.sdk.metrics.export import MetricExportResult, MetricsData
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from specmeter.instrumentation.export import exporters
from specmeter.instrumentation.tracing import spans

# Spans with usage may fill the queue; others give way to them once it is a third full.
CAPACITY = 30_000
PATIENCE_SECONDS = 2.0
_BATCH = 512
_LINGER_SECONDS = 0.2
_RETRY_SECONDS = 2.0
_METRICS_SECONDS = 60.0


class Sender:
    """Belongs to one process: a forked child makes its own."""

    def __init__(self, endpoint: str | None, collect: Callable[[], MetricsData | None]) -> None:
        self.dropped = 0
        self._span_exporter = exporters.for_spans(endpoint)
        self._metric_exporter = exporters.for_metrics(endpoint)
        self._collect = collect
        self._fresh: list[ReadableSpan] = []
        self._batches: collections.deque[list[ReadableSpan]] = collections.deque()
        self._held = 0
        self._flushes: list[threading.Event] = []
        # Reentrant, since a garbage collection may end an abandoned stream's span at any point.
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._progress_at = 0.0
        self._is_closed = False
        self._address = exporters.shown(endpoint)
        self._cause: str | None = None
        self._thread = threading.Thread(target=self._work, name="specmeter", daemon=True)
        self._loggers = {
            logging.getLogger(name)
            for name in list(logging.root.manager.loggerDict)
            if name.startswith("opentelemetry.exporter.otlp")
        }
        for logger in self._loggers:
            logger.addFilter(self._overhear)
        self._thread.start()

    def add(self, span: ReadableSpan, *, has_usage: bool) -> None:
        with self._lock:
            fits = self._held < (CAPACITY if has_usage else CAPACITY // 3) and not self._is_closed
            if fits:
                self._fresh.append(span)
                self._held += 1
            else:
                self.dropped += 1
        if not fits:
            spans.warn_once("dropping spans, since the queue is full or export has been shut down")

    def flush(self, patience: float = PATIENCE_SECONDS) -> bool:
        """Wait until all is delivered, or nothing has been for `patience` seconds."""
        done = threading.Event()
        self._progress_at = time.monotonic()
        with self._lock:
            self._flushes.append(done)
        self._wake.set()
        while not self._is_closed and time.monotonic() < self._progress_at + patience:
            if done.wait(min(patience, 0.05)):
                return True
        return False

    def close(self) -> None:
        if self._is_closed:
            return
        self.flush()
        with self._lock:
            self._is_closed = True
            undelivered, self._held = self._held, 0
            self.dropped += undelivered
        self._wake.set()
        if self.dropped:
            lost = "1 span was" if self.dropped == 1 else f"{self.dropped:,} spans were"
            cause = (self._cause or "no answer") if undelivered else "the queue was full"
            spans.log.warning("specmeter: %s not delivered to %s: %s", lost, self._address, cause)

    def _work(self) -> None:
        # Otherwise an instrumented HTTP client would make a span of each export, without end.
        quiet = contexts.set_value(contexts._SUPPRESS_INSTRUMENTATION_KEY, True, contexts.Context())
        contexts.attach(quiet)
        metrics_due = time.monotonic() + _METRICS_SECONDS
        delivered = True
        while not self._is_closed:
            self._wake.wait(_LINGER_SECONDS if delivered else _RETRY_SECONDS)
            self._wake.clear()
            with self._lock:
                fresh, self._fresh = self._fresh, []
                flushes = self._flushes.copy()
            self._batches.extend(fresh[at : at + _BATCH] for at in range(0, len(fresh), _BATCH))
            delivered = False
            with spans.quietly("exporting"):
                delivered = self._send_spans()
                # Totals follow their spans, so that the warehouse never sees them run ahead.
                if delivered and (flushes or time.monotonic() > metrics_due):
                    metrics_due = time.monotonic() + _METRICS_SECONDS
                    self._send_metrics()
            if delivered:
                with self._lock:
                    del self._flushes[: len(flushes)]
                for done in flushes:
                    done.set()
        self._span_exporter.shutdown()
        self._metric_exporter.shutdown()
        for logger in self._loggers:
            logger.removeFilter(self._overhear)

    def _send_spans(self) -> bool:
        while self._batches and not self._is_closed:
            if self._span_exporter.export(self._batches[0]) is not SpanExportResult.SUCCESS:
                # To the back: a batch that is refused for good must not block the others.
                self._batches.rotate(-1)
                if not self._is_closed:
                    cause = self._cause or "no answer"
                    spans.warn_once(f"spans wait in memory for {self._address}: {cause}")
                return False
            self._cause = None
            with self._lock:
                self._held -= len(self._batches.popleft())
            self._progress_at = time.monotonic()
        return True

    def _send_metrics(self) -> None:
        totals = None if self._is_closed else self._collect()
        if totals and self._metric_exporter.export(totals) is not MetricExportResult.SUCCESS:
            spans.warn_once("the collector does not take metrics")

    def _overhear(self, record: logging.LogRecord) -> bool:
        """Keep our exporters' complaint for the one report, instead of a log line per retry."""
        if threading.current_thread() is not self._thread:
            return True
        # A later complaint often says only that the retries ran out.
        complaint = record.getMessage()
        self._cause = exporters.cause(complaint) or self._cause or complaint
        return False
