"""Query results, kept until the loader publishes again."""

import streamlit as st

from specmeter.warehouse import reader
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows

_POLL_SECONDS = 5


def rows(sql: str) -> Rows:
    """The result of `sql`; no rows while the loader has yet to publish."""
    edition = _edition()
    return _rows(sql, edition) if edition else Rows([], [])


def rerun_on_new_data() -> None:
    """Draw the page again when there is something new. The user's choices stay."""
    _watch(_edition())


def _edition() -> tuple[str, int] | None:
    path = Home.default().warehouse
    return (str(path), path.stat().st_mtime_ns) if path.exists() else None


@st.cache_data(max_entries=64, show_spinner=False)
def _rows(sql: str, edition: tuple[str, int]) -> Rows:
    return reader.query(Home.default(), sql)


@st.fragment(run_every=_POLL_SECONDS)
def _watch(shown: tuple[str, int] | None) -> None:
    if _edition() != shown:
        st.rerun()
