"""Every piece of advice, ranked by money."""

import streamlit as st

from specmeter.dashboard import data, parts, place, show
from specmeter.warehouse import findings

SHOWN = 6

filters, _ = show.usage_or_stop()
ranked = data.query(findings.ranked(filters, 1000, totals=True))
if ranked.row:
    left, right = st.columns(2)
    measure = show.measure(filters)
    note = {} if measure == "cost_usd" else show.aside("At list price")
    parts.avoidable(left, ranked, measure, **note)
    show.metric(right, ranked.row, "findings")
parts.findings("Largest findings", ranked, SHOWN)
if len(ranked.rows.rows) > SHOWN:
    show.table(
        "All findings" if ranked.row["findings"] <= 1000 else "The 1,000 largest",
        ranked,
        [
            "rank",
            "cause",
            "spec_id",
            "agent",
            "subject",
            "occurrences",
            "saving_usd",
            "plan_list_usd",
        ],
        relation="findings",
        opens=place.open_call,
        caption="Click a row to see a call. The CSV has the evidence and the action of each.",
    )
