"""Query results, kept until the loader publishes again."""

import datetime as dt
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import duckdb
import streamlit as st

from specmeter.warehouse import reader
from specmeter.warehouse.engine import model
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows

POLL_SECONDS = 5
# Well within the time for which the loader keeps the files of an old snapshot.
_SNAPSHOT_SECONDS = 600


class Result(NamedTuple):
    rows: Rows
    # None where the rows are not from the warehouse.
    sql: str | None = None

    @property
    def row(self) -> dict[str, Any]:
        """The only row, or an empty one."""
        return next(iter(self.rows.records()), {})

    @property
    def value(self) -> Any:
        return next(iter(self.row.values()), None)


def query(sql: str) -> Result:
    """The result of `sql`; no rows while the loader has yet to publish."""
    return Result(_rows(sql, st.session_state["edition"]), sql)


def computed[T](compute: Callable[..., T], *arguments: object) -> T:
    """`compute(home, *arguments)`, for a library function that opens the warehouse itself."""
    if not (edition := st.session_state["edition"]):
        raise SpecmeterError("The warehouse is not ready yet. This page fills in once it is.")
    key = f"{compute.__module__}.{compute.__qualname__}{arguments!r}"
    return cast(T, _computed(key, edition, lambda: compute(Home.default(), *arguments)))


def last_step(name: str) -> str:
    """The query that ends a repricing, for people to read."""
    return (
        "-- The last step. It reads temporary tables in which specmeter has priced the calls\n"
        f"-- again, so it does not run by itself.\n{model(f'queries/{name}')}"
    )


def now() -> dt.datetime:
    """The end of the current minute, so that a query of the present can be kept that long."""
    return dt.datetime.now(dt.UTC).replace(second=0, microsecond=0) + dt.timedelta(minutes=1)


def take_latest() -> None:
    """Fix the snapshot for this drawing of the page, so that its figures agree."""
    st.session_state.update(edition=_edition(), is_drawing=True)


@st.fragment(run_every=POLL_SECONDS)
def rerun_on_new_data() -> None:
    """Draw the page again when there is something new. The user's choices stay."""
    # A busy loader publishes all the time, and must not keep a page from being finished.
    if not st.session_state.pop("is_drawing", False) and _edition() != st.session_state["edition"]:
        st.rerun()


def _edition() -> int:
    path = Home.default().warehouse
    return path.stat().st_mtime_ns if path.exists() else 0


@st.cache_resource(max_entries=2, ttl=_SNAPSHOT_SECONDS, show_spinner=False)
def _snapshot(edition: int) -> duckdb.DuckDBPyConnection:
    connection = reader.connect(Home.default())
    # The files never change, and reading their footers is much of a small query's time.
    connection.execute("set global parquet_metadata_cache = true")
    return connection


@st.cache_resource(max_entries=256, ttl=_SNAPSHOT_SECONDS, show_spinner=False)
def _rows(sql: str, edition: int) -> Rows:
    if not edition:
        return Rows([], [])
    with _snapshot(edition).cursor() as cursor:
        return reader.fetch(cursor.execute("use warehouse"), sql)


@st.cache_resource(max_entries=32, ttl=_SNAPSHOT_SECONDS, show_spinner=False)
def _computed(key: str, edition: int, _compute: Callable[[], object]) -> object:
    return _compute()
