"""Figures, tables and messages.

Names from telemetry go only where Streamlit takes them as plain text: `st.text`, `st.code`,
cells, options and charts. Titles, labels, captions and `st.info` are Markdown, and are ours alone.
"""

import datetime as dt
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specmeter.dashboard import data, place, words
from specmeter.dashboard.data import Result
from specmeter.dashboard.place import Row
from specmeter.warehouse import reports
from specmeter.warehouse.reports import Filters
from specmeter.warehouse.views import flat_plans, spend

Opener = Callable[[Row], None]

_ROW_PIXELS = 35


def usage_or_stop() -> tuple[Filters, str]:
    """The filters, and the period in which to draw them. With no usage, say so and end the page."""
    filters = place.filters()
    extent = data.query(spend.extent(filters)).row
    if not extent.get("first_at"):
        if data.query("from spec_usage limit 1").row:
            st.info("No usage matches these filters.", icon=":material/filter_alt_off:")
            st.button("Clear the filters", on_click=place.clear_filters)
        else:
            how_to_connect()
        st.stop()
    return filters, spend.period(**extent)


def how_to_connect() -> None:
    with st.card("No usage yet", caption="This page fills in as soon as some arrives."):
        for purpose, command in {
            "Read your coding agents' history": "specmeter import",
            "Connect Claude Code; also `codex` and `gemini`": "specmeter setup claude-code",
            "Meter your own agent": "specmeter run --spec SPEC-AUTH-001 -- python agent.py",
            "Look around with simulated data": "specmeter demo",
        }.items():
            with st.container(gap="xxsmall"):
                st.markdown(purpose)
                st.code(command, language=None)


def text(style: str, key: str, lines: Iterable[str]) -> None:
    """Plain text in a style of style.css: heading, strong or quiet."""
    if joined := "\n".join(lines):
        st.container(key=f"{style}_{_slug(key)}").text(joined)


def heading(name: str, back: str, page: str) -> None:
    """The name of what is open, and the way back to the list on `page`."""
    with st.container(horizontal=True, vertical_alignment="center"):
        text("heading", page, [name])
        st.button(back, icon=":material/arrow_back:", on_click=place.go, args=[page])


def measure(filters: Filters) -> str:
    """`cost_usd`, or `list_usd` where flat plans cover all that passes the filters."""
    return flat_plans.measure(data.query(reports.gaps(filters)).row)


def caveats(gaps: Result) -> None:
    """What the row of `reports.gaps` leaves out or assumes."""
    if (shown := flat_plans.measure(gaps.row)) == "cost_usd":
        said = reports.caveats(gaps.row)
    else:
        total = data.query(flat_plans.valued(str(gaps.sql), shown)).row | {"plan_list_usd": None}
        said = ["Flat plans cover this usage, so it is shown at list price."]
        said += reports.caveats(total)
    text("quiet", "caveats", [" ".join(said)])


def problem(message: str) -> None:
    card = st.card("That did not work", icon=":material/error:", height="content", key="problem")
    card.text(message)


def metric(
    where: DeltaGenerator, row: Row, column: str, *, relation: str = "usage", **options: Any
) -> None:
    """One figure of `row`, which explains itself on hover."""
    defaults: dict[str, Any] = {
        "label": words.label(column),
        "help": words.explanation(column, relation),
    }
    value = words.markdown(words.spell(column, row.get(column), place.zone()))
    where.metric(value=value, border=True, height="stretch", **(defaults | options))


def aside(remark: str) -> dict[str, Any]:
    """The options of `metric` for a few words of our own under the figure."""
    return {"delta": words.markdown(remark), "delta_color": "off", "delta_arrow": "off"}


def metrics(row: Row, columns: Sequence[str], relation: str = "usage") -> None:
    for where, column in zip(st.columns(len(columns)), columns, strict=True):
        metric(where, row, column, relation=relation)


def panel(title: str, result: Result, caption: str | None, empty: str) -> DeltaGenerator | None:
    """A card that offers the rows as CSV and their SQL. None if there is nothing to draw in it."""
    card = st.card(title, caption=caption if result.rows.rows else None, key=f"card_{_slug(title)}")
    if not result.rows.rows:
        card.caption(empty)
        return None
    with card.header_extras:
        name = f"{_slug(title)}.csv"
        st.download_button(
            "CSV",
            result.rows.to_csv,
            name,
            "text/csv",
            key=name,
            on_click="ignore",
            type="tertiary",
        )
        if result.sql:
            sql = textwrap.dedent(result.sql).strip()
            st.popover("SQL", type="tertiary").code(sql, "sql", wrap_lines=True, width=720)
    return card


