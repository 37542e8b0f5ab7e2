"""Decides which account's days an import speaks for, seeing the imports drafted before it."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import duckdb
import polars as pl

from specmeter.warehouse.engine import model
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.finance import ledgers, overlap
from specmeter.warehouse.finance.overlap import Account, Cell, Day, Overlap
from specmeter.warehouse.rows import usd

_CELLS = """
select
    import_id, provider, account, month, day, workspace, api_key, model, token_kind,
    line_type in ('usage', 'tool_fee', 'other') as is_usage,
    if(is_usage, last_day, day) as until,
    sum(billed_usd) as usd,
    sum(tokens) as tokens,
    coalesce(sum(rounding_usd), 0) as steps
from {lines}
group by all
"""
_CELL = """
format, month, day, until, workspace, api_key, model, token_kind, is_usage,
coalesce(if(kind = 'usage', tokens, usd), 0), cast(steps as decimal(28, 12)) * 0.5 + 0.000001
"""
_DRAFTED = f"""
create temp view imports as from ledger_bill_imports() union all from new_bill_imports;
create temp view claims as from ledger_bill_claims() union all from new_bill_claims;
create temp table cells as {_CELLS.format(lines="ledger_bill_lines()")};
create temp view days as {model("public/bill_days").replace("ledger_bill_claims()", "claims")};
create temp view standing as
    select cells.*, kind, format
    from cells
    semi join days
        on (cells.import_id, cells.provider, cells.account, cells.month, cells.day)
        = (days.import_id, days.provider, days.account, days.month, days.day)
        and cells.workspace is not distinct from days.workspace
    inner join imports using (import_id)
