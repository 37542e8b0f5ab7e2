"""Keeps the ledger that hooks read in step with the warehouse, and starts the webhook.

Files of usage never change, so each update adds the new ones and takes off those that were
replaced. Its cost follows the batch, not the history.
"""

import datetime as dt
import functools
import logging
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import duckdb

from specmeter.instrumentation.budgets import rules, webhook
from specmeter.instrumentation.budgets.rules import Account
from specmeter.instrumentation.budgets.stores import Ledger, Notes
from specmeter.warehouse.budgets import accounts
from specmeter.warehouse.engine import OFFLINE, literal, over, parquet
from specmeter.warehouse.home import Home
from specmeter.warehouse.settings import Settings
from specmeter.warehouse.store import manifest
from specmeter.warehouse.store.files import opens

log = logging.getLogger(__name__)

_CONVERSATIONS = Path(__file__).with_name("conversations.sql").read_text(encoding="utf-8")
_RETRY_SECONDS = 5
_MAX_INTEGER = 2**63 - 1


class Spending:
    """Only the holder of the home's lock may make one."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._ledger = Ledger(home.path)
        self._stamp: object = None
        self._sender: subprocess.Popen[bytes] | None = None
        self._retry_at = 0.0
        self._complaint = ""

    def update(self, settings: Settings) -> None:
        """Called by the loader after each publication, and about once a second. Never raises."""
        if time.monotonic() < self._retry_at:
            return
        try:
            self._update(settings)
        except Exception as error:
            if str(error) != self._complaint:
                log.error("Budgets do not see the latest spend: %s", error)
            else:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._stamp, self._complaint = None, str(error)

    def _update(self, settings: Settings) -> None:
        zone, status = settings.budgets.time_zone, self._home.manifest.stat()
        stamp = status.st_ino, status.st_mtime_ns, status.st_size, zone, settings.budget
        if stamp != self._stamp or not self._ledger.path.exists():
            with self._ledger as ledger:
                changed = self._follow(ledger, zone)
                self._note_crossings(ledger, changed, rules.parse(settings.budget), zone)
            self._stamp = stamp
        is_sending = self._sender and self._sender.poll() is None
        if settings.budgets.webhook and not is_sending and webhook.is_due(self._home.path):
            # A process, so that neither loading nor the end of an import waits for it.
            self._sender = subprocess.Popen(
                [sys.executable, "-P", "-m", webhook.__name__, self._home.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    @functools.cached_property
    def _engine(self) -> duckdb.DuckDBPyConnection:
        return duckdb.connect(config={**OFFLINE, "temp_directory": ""})

    def _follow(self, ledger: Ledger, zone: str) -> list[Account]:
        """Bring the ledger up to the manifest. Gives the accounts that changed."""
        listed, sql = manifest.load(self._home), ledger.sql
        wanted = {(name, kind, zone) for kind in ("usage", "calls") for name in listed.parts(kind)}
        held = set(sql.execute("select * from sources"))
        if wanted == held:
            return []
        gone = [name for name, kind, _ in held - wanted if kind == "usage"]
        is_afresh = any(each[2] != zone for each in held) or not all(
            opens(self._home.data / name) for name in gone
        )
        if is_afresh:
            held, gone = set(), []
        new = {kind: [n for n, k, _ in wanted - held if k == kind] for kind in ("usage", "calls")}
        now = dt.datetime.now(dt.UTC)
        changes = self._changes({1: new["usage"], -1: gone}, zone, now)
        conversations = self._conversations(new["calls"], listed.tables.get("prices"), now)

        sql.executescript("pragma cache_spill = off; begin immediate; delete from sources")
        if is_afresh:
            sql.execute("delete from spend")
        sql.executemany("insert into sources values (?, ?, ?)", wanted)
        sql.executemany(
            f"""insert into spend values (?, ?, ?, ?, ?, ?, ?, {time.time()})
                on conflict do update set nanos = nanos + excluded.nanos,
                    tokens = tokens + excluded.tokens, changed_at = excluded.changed_at,
                    unpriced_tokens = unpriced_tokens + excluded.unpriced_tokens""",
            changes,
        )
        sql.executemany(
            """insert into conversations values (?, ?, ?, ?, ?)
                on conflict do update set called_at = excluded.called_at, spec = excluded.spec,
                    team = excluded.team, read_ratio = coalesce(excluded.read_ratio, read_ratio)
                where excluded.called_at >= called_at""",
            conversations,
        )
        self._sweep(ledger, rules.today(zone, now), now)
        sql.execute("commit")
        return [Account(*row[:4]) for row in changes]

    def _changes(
        self, files: dict[int, list[str]], zone: str, now: dt.datetime
    ) -> list[tuple[str, str, str, str, int, int, int]]:
        parts = [
            f"select {sign} as sign, * from {self._scan(names)}"
            for sign, names in files.items()
            if names
        ]
        if not parts:
            return []
        sums = [
            f"greatest(least({name}, {_MAX_INTEGER}), -{_MAX_INTEGER})::bigint"
            for name in ("nanos", "tokens", "unpriced_tokens")
        ]
        return self._engine.execute(
            f"""select kind, name, agent, period, {", ".join(sums)}
                from ({accounts.select(f"({' union all '.join(parts)})", zone, now)})
                where nanos <> 0 or tokens <> 0 or unpriced_tokens <> 0"""
        ).fetchall()

    def _conversations(
        self, files: list[str], prices: str | None, now: dt.datetime
    ) -> list[tuple[object, ...]]:
        if not files or not prices:
            return []
        since = f"timestamp {literal(now.replace(tzinfo=None) - accounts.RECENT)}"
        select = _CONVERSATIONS.replace("$since", since)
        inputs = {"calls": self._scan(files), "prices": self._scan([prices])}
        return self._engine.execute(over(select, **inputs)).fetchall()

    def _scan(self, names: Iterable[str]) -> str:
        return parquet(self._home.data / name for name in names)

    def _sweep(self, ledger: Ledger, today: str, now: dt.datetime) -> None:
        """Once a day, forget the periods and conversations that are over."""
        with Notes(self._home.path) as notes:
            if not notes.is_new("swept", today):
                return
            notes.sweep()
        ledger.sql.execute(
            "delete from spend where period <> '' and period < substr(?, 1, length(period))",
            [today],
        )
        ledger.sql.execute(
            "delete from conversations where called_at < ?", [(now - accounts.RECENT).timestamp()]
        )

    def _note_crossings(
        self, ledger: Ledger, changed: list[Account], budgets: list[rules.Budget], zone: str
    ) -> None:
        """Those of the home's budgets. Hooks and guards note those of a repository's."""
        with Notes(self._home.path) as notes:
            if is_new := notes.get("budgets")[0] != repr(budgets):
                everything = ledger.sql.execute("select kind, name, agent, period from spend")
                changed = [Account(*row) for row in everything]
            crossed = [
                (standing, spend.changed_at)
                for budget, covered in rules.pairs(budgets, changed, rules.today(zone))
                for account in covered
                for spend in [ledger.spend(account)]
                if (standing := spend.against(account, budget.unit, budget.limit)).level
            ]
            if crossed or is_new:
                notes.sql.execute("begin immediate")
                for standing, changed_at in crossed:
                    notes.cross(standing, changed_at)
                notes.put(repr(budgets), "budgets")
                notes.sql.execute("commit")