def table(
    title: str,
    result: Result,
    columns: Sequence[str] | None = None,
    *,
    relation: str = "usage",
    opens: Opener | None = None,
    caption: str | None = None,
    empty: str = "Nothing to show.",
    most: int = 10,
) -> None:
    """A sortable table of `columns`, `most` rows high. A click on a row calls `opens`."""
    if not (card := panel(title, result, caption, empty)):
        return
    values = dict(zip(result.rows.columns, zip(*result.rows.rows, strict=True), strict=True))
    shown = [column for column in columns or values if _is_worth_showing(column, values)]
    key = click_key(title)

    def clicked() -> None:
        for index, column in st.session_state[key].selection.cells:
            if column in shown:
                follow(opens, result.rows.records()[index])

    # A grid that gains the focus selects its first cell, so that one is a number and opens nothing.
    number = shown.pop(0) if shown[0] in ("turn", "rank") else None
    numbers = values[number] if number else range(1, len(result.rows.rows) + 1)
    config = {column: _config(column, values[column], relation) for column in shown}
    config["_index"] = st.column_config.NumberColumn(words.label(number or ""), width=48)

    card.dataframe(
        pd.DataFrame({column: _cells(column, values[column]) for column in shown}, list(numbers)),
        column_config=config,
        hide_index=not opens,
        # Half a row shows that there are more.
        height=int((min(len(result.rows.rows), most + 0.6) + 1) * _ROW_PIXELS),
        row_height=_ROW_PIXELS,
        placeholder="\N{EN DASH}",
        key=key,
        on_select=clicked if opens else "ignore",
        selection_mode="single-cell",
    )


def click_key(title: str) -> str:
    """A key that changes after each click, so that the same row can be clicked again."""
    return f"{_slug(title)}_{st.session_state.get('clicks', 0)}"


def follow(opens: Opener | None, row: Row) -> None:
    st.session_state["clicks"] = st.session_state.get("clicks", 0) + 1
    if opens:
        opens(row)


def _slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower())


def _is_worth_showing(column: str, values: Mapping[str, Sequence[Any]]) -> bool:
    """An empty caveat is not, nor a charge of nothing beside a value under flat plans."""
    is_covered = column.endswith("_usd") and any(values.get("plan_list_usd", ()))
    return any(values[column]) or not (is_covered or column.startswith(("unpriced_", "plan_")))


def _time_unit(milliseconds: Sequence[float | None]) -> tuple[str, int]:
    """The format for a column of durations, and the milliseconds in its unit."""
    longest = max(filter(None, milliseconds), default=0)
    return ("%,.1f min", 60_000) if longest > 600_000 else ("%,.2f s", 1000)


def _cells(column: str, values: Sequence[Any]) -> list[Any]:
    match next((value for value in values if value is not None), None):
        case int() | float() if column.endswith("_ms"):
            size = _time_unit(values)[1]
            return [None if value is None else value / size for value in values]
        case float() if words.is_share(column):
            return [None if value is None else value * 100 for value in values]
        case Decimal():
            # A grid draws floats. Every sum was made before this, in decimals.
            return [None if value is None else float(value) for value in values]
        case dt.datetime() if column.endswith("_at"):
            return [value and words.local(value, place.zone()) for value in values]
    return [words.name(column, value) for value in values]


def _config(column: str, values: Sequence[Any], relation: str) -> Any:
    known = [value for value in values if value is not None]
    label, hint = words.label(column), words.explanation(column, relation)
    match next(iter(known), None):
        case bool():
            return st.column_config.Column(label, help=hint)
        case dt.datetime():
            moment = "YYYY-MM-DD" if column == "day" else "YYYY-MM-DD HH:mm"
            return st.column_config.DatetimeColumn(label, help=hint, format=moment)
        case float() if column == "used_ratio":
            return st.column_config.ProgressColumn(label, help=hint, format="%.0f%%", max_value=100)
        case Decimal() if column in ("amount", "invoice_total"):
            spelling = "%,.2f"  # Their currency is in another column.
        case Decimal():
            # One tiny amount should not read as nothing, nor give a long ledger four places.
            is_small = any(0 < abs(value) < 0.01 for value in known) and max(known) < 10
            spelling = "$%,.4f" if is_small or "_per_call" in column else "dollar"
        case int() | float() if column.endswith("_ms"):
            spelling = _time_unit(values)[0]
        case float():
            spelling = "%.1f%%" if words.is_share(column) else "%,.2f"
        case int():
            spelling = "compact" if max(known) >= 10**9 else "%,d"
        case _:
            return st.column_config.Column(label, help=hint)
    return st.column_config.NumberColumn(label, help=hint, format=spelling)