"""


class Claims:
    """Drafts rows of the ledgers `bill_imports` and `bill_claims`."""

    def __init__(self, snapshot: duckdb.DuckDBPyConnection) -> None:
        self._snapshot = snapshot
        ledgers.draft(snapshot, "bill_imports", "bill_claims")
        snapshot.execute(_DRAFTED)

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self._snapshot.execute(sql, parameters).fetchall()

    def add_lines(self, lines: str) -> None:
        """Take note of a new import's lines, under the accounts that its file names."""
        self.rows(f"insert into cells {_CELLS.format(lines=lines)}")

    def place(
        self, import_id: str, provider: str, named: str, days: Sequence[dt.date], given: str | None
    ) -> tuple[str, list[str]]:
        """Claim the days of the lines under `named`, or "". Gives the account and some notes."""
        kind, cells = self._own(import_id, provider, named)
        months = {cell.month for cell in cells}
        # A day belongs to this invoice unless only its late usage does.
        is_late = any(cell.day.replace(day=1) != cell.month for cell in cells)
        covered = {(cell.month, cell.day) for cell in cells} | {
            (day.replace(day=1), day) for day in days if not is_late or day.replace(day=1) in months
        }
        account = given or self._whose(provider, named, kind, cells, covered)
        met = Overlap(cells, covered, self._standing(provider, account, kind))
        if not given and (met.seems_filtered() or (not named and met.is_by_workspace())):
            raise SpecmeterError(
                "It lacks usage that an earlier import has for the same days, as a filtered "
                f"export would. Pass --account {account} to replace what it covers, or --account "
                "with a new name for a second organisation."
            )
        self.rows(
            "update cells set account = $4 where (import_id, provider, account) = ($1, $2, $3)",
            *(import_id, provider, named, account),
        )
        return account, self._claim(import_id, provider, account, named or None, kind, cells, met)

    def restore(self, import_id: str) -> list[str]:
        """Claim an import's days again."""
        notes = []
        for provider, account, named, days in self.rows(
            "select provider, account, max(named_as), list(distinct [month, day]) "
            "from claims where import_id = $1 group by all",
            import_id,
        ):
            kind, cells = self._own(import_id, provider, account)
            met = Overlap(cells, map(tuple, days), self._standing(provider, account, kind))
            notes += self._claim(import_id, provider, account, named, kind, cells, met)
        return notes

    def remove(self, import_id: str) -> None:
        """Withdraw an import's claims, which lets those that it replaced stand again."""
        self.rows(
            "insert into new_bill_claims select * replace ($2 as step, true as is_removal) "
            "from claims where import_id = $1 limit 1",
            *(import_id, self._next_step()),
        )

    def _own(self, import_id: str, provider: str, account: str) -> tuple[str, list[Cell]]:
        ((kind,),) = self.rows("select kind from imports where import_id = $1", import_id)
        own = self.rows(
            f"select {_CELL} from cells inner join imports using (import_id) "
            "where import_id = $1 and provider = $2 and account = $3",
            *(import_id, provider, account),
        )
        return kind, list(map(Cell._make, own))

    def _standing(self, provider: str, account: str, kind: str) -> list[Cell]:
        """A typed line replaces nothing."""
        found = self.rows(
            f"select {_CELL} from standing "
            "where provider = $1 and account = $2 and kind = $3 and kind <> 'typed'",
            *(provider, account, kind),
        )
        return list(map(Cell._make, found))

    def _whose(
        self, provider: str, named: str, kind: str, cells: Sequence[Cell], days: set[Day]
    ) -> str:
        """The account of lines that a file gives to `named`, when the user has not said."""
        known = self.rows(
            """
            select account, coalesce(list(distinct named_as) filter (named_as is not null), [])
            from claims semi join (from days where provider = $1) using (provider, account, kind)
            where kind <> 'typed' and (kind = 'estimate') = ($2 = 'estimate')
            group by account
            """,
            *(provider, kind),
        )
        for account, names in known:
            if named in (account, *names):
                return str(account)
        # An account that files have called something else is another one.
        possible = {
            account: Account(
                self._senders(provider, account),
                Overlap(cells, days, self._standing(provider, account, kind)),
            )
            for account, names in known
            if not (named and names)
        }
        senders = {name for cell in cells for name in (cell.workspace, cell.api_key) if name}
        return overlap.whose(named, senders, possible)

    def _senders(self, provider: str, account: str) -> set[str]:
        found = self.rows(
            "select distinct unnest([workspace, api_key]) from standing "
            "where provider = $1 and account = $2",
            *(provider, account),
        )
        return {name for (name,) in found if name}

    def _claim(
        self,
        import_id: str,
        provider: str,
        account: str,
        named: str | None,
        kind: str,
        cells: Sequence[Cell],
        met: Overlap,
    ) -> list[str]:
        is_whole_day = not met.is_by_workspace()
        spaces = {cell.workspace for cell in cells}
        claimed = {(cell.month, cell.day, cell.workspace) for cell in cells} | {
            (*day, space)
            for day in met.claimed_days()
            for space in ([None] if is_whole_day else spaces)
        }
        schema = {"month": pl.Date, "day": pl.Date, "workspace": pl.String}
        self._snapshot.register("claimed", pl.DataFrame(list(claimed), schema, orient="row"))
        self.rows(
            "insert into new_bill_claims select $1, $2, $3, $4, $5, $6, *, $7, false from claimed",
            *(self._next_step(), import_id, provider, account, named, kind, is_whole_day),
        )
        lost = [cell for cell in met.old if is_whole_day or cell.workspace in spaces]
        return [_replaced(lost, account, kind)] if lost else []

    def _next_step(self) -> int:
        step: int = self.rows("select coalesce(max(step), 0) + 1 from claims")[0][0]
        return step


def _replaced(lost: Sequence[Cell], account: str, kind: str) -> str:
    first, last = min(cell.day for cell in lost), max(cell.last_day for cell in lost)
    what = "usage" if kind == "usage" else f"${usd(sum((c.size for c in lost), Decimal()), 2)}"
    if any(not cell.is_usage for cell in lost):
        what += " (credits, tax or fees among it)"
    return f"It replaces {what} of account {account}, {first} to {last}, which can be restored."
