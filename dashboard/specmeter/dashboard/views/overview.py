"""What was spent, on what, what was wasted, and whether the bill agrees."""

import streamlit as st

from specmeter.dashboard import charts, data, parts, place, show, words
from specmeter.warehouse import findings, reports
from specmeter.warehouse.views import spend

filters, period = show.usage_or_stop()
total = data.query(reports.gaps(filters)).row
trend = data.query(spend.trend(filters, data.now())).row
month = data.query(spend.forecast(filters, data.now())).row

spent, recent, ahead, hits, waste, bill = st.columns(6, gap="xsmall")
change = {}
if trend["change_ratio"] is not None:
    change = {"delta": f"{trend['change_ratio']:+.0%}", "delta_color": "inverse"}
if filters.since:
    show.metric(spent, total, "cost_usd", label="Spend", **change)
    hint = words.explanation("period_usd")
    show.metric(recent, trend, "previous_usd", label="Period before", help=hint)
else:
    calls = words.spell("calls", total["calls"])
    show.metric(spent, total, "cost_usd", label="Spend", **show.aside(f"{calls} calls"))
    show.metric(
        recent, trend, "period_usd", label="Last 7 days", delta_description="on the week", **change
    )
so_far = words.spell("month_usd", month["month_usd"])
show.metric(ahead, month, "forecast_usd", **show.aside(f"{so_far} so far"))
reads = words.spell("cache_read_tokens", total["cache_read_tokens"])
show.metric(hits, total, "cache_hit_ratio", **show.aside(f"{reads} tokens read"))

left, right = st.columns([3, 2], gap="xsmall")
with left:
    costs = data.query(spend.over_time(filters, period, "model"))
    charts.over_time(f"Spend by {period}", costs, opens=place.narrow_to_specs)
with right:
    top = data.query(spend.ranking(filters, "spec"))
    caption = "Click a bar to open the SPEC."
    charts.bars("Top SPECs", top, "spec_id", "cost_usd", opens=place.open_spec, caption=caption)

# The slowest query comes last, so that the rest of the page does not wait for it.
largest = data.query(findings.ranked(filters, 3, totals=True))
if largest.row:
    found = show.aside(f"{largest.row['findings']:,} findings")
    show.metric(waste, largest.row, "total_usd", label="Avoidable", **found)
else:
    waste.metric(
        "Avoidable", "None", help=words.explanation("total_usd"), border=True, height="stretch"
    )
parts.findings("Largest findings", largest, 3)
show.text("quiet", "caveats", [" ".join(reports.caveats(total))])
