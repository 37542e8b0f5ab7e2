"""What has been read of each file, for each destination.

It is kept in SQLite so that a hook's import, the server's and a user's can run side by side, each
writing only the rows that it changed. Losing it costs one more reading and changes no total.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from specmeter.collector.transcripts.files import Cursor
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home

_SCHEMA = """
create table if not exists cursors (
    destination text, path blob, stamp text, kind text, cursor blob,
    primary key (destination, path)
)
"""


def stamp(status: os.stat_result) -> str:
    """What changes when a file does."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


class Cursors:
    """One destination's cursors. The home's own inbox is the destination ''."""

    def __init__(self, home: Home, destination: str = "") -> None:
        self._path = home.path / "cursors.sqlite"
        self._destination = destination

    def known(self) -> dict[str, tuple[str, str]]:
        """For each file, its stamp when it was last read to the end, and its kind."""
        with self._open() as database:
            query = "select path, stamp, kind from cursors where destination = ?"
            rows = database.execute(query, [self._destination])
            return {os.fsdecode(path): (stamp, kind) for path, stamp, kind in rows}

    def load(self, paths: Iterable[str]) -> list[Cursor | None]:
        with self._open() as database:
            query = "select cursor from cursors where destination = ? and path = ?"
            keys = ((self._destination, os.fsencode(path)) for path in paths)
            rows = [database.execute(query, key).fetchone() or [b"null"] for key in keys]
        decoder = msgspec.json.Decoder(Cursor | None)
        return [decoder.decode(row[0]) for row in rows]

    def save(self, files: Iterable[tuple[str, str, str, Cursor | None]]) -> None:
        """Keep each file's stamp, kind and cursor. Call this once its records are safe."""
        rows = (
            (self._destination, os.fsencode(path), stamp, kind, msgspec.json.encode(cursor))
            for path, stamp, kind, cursor in files
        )
        with self._open() as database:
            database.executemany("replace into cursors values (?, ?, ?, ?, ?)", rows)

    def forget(self, paths: Iterable[str]) -> None:
        keys = ((self._destination, os.fsencode(path)) for path in paths)
        with self._open() as database:
            database.executemany("delete from cursors where destination = ? and path = ?", keys)

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        # A group that may read the warehouse can enter the home.
        self._path.touch(0o600)
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(_SCHEMA)
                yield database
        except sqlite3.Error as error:
            raise SpecmeterError(
                f"{self._path}: {error}. It is safe to delete; nothing will be counted twice."
            ) from error
