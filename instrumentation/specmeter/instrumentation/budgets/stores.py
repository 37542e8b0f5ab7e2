"""Two small SQLite files in the home, for readers that cannot wait for DuckDB to be imported.

Both can be deleted. The ledger is made again from the warehouse; without the notes, warnings are
repeated and conversations count as new.
"""

import json
import sqlite3
import time
from pathlib import Path
from typing import Any, NamedTuple, Self

from specmeter.instrumentation.budgets.rules import THRESHOLDS, Account, Standing

_BUSY_SECONDS = 2
_KEPT_SECONDS = 60 * 86400


class Spend(NamedTuple):
    """An account's sums, and when the loader last changed them."""

    nanos: int = 0
    tokens: int = 0
    unpriced_tokens: int = 0
    changed_at: float = 0

    def against(self, account: Account, unit: str, limit: int) -> Standing:
        used = self.nanos if unit == "usd" else self.tokens
        return Standing(account, unit, limit, used, self.unpriced_tokens)


class _Store:
    FILE: str
    SCHEMA: str

    def __init__(self, home: Path) -> None:
        self.path = home / "budgets" / self.FILE

    def __enter__(self) -> Self:
        for folder in (self.path.parent.parent, self.path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.sql = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        try:
            self.sql.executescript(self.SCHEMA)
        except sqlite3.Error as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.sql.close()
        # Its subclasses, such as a lock that was not had in time, do not mean damage.
        if error is sqlite3.DatabaseError:
            self.path.unlink(missing_ok=True)


class Ledger(_Store):
    """Spend by account, which only the loader writes."""

    FILE = "ledger.sqlite"
    SCHEMA = """
        create table if not exists spend (
            kind, name, agent, period, nanos, tokens, unpriced_tokens, changed_at,
            primary key (kind, name, agent, period)
        ) without rowid;
        create table if not exists conversations (
            conversation primary key, called_at, spec, team, read_ratio
        ) without rowid;
        create table if not exists sources (file primary key, relation, zone) without rowid;
    """

    def spend(self, account: Account) -> Spend:
        found = self.sql.execute(
            "select nanos, tokens, unpriced_tokens, changed_at from spend"
            " where (kind, name, agent, period) = (?, ?, ?, ?)",
            account,
        )
        return Spend(*found.fetchone() or ())

    def latest_specs(self, most: int) -> dict[str, Spend]:
        """The sums of the SPECs that changed last; of those that changed together, the dearest."""
        found = self.sql.execute(
            "select name, nanos, tokens, unpriced_tokens, changed_at from spend"
            " where (kind, agent, period) = ('spec', '', '') and tokens + abs(nanos) > 0"
            " order by changed_at desc, nanos desc limit ?",
            [most],
        )
        return {name: Spend(*sums) for name, *sums in found}

    def latest_call(self, conversation: str) -> tuple[str | None, str | None, float | None]:
        """Of a coding agent's latest call: a SPEC stated for it, its team, and its read ratio."""
        found = self.sql.execute(
            "select spec, team, read_ratio from conversations where conversation = ?",
            [conversation],
        )
        return found.fetchone() or (None, None, None)


class Notes(_Store):
    """What has been seen and said, shared by all that watch budgets on this home."""

    FILE = "notes.sqlite"
    SCHEMA = """
        pragma synchronous = off;
        create table if not exists notes (key primary key, value, noted_at) without rowid;
        create table if not exists crossings (
            key, threshold, crossed_at, text, noted_at, due_at, primary key (key, threshold)
        ) without rowid;
        create index if not exists due on crossings (due_at) where due_at is not null;
    """

    def get(self, *key: object) -> tuple[Any, float]:
        """The value under `key` and when it was noted; None and 0 if there is none."""
        found = self.sql.execute("select value, noted_at from notes where key = ?", [repr(key)])
        value, noted_at = found.fetchone() or ("null", 0)
        return json.loads(value), noted_at

    def put(self, value: object, *key: object) -> None:
        self._write("replace", value, key)

    def is_new(self, *key: object, value: object = True) -> bool:
        """True for exactly one of all the callers that ever pass `key`."""
        return not self.get(*key)[1] and self._write("ignore", value, key)

    def cross(self, standing: Standing, changed_at: float) -> dict[int, float]:
        """When each threshold was reached. Of a new one, `changed_at` is the best that is known."""
        select = "select threshold, crossed_at from crossings where key = ?"
        known = dict(self.sql.execute(select, [standing.key]))
        for threshold in THRESHOLDS:
            if threshold <= standing.level and threshold not in known:
                known[threshold] = changed_at
                self.sql.execute(
                    "insert or ignore into crossings values (?, ?, ?, ?, ?, 0)",
                    [standing.key, threshold, changed_at, str(standing), time.time()],
                )
        return known

    def sweep(self) -> None:
        """Forget old conversations."""
        self.sql.execute("delete from notes where noted_at < ?", [time.time() - _KEPT_SECONDS])

    def _write(self, on_conflict: str, value: object, key: object) -> bool:
        row = repr(key), json.dumps(value), time.time()
        written = self.sql.execute(f"insert or {on_conflict} into notes values (?, ?, ?)", row)
        return written.rowcount == 1
