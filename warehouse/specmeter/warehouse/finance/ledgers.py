"""Adding to the ledgers of finance, one decision at a time."""

import contextlib
import datetime as dt
from collections.abc import Callable, Iterator, Mapping

import duckdb
import filelock

from specmeter.warehouse import jobs, reader, subjects
from specmeter.warehouse.engine import literal
from specmeter.warehouse.home import Home

Submit = Callable[[jobs.Job], None]
"""Has a job done, and returns once its result is queryable."""


@contextlib.contextmanager
def deciding(home: Home) -> Iterator[duckdb.DuckDBPyConnection]:
    """A snapshot that no other decision can overtake."""
    with filelock.FileLock(home.path / "finance.lock"), reader.connect(home) as snapshot:
        yield snapshot


def draft(snapshot: duckdb.DuckDBPyConnection, *ledgers: str) -> None:
    """Make an empty table `new_<ledger>` for each."""
    for ledger in ledgers:
        snapshot.execute(f"create temp table new_{ledger} as from ledger_{ledger}() limit 0")


def insert(snapshot: duckdb.DuckDBPyConnection, ledger: str, **row: object) -> None:
    values = ", ".join(f'${name} as "{name}"' for name in row)
    snapshot.execute(f"insert into new_{ledger} by name select {values}", row)


def append(
    home: Home, submit: Submit, snapshot: duckdb.DuckDBPyConnection, sources: Mapping[str, str]
) -> None:
    """Add to each ledger the rows of a relation, all or none."""
    paths = {ledger: jobs.attachment(home) for ledger in sources}
    for ledger, source in sources.items():
        columns = ", ".join(f'"{name}"' for name in subjects.LEDGERS[ledger])
        snapshot.execute(
            f"copy (select {columns} from {source}) to {literal(paths[ledger])} "
            "(format parquet, compression zstd, compression_level 1)"
        )
    submit(jobs.Append({ledger: path.name for ledger, path in paths.items()}))


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC).replace(tzinfo=None)
