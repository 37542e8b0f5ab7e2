"""Usage summed by account, for the ledger and for `budget` alike."""

import datetime as dt
from pathlib import Path

from specmeter.instrumentation.budgets import rules
from specmeter.warehouse import reports
from specmeter.warehouse.engine import literal, over

RECENT = dt.timedelta(days=7)
_SQL = Path(__file__).with_name("spend.sql").read_text(encoding="utf-8")


def select(changes: str, zone: str, now: dt.datetime) -> str:
    """SQL for the accounts of `changes`, a relation of usage with a `sign`."""
    today = rules.today(zone, now)
    recent = now.astimezone(dt.UTC).replace(tzinfo=None) - RECENT
    # No zone's month begins more than a day before it does in UTC.
    month = dt.datetime.fromisoformat(f"{today[:7]}-01") - dt.timedelta(days=1)
    # Not as parameters: the first use of those makes DuckDB import pandas.
    values = {
        "$since": f"timestamp {literal(min(recent, month))}",
        "$recent": f"timestamp {literal(recent)}",
        "$today": literal(today),
        "$local_day": f"strftime({reports.local_time(zone)}, '%Y-%m-%d')",
    }
    sql = _SQL
    for name, value in values.items():
        sql = sql.replace(name, value)
    return over(sql, changes=changes)
