"""`GET /metrics`, for Prometheus. It is worked out when asked for, and never opens DuckDB."""

import logging
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import exposition
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from specmeter.collector.receiver.intake import Intake
from specmeter.collector.receiver.refusals import Tally
from specmeter.instrumentation.budgets.rules import NANOS, Account
from specmeter.instrumentation.budgets.stores import Ledger, Spend
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest

MEDIA_TYPE = exposition.CONTENT_TYPE_PLAIN_0_0_4.encode()
MAX_SPECS = 100

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Metrics:
    intake: Intake
    tally: Tally
    home: Home

    def render(self) -> bytes:
        return exposition.generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        intake, backlog = self.intake, self.intake.backlog()
        refused = {reason.name.lower(): count for reason, count in self.tally.counts.items()}
        for name, meaning, label, counts in (
            ("accepted_requests", "Requests stored.", "signal", intake.requests.items()),
            ("accepted_bytes", "Their size, as plain protobuf.", "signal", intake.sizes.items()),
            ("rejected_requests", "Requests refused.", "reason", refused.items()),
        ):
            family = CounterMetricFamily(f"specmeter_{name}", meaning, labels=[label])
            for value, count in counts:
                family.add_metric([value], count)
            yield family
        for name, meaning, level in (
            ("ready", "Whether there is room for requests.", backlog.obstacle is None),
            ("lag_seconds", "Age of the oldest request not yet queryable.", backlog.lag_seconds),
            ("inbox_bytes", "What waits for the loader.", backlog.inbox_bytes),
            ("disk_free_bytes", "Space left for the home.", backlog.free_bytes),
        ):
            yield GaugeMetricFamily(f"specmeter_{name}", meaning, level)
        for read in (self._set_aside, self._spend):
            try:
                yield from read()
            except (sqlite3.Error, OSError, SpecmeterError) as error:
                # The rest matters most when the disk is in trouble.
                _log.warning("/metrics is incomplete: %s", error)

    def _set_aside(self) -> Iterator[Metric]:
        meaning = "Records and requests that were accepted, but could not be counted."
        count = manifest.load(self.home).set_aside
        yield CounterMetricFamily("specmeter_set_aside", meaning, count)

    def _spend(self) -> Iterator[Metric]:
        with Ledger(self.home.path) as ledger:
            total = ledger.spend(Account("", "", "", ""))
            by_spec = ledger.latest_specs(MAX_SPECS)
        for name, meaning, field, unit in (
            ("spend_usd", "Dollars spent", "nanos", NANOS),
            ("tokens", "Tokens used", "tokens", 1),
            ("unpriced_tokens", "Tokens with no price", "unpriced_tokens", 1),
        ):
            at = Spend._fields.index(field)
            # Gauges, because a late report or a new price can lower a sum.
            yield GaugeMetricFamily(f"specmeter_{name}", f"{meaning}, in all.", total[at] / unit)
            family = GaugeMetricFamily(
                f"specmeter_spec_{name}", f"{meaning}, of the latest SPECs.", labels=["spec_id"]
            )
            for spec, spend in by_spec.items():
                family.add_metric([spec], spend[at] / unit)
            yield family
