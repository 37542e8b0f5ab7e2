"""Where the user is: the filters and what is open. All of it lives in the URL."""

import datetime as dt
import functools
import zoneinfo
from collections.abc import Mapping
from typing import Any

import streamlit as st

from specmeter.dashboard import data, words
from specmeter.warehouse.dimensions import COLUMNS
from specmeter.warehouse.reports import Filters
from specmeter.warehouse.views import spend

Row = Mapping[str, Any]

_DIMENSIONS = ("spec", "agent", "model", "team")
_OPENED = ("open", "cause", "scenario", "server", "tool", "gate", "owasp")
_EARLIEST, _LATEST = dt.date(1970, 1, 1), dt.date(2200, 1, 1)


def filter_bar() -> None:
    days, *boxes, zone_box = st.columns([2.45, 2.1, 1.8, 2, 1.5, 1.6])
    zone = zone_box.selectbox("Time zone", _zones(), key="tz", bind="query-params")
    today = dt.datetime.now(zoneinfo.ZoneInfo(zone)).date()
    days.date_input(
        "Days",
        value=[],
        min_value=_EARLIEST,
        max_value=_LATEST,
        key="days",
        format="YYYY-MM-DD",
        quick_select_options=_presets(today),
        bind="query-params",
    )
    for box, dimension in zip(boxes, _DIMENSIONS, strict=True):
        box.multiselect(
            words.label(COLUMNS[dimension]),
            [name for (name,) in data.query(spend.names(dimension)).rows.rows],
            key=dimension,
            placeholder="All",
            accept_new_options=True,
            select_all=False,
            bind="query-params",
        )


def filters() -> Filters:
    days = st.session_state["days"] or [None]
    patterns = [(name, each) for name in _DIMENSIONS for each in st.session_state[name]]
    return Filters(days[0], days[-1], zone(), patterns)


def zone() -> str:
    return str(st.session_state["tz"])


def clear_filters() -> None:
    st.session_state.update({name: [] for name in ("days", *_DIMENSIONS)})


def go(page: str, **parameters: str) -> None:
    """From a click's callback: open `page`, with the filters as they are."""
    st.session_state["going"] = page, parameters


def follow_click(current: str) -> None:
    if going := st.session_state.pop("going", None):
        page, parameters = going
        # The parameters enter the browser's history while the old page's address still stands.
        # With that page's own among them, Back returns to what was open there.
        kept = {key: st.query_params[key] for key in _OPENED if key in st.query_params}
        st.switch_page(
            f"views/{page}.py", query_params=(kept if page != current else {}) | parameters
        )


def opened(**parameters: str) -> dict[str, str | None]:
    """By column, the values of those of these URL parameters that are set. Empty means NULL."""
    given = st.query_params
    return {column: given[key] or None for column, key in parameters.items() if key in given}


def open_spec(row: Row) -> None:
    """An empty name opens what has no SPEC."""
    if row.get("is_folded"):
        go("specs")
    else:
        go("specs", open=row["spec_id"] or "")


def open_conversation(row: Row) -> None:
    if row["conversation_id"]:
        go("conversation", id=row["conversation_id"])


def open_call(row: Row) -> None:
    if call_id := row.get("call_id") or next(iter(row.get("call_ids") or []), None):
        go("conversation", call=call_id)


def open_tool(row: Row) -> None:
    if not row.get("is_folded"):
        go("tools", server=row["mcp_server"] or "", tool=row["tool"] or "")


def open_server(row: Row) -> None:
    go("tools", server=row["mcp_server"] or "")


def open_gate(row: Row) -> None:
    go("agents", gate=row["gate"] or "", owasp=row["owasp_class"] or "")


def narrow(row: Row) -> None:
    """Keep only the days, or the agent, model and team, of a row or bar."""
    if row.get("is_folded"):
        return
    if start := row.get("week"):
        st.session_state["days"] = (start, start + dt.timedelta(days=6))
    elif start := row.get("day") or row.get("hour"):
        st.session_state["days"] = (dt.date(start.year, start.month, start.day),) * 2
    else:
        st.session_state.update(
            {key: [row[key]] for key in ("agent", "model", "team") if row.get(key)}
        )


def narrow_to_specs(row: Row) -> None:
    narrow(row)
    go("specs")


@functools.cache
def _zones() -> list[str]:
    return ["UTC", *sorted(zoneinfo.available_timezones() - {"UTC", "localtime"})]


def _presets(today: dt.date) -> dict[str, Any]:
    first = today.replace(day=1)
    end_of_last = first - dt.timedelta(days=1)
    return {
        "Today": (today, today),
        "Last 7 days": (today - dt.timedelta(days=6), today),
        "Last 30 days": (today - dt.timedelta(days=29), today),
        "This month": (first, today),
        "Last month": (end_of_last.replace(day=1), end_of_last),
    }
