"""How results look. Names from telemetry go only where Streamlit treats them as plain text."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st

from specmeter.warehouse import schema
from specmeter.warehouse.rows import Rows, usd

# Column -> its label and number format. Columns that are not listed are only in the download.
_COLUMNS = {
    "spec_id": ("SPEC", None),
    "agent": ("Agent", None),
    "cost_usd": ("Cost", "dollar"),
    "calls": ("Calls", "localized"),
    "uncached_input_tokens": ("Input", "localized"),
    "cache_read_tokens": ("Cache read", "localized"),
    "cache_write_tokens": ("Cache write", "localized"),
    "output_tokens": ("Output", "localized"),
    "cache_hit_ratio": ("Cache hit ratio", "percent"),
    "unpriced_tokens": ("Unpriced tokens", "localized"),
}
_UNKNOWN = {"spec_id": "(unattributed)", "agent": "(no agent)"}
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999"]


def how_to_connect() -> None:
    st.info("No usage yet. This page fills in as soon as some arrives.")
    st.code(
        "specmeter import             # your coding agents' history\n"
        "specmeter setup claude-code  # live telemetry; also codex and gemini\n"
        "specmeter run --spec SPEC-AUTH-001 -- python agent.py",
        language="bash",
    )


def metrics(row: Mapping[str, Any], columns: Sequence[str]) -> None:
    for place, column in zip(st.columns(len(columns)), columns, strict=True):
        place.metric(_COLUMNS[column][0], _spelled(row[column]), help=_help(column), border=True)


def stacked_cost(rows: Rows, bars: str, colours: str) -> None:
    """A bar for each value of the column `bars`, in the order of the rows."""
    frame = _frame(rows)
    bar, colour, cost = (_COLUMNS[column][0] for column in (bars, colours, "cost_usd"))
    chart = alt.Chart(frame, height=alt.Step(24)).mark_bar()
    chart = chart.encode(
        alt.X("cost_usd:Q", title=f"{cost} (USD)", axis=alt.Axis(format="$,.2~f")),
        alt.Y(f"{bars}:N", title=None, sort=None, axis=alt.Axis(labelLimit=260)),
        alt.Color(f"{colours}:N", title=colour, scale=alt.Scale(range=_PALETTE)),
        tooltip=[
            alt.Tooltip(f"{bars}:N", title=bar),
            alt.Tooltip(f"{colours}:N", title=colour),
            alt.Tooltip("cost_usd:Q", title=cost, format="$,.2f"),
        ],
    )
    st.altair_chart(chart, width="stretch")


def table(rows: Rows, name: str) -> None:
    """A sortable table, and its exact values as a download."""
    config = {
        column: st.column_config.NumberColumn(label, help=_help(column), format=number_format)
        if number_format
        else st.column_config.TextColumn(label, help=_help(column))
        for column, (label, number_format) in _COLUMNS.items()
        if column in rows.columns
    }
    st.dataframe(_frame(rows)[list(config)], column_config=config, hide_index=True)
    st.download_button("Download CSV", rows.to_csv, f"{name}.csv", "text/csv", on_click="ignore")


def _frame(rows: Rows) -> pd.DataFrame:
    # Charts and grids draw floats. Every sum was made before this, in decimals.
    drawn = [[float(v) if isinstance(v, Decimal) else v for v in row] for row in rows.rows]
    return pd.DataFrame(drawn, columns=list(rows.columns)).fillna(_UNKNOWN)


def _spelled(value: object) -> str:
    match value:
        case Decimal():
            return f"${usd(value)}"
        case float():
            return f"{value:.1%}"
        case int():
            return f"{value:,}"
    return "unknown"


def _help(column: str) -> str:
    return schema.relation("spec_usage").column_comments[column]
