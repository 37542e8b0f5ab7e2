"""What arrives from whom, and what keeps the totals from being whole."""

import datetime as dt
import time
from collections.abc import Iterable

import duckdb

from specmeter.warehouse import inbox, reader
from specmeter.warehouse.engine import model
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.table import Table
from specmeter.warehouse.rows import Rows

SENDERS = """
    select service, user_name,
        string_agg(distinct signal || 's', ', ' order by signal || 's') as signals,
        cast(sum(records) as bigint) as records, max(last_at) as last_at
    from senders
    group by all
    order by last_at desc
"""

_SLOW_LAG_SECONDS = 60
_OLD_PRICES_DAYS = 30


def lag_seconds(home: Home) -> float:
    """How long the oldest file in the inbox has waited."""
    oldest = next(iter(inbox.waiting(home)), None)
    return time.time() - inbox.arrival(oldest) if oldest else 0.0


def problems(home: Home, snapshot: duckdb.DuckDBPyConnection) -> Rows:
    """A row for each thing to mend, with the next step."""
    found = reader.fetch(snapshot, model("queries/health"))
    return Rows(found.columns, [*_of_the_pipeline(home), *found.rows])


def _of_the_pipeline(home: Home) -> Iterable[tuple[object, ...]]:
    if (lag := lag_seconds(home)) > _SLOW_LAG_SECONDS:
        detail, step = f"{lag:,.0f} s behind", "Look at the log of `specmeter serve`."
        yield "pipeline", "loader", detail, None, None, step
    edition = Table(home).edition
    if (age := (dt.datetime.now(dt.UTC).date() - edition.date).days) > _OLD_PRICES_DAYS:
        detail, step = f"{age} days old", "Run `specmeter prices update`."
        yield "pipeline", f"prices from {edition.source}", detail, None, None, step
