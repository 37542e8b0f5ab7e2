"""Each budget's use, burn rate and forecast. The terminal and the dashboard share it."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from specmeter.instrumentation.budgets import declared, rules
from specmeter.instrumentation.budgets.rules import Account, Budget, Standing
from specmeter.warehouse import dimensions, reader, reports, settings
from specmeter.warehouse.budgets import accounts
from specmeter.warehouse.engine import literal
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows, usd

COLUMNS = (
    *("budget", "spec_id", "agent", "period", "unit", "limit", "used", "used_ratio", "state"),
    *("burn_per_day", "forecast", "runs_out_at", "unpriced_tokens", "plan_usd"),
)
_STATES = {0: "ok", rules.WARN: "warning", rules.STOP: "stopping", rules.SPENT: "spent"}
_DAY = dt.timedelta(days=1)
_HORIZON_DAYS = 3650


def table(
    home: Home,
    repository: Path | None = None,
    *,
    specs: Sequence[str] = (),
    now: dt.datetime | None = None,
) -> Rows:
    """A row for each account under a budget of the home or of `repository`, the fullest first.

    Amounts are dollars or tokens, as `unit` says. `specs` keeps only the SPECs that fit one.
    """
    now, own = now or dt.datetime.now(dt.UTC), settings.load(home)
    added = declared.of_repository(str(repository.absolute()) if repository else "")
    if added.problem:
        raise SpecmeterError(added.problem)
    budgets, zone = [*rules.parse(own.budget), *added.budgets], own.budgets.time_zone
    if not budgets:
        return Rows(COLUMNS, [])
    today, rows = rules.today(zone, now), {}
    shapes = ", ".join(
        f"({literal(kind)}, {is_by_agent}, {literal(period)})"
        for kind, is_by_agent, period in {budget.shape(today) for budget in budgets}
    )
    select = accounts.select(_usage(budgets), zone, now)
    found = reader.query(home, f"from ({select}) where (kind, agent <> '', period) in ({shapes})")
    sums = {Account(*map(each.pop, Account._fields)): each for each in found.records()}
    for budget, covered in rules.pairs(budgets, sums, today):
        unused = Account(budget.kind, budget.pattern, budget.agent, budget.period(today))
        for account in covered or [unused]:
            fits = any(rules.matches(pattern, account.name) for pattern in specs)
            if not specs or (account.kind == "spec" and fits):
                row = _row(budget, account, sums.get(account, {}), now, _end(budget, today, zone))
                rows[account, budget.unit, budget.limit] = row
    ordered = sorted(rows.values(), key=lambda row: (-row["used_ratio"], row["budget"]))
    return Rows(COLUMNS, [[row[column] for column in COLUMNS] for row in ordered])


def brief(rows: Rows) -> Rows:
    """The table as people read it."""

    def amount(record: dict[str, Any], column: str) -> str | None:
        if (value := record[column]) is None:
            return None
        return f"${usd(value)}" if record["unit"] == "usd" else f"{value:,} tokens"

    amounts = ("used", "limit", "burn_per_day", "forecast")
    return Rows(
        ["budget", "state", "used_ratio", *amounts, "runs_out_at"],
        [
            [record["budget"], record["state"], record["used_ratio"]]
            + [amount(record, column) for column in amounts]
            + [record["runs_out_at"]]
            for record in rows.records()
        ],
    )


def caveats(rows: Rows) -> list[str]:
    """What `used` leaves out or takes at list price, in words."""
    in_dollars = [record for record in rows.records() if record["unit"] == "usd"]
    said = [
        f"{record['budget']} has also used {record['unpriced_tokens']:,} tokens with no price."
        for record in in_dollars
        if record["unpriced_tokens"]
    ]
    if any(record["plan_usd"] for record in in_dollars):
        said.append("Usage under a flat plan counts at list price.")
    return said


def _usage(budgets: list[Budget]) -> str:
    """All usage, without the distinctions that no budget makes: they are most of the work."""
    wanted = {budget.kind for budget in budgets} | {"agent" for budget in budgets if budget.agent}
    columns = {kind: dimensions.COLUMNS[kind] for kind in (*rules.OWNERS, "agent")}
    kept = ", ".join(
        f"{column if kind in wanted else 'null::text'} as {column}"
        for kind, column in columns.items()
    )
    return f"(select 1 as sign, * replace ({kept}) from usage_detail)"


def _row(
    budget: Budget,
    account: Account,
    sums: dict[str, Any],
    now: dt.datetime,
    end: dt.datetime | None,
) -> dict[str, Any]:
    measure = "nanos" if budget.unit == "usd" else "tokens"
    used, unpriced = sums.get(measure, 0), sums.get("unpriced_tokens", 0)
    standing = Standing(account, budget.unit, budget.limit, used, unpriced)
    now = reports.utc(now, "UTC")
    burn = 0.0
    if since := sums.get("recent_since"):
        # A first burst says little about the hours around it.
        shortest = dt.timedelta(hours=1) if budget.per == "day" else _DAY
        burn = sums[f"recent_{measure}"] / (max(now - since, shortest) / _DAY)
    runs_out_at = None
    if burn and 0 < (days := (budget.limit - used) / burn) < _HORIZON_DAYS:
        runs_out_at = (now + days * _DAY).replace(microsecond=0)

    def amount(value: int) -> Decimal | int:
        return Decimal(value) / rules.NANOS if budget.unit == "usd" else value

    return {
        "budget": str(account),
        "spec_id": account.name if account.kind == "spec" else None,
        "agent": account.agent or None,
        "period": account.period or None,
        "unit": budget.unit,
        "limit": amount(budget.limit),
        "used": amount(used),
        "used_ratio": used / budget.limit,
        "state": "unpriced"
        if standing.is_incomplete and not standing.level
        else _STATES[standing.level],
        "burn_per_day": amount(round(burn)),
        "forecast": end and amount(used + round(burn * ((end - now) / _DAY))),
        "runs_out_at": None if end and runs_out_at and runs_out_at >= end else runs_out_at,
        "unpriced_tokens": unpriced,
        "plan_usd": sums.get("plan_usd", Decimal()),
    }


def _end(budget: Budget, today: str, zone: str) -> dt.datetime | None:
    """When the budget starts again."""
    day = dt.datetime.fromisoformat(today)
    ends = {"day": day + _DAY, "month": (day.replace(day=1) + 31 * _DAY).replace(day=1)}
    return reports.utc(ends[budget.per], zone) if budget.per else None
