"""What arrives from whom, and what keeps the totals from being whole."""

import datetime as dt
import time
from collections.abc import Iterable

import duckdb

from specmeter.instrumentation import names
from specmeter.warehouse import inbox, locks, reader, refused
from specmeter.warehouse.engine import model
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.table import Table
from specmeter.warehouse.rows import Rows

# Hooks and transcripts arrive as events, which would pass for the agent's own telemetry.
SENDERS = f"""
    select service, user_name, string_agg(distinct way, ', ' order by way) as signals,
        cast(sum(records) as bigint) as records, max(last_at) as last_at
    from (
        select *, case
            when starts_with(scope, '{names.HOOK_SCOPE}.') then 'hooks'
            when starts_with(scope, '{names.TRANSCRIPT_SCOPE}.') then 'transcripts'
            else signal || 's'
        end as way
        from senders
    )
    group by all
    order by last_at desc
"""

_SLOW_LAG_SECONDS = 60
_OLD_PRICES_DAYS = 30
_RECENTLY_REFUSED = dt.timedelta(days=7)
# By the receiver's reason. Senders drop the data of all but `unavailable`.
_REFUSALS = {
    "invalid": "not valid OTLP",
    "unauthenticated": "a missing or wrong token",
    "forbidden": "not allowed, as from a web page",
    "wrong_path": "a path that takes no telemetry",
    "wrong_method": "not a POST",
    "too_large": "too large",
    "wrong_format": "an unknown content type or compression",
    "unavailable": "could not be stored then, and may have been sent again",
}


def is_served(home: Home) -> bool | None:
    """Whether `specmeter serve` runs on `home`. Only its owner can tell."""
    if home.is_foreign:  # Root could, but would leave a lock file that the owner cannot open.
        return None
    try:
        return locks.is_held(home.server_lock)
    except OSError:
        return None


def lag_seconds(home: Home) -> float:
    """How long the oldest file in the inbox has waited."""
    oldest = next(iter(inbox.waiting(home)), None)
    return time.time() - inbox.arrival(oldest) if oldest else 0.0


def refusals(home: Home) -> Rows:
    """How many requests the receiver has ever refused, by reason, the latest first."""
    counts = sorted(refused.read(home).items(), key=lambda pair: pair[1].last_at, reverse=True)
    rows = [(_REFUSALS.get(name, name), each.requests, each.last_at) for name, each in counts]
    return Rows(["reason", "rejected_requests", "last_at"], rows)


def problems(home: Home, snapshot: duckdb.DuckDBPyConnection) -> Rows:
    """A row for each thing to mend, with the next step."""
    found = reader.fetch(snapshot, model("queries/health"))
    return Rows(found.columns, [*_of_the_pipeline(home), *found.rows])


def _of_the_pipeline(home: Home) -> Iterable[tuple[object, ...]]:
    if home.is_foreign:
        detail = "its lag, refusals and price table are not checked for another user"
        yield "pipeline", "server", detail, None, None, "Run this as the home's owner."
        return
    if (lag := lag_seconds(home)) > _SLOW_LAG_SECONDS:
        detail, step = f"{lag:,.0f} s behind", "Look at the log of `specmeter serve`."
        yield "pipeline", "loader", detail, None, None, step
    since = dt.datetime.now(dt.UTC).replace(tzinfo=None) - _RECENTLY_REFUSED
    for reason, requests, last_at in refusals(home).rows:
        if last_at > since:
            detail = f"{reason}; last at {last_at:%F %T} UTC"
            step = "The log of `specmeter serve` names the sender and the cause."
            yield "pipeline", "rejected requests", detail, requests, None, step
    edition = Table(home).edition
    if (age := (dt.datetime.now(dt.UTC).date() - edition.date).days) > _OLD_PRICES_DAYS:
        detail, step = f"{age} days old", "Run `specmeter prices update`."
        yield "pipeline", f"prices from {edition.source}", detail, None, None, step
