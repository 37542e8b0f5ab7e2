"""Reads the published warehouse, as any DuckDB client would."""

from collections.abc import Mapping, Sequence

import duckdb

from specmeter.warehouse.engine import OFFLINE, literal
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows

Parameters = Sequence[object] | Mapping[str, object]


def connect(home: Home) -> duckdb.DuckDBPyConnection:
    """A connection to the latest snapshot."""
    # Python shares one database among connections to a path, and that one would be stale.
    # Stored times are UTC without a zone; in any other zone, `hour > now()` would be hours off.
    connection = duckdb.connect(config=OFFLINE | {"TimeZone": "UTC"})
    refresh(connection, home)
    return connection


def refresh(connection: duckdb.DuckDBPyConnection, home: Home) -> None:
    """Move a connection on to the latest snapshot. Its temporary tables stay."""
    fetch(
        connection,
        "use memory; detach database if exists warehouse;"
        f"attach {literal(home.warehouse)} as warehouse (read_only); use warehouse",
    )


def fetch(connection: duckdb.DuckDBPyConnection, sql: str, parameters: Parameters = ()) -> Rows:
    """The result of `sql` on an open snapshot."""
    try:
        cursor = connection.execute(sql, parameters)
        if cursor is None or cursor.description is None:
            return Rows([], [])
        return Rows([column[0] for column in cursor.description], cursor.fetchall())
    except duckdb.Error as error:
        raise SpecmeterError(str(error)) from error


def query(home: Home, sql: str, parameters: Parameters = ()) -> Rows:
    """The result of `sql` on the latest snapshot."""
    with connect(home) as connection:
        return fetch(connection, sql, parameters)
