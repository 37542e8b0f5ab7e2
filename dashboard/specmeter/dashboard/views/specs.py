"""The ledger of SPECs, and the one that is open."""

import streamlit as st

from specmeter.dashboard import charts, data, parts, place, show, words
from specmeter.warehouse import reports
from specmeter.warehouse.views import flat_plans, spend

LEDGER = [
    *("calls", "cache_hit_ratio", "uncached_input_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "output_tokens", "unpriced_tokens"),
]
TOTALS = ["calls", "cache_hit_ratio", "output_tokens"]

filters, _ = show.usage_or_stop()

if "open" not in st.query_params:
    gaps = data.query(reports.gaps(filters))
    measure = flat_plans.measure(gaps.row)
    show.metrics(gaps.row, [measure, *TOTALS])
    ledger = data.query(reports.usage(["spec"], filters))
    caption = "Click a heading to sort, and a row to open the SPEC."
    columns = ["spec_id", measure, *LEDGER]
    if measure == "cost_usd" and gaps.row["plan_list_usd"]:
        columns.append("list_usd")
    show.table("SPECs", ledger, columns, opens=place.open_spec, caption=caption, most=14)
    show.caveats(gaps)
    st.stop()

spec_id = st.query_params["open"] or None


def own(select: str) -> data.Result:
    return data.query(spend.only(select, "usage_detail", "spec_id", spec_id))


show.heading(words.spell("spec_id", spec_id), "All SPECs", "specs")

extent = own(spend.extent(filters)).row
if not extent["first_at"]:
    st.info("This SPEC has no usage within these filters.")
    st.stop()

gaps = own(reports.gaps(filters))
measure = flat_plans.measure(gaps.row)
show.metrics(gaps.row, [measure, *TOTALS])
show.caveats(gaps)

left, right = st.columns([2, 1])
with left:
    period = spend.period(**extent)
    costs = own(spend.over_time(filters, period, "agent", measure=measure))
    charts.over_time(f"{words.label(measure)} by {period}", costs, opens=place.narrow, height=260)
with right:
    charts.bars(
        "By token kind",
        data.query(spend.by_token_kind(filters, spec_id, measure)),
        "token_kind",
        measure,
        caption="Output includes any web searches.",
        empty="None of this usage has a cost.",
    )
for box, name in zip(st.columns(3), ("agent", "phase", "model"), strict=True):
    with box:
        ranking = own(spend.ranking(filters, name, 5, measure=measure))
        opens = None if name == "phase" else place.narrow
        charts.bars(f"By {name}", ranking, name, measure, opens=opens)

parts.dearest_conversations(filters, ["agent"], spend.equals("spec_id", spec_id))
