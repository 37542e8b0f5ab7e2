"""A month's reconciliation, read once and laid out by account."""

import datetime as dt
from decimal import Decimal
from typing import NamedTuple

from specmeter.warehouse.engine import literal
from specmeter.warehouse.finance import months, stories
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows

Account = tuple[str, str]
"""A provider and its account."""

_TOTALS = """
    select sum(usd) filter (line = 'billed') as billed_usd,
        sum(abs(usd)) filter (line = 'unexplained') as unexplained_usd
    from bridge semi join (from bill_months where status <> 'no bill') using (provider, account)
"""


class Review(NamedTuple):
    totals: Rows
    accounts: Rows
    bridges: Rows
    detail: Rows
    plans: Rows
    stories: list[stories.Story]


def review(home: Home, month: dt.date) -> Review:
    with months.opened(home, month) as opened:
        bridges = opened.fetch("select * exclude (month) from bridge order by position")
        return Review(
            opened.fetch(_TOTALS),
            opened.accounts(),
            bridges,
            opened.detail(),
            opened.plans(),
            stories.told(opened),
        )


def of_account(rows: Rows, account: Account) -> Rows:
    at = rows.columns.index("provider"), rows.columns.index("account")
    return Rows(rows.columns, [row for row in rows.rows if tuple(row[i] for i in at) == account])


def waterfall(bridges: Rows, account: Account) -> Rows:
    """An account's bridge in cents, each line with the sums before and after it."""
    lines = [
        [each["provider"], each["line"], each["usd"], each["adjustment_usd"]]
        for each in of_account(bridges, account).records()
    ]
    rows, reached = [], Decimal()
    for _, line, usd, adjustment in months.in_cents(Rows([], lines)).rows:
        is_total = line in ("metered", "billed")
        start = Decimal() if is_total else reached
        reached = start + (usd or 0)
        if usd or adjustment or is_total or line == "unexplained":
            rows.append([line, usd or Decimal(), adjustment, start, reached, is_total])
    return Rows(["line", "usd", "adjustment_usd", "from_usd", "to_usd", "is_total"], rows)


def source(relation: str, month: dt.date, account: Account, *conditions: str) -> str:
    """SQL for the public rows behind a table of one account's month."""
    provider, name = map(literal, account)
    return of_month(relation, month, f"provider = {provider}", f"account = {name}", *conditions)


def of_month(relation: str, month: dt.date, *conditions: str) -> str:
    where = [f"month = {literal(month)}", *conditions]
    return f"select * from {relation}\nwhere " + "\n    and ".join(where)


def lines_source(day: dt.date, model: str | None, account: Account) -> str:
    """SQL for the bill's own lines of a day and model."""
    return of_month(
        "bill_lines",
        day.replace(day=1),
        f"provider = {literal(account[0])}",
        f"account in ({', '.join(map(literal, account[1].split(' + ')))})",
        months.narrowed_to(day, model),
        "kind <> 'estimate' and line_type <> 'other'",
    )


def files(month: dt.date | None) -> str:
    """SQL for the imports, or those with days in `month`, oldest first."""
    first = f"date {literal(month)}" if month else None
    where = f"where first_day <= last_day({first}) and last_day >= {first}\n" if first else ""
    return f"select * from bill_imports\n{where}order by imported_at"
