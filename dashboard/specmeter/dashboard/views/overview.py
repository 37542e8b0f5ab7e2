"""What was spent, on what, what was wasted, and whether the bill agrees."""

import streamlit as st

from specmeter.dashboard import charts, data, parts, place, show, words
from specmeter.warehouse import findings, reports
from specmeter.warehouse.finance import months
from specmeter.warehouse.views import bills, flat_plans, spend

filters, period = show.usage_or_stop()
gaps = data.query(reports.gaps(filters))
total, measure = gaps.row, flat_plans.measure(gaps.row)
what = "Spend" if measure == "cost_usd" else "List value"
trend = data.query(flat_plans.valued(spend.trend(filters, data.now()), measure)).row
month = data.query(flat_plans.valued(spend.forecast(filters, data.now()), measure)).row

spent, recent, ahead, hits, waste, bill = st.columns(6)
change = {}
if trend["change_ratio"] is not None:
    change = {"delta": f"{trend['change_ratio']:+.0%}", "delta_color": "inverse"}
    change["delta_description"] = "vs. previous"
if filters.since:
    show.metric(spent, total, measure, label=what, **change)
    hint = words.explanation("period_usd")
    show.metric(recent, trend, "previous_usd", label="Period before", help=hint)
else:
    calls = words.spell("calls", total["calls"])
    show.metric(spent, total, measure, label=what, **show.aside(f"{calls} calls"))
    show.metric(recent, trend, "period_usd", label="Last 7 days", **change)
so_far = words.spell("month_usd", month["month_usd"])
show.metric(ahead, month, "forecast_usd", **show.aside(f"{so_far} so far"))
reads = words.spell("cache_read_tokens", total["cache_read_tokens"])
show.metric(hits, total, "cache_hit_ratio", **show.aside(f"{reads} from cache"))

show.caveats(gaps)

left, right = st.columns([3, 2])
with left:
    costs = data.query(spend.over_time(filters, period, "model", measure=measure))
    charts.over_time(f"{what} by {period}", costs, opens=place.narrow_to_specs)
with right:
    top = data.query(spend.ranking(filters, "spec", measure=measure))
    caption = "Click a bar to open the SPEC."
    charts.bars("Top SPECs", top, "spec_id", measure, opens=place.open_spec, caption=caption)

# The slowest queries come last, so that the rest of the page does not wait for them.
largest = data.query(findings.ranked(filters, 3, totals=True))
count = largest.row.get("findings", 0)
parts.avoidable(waste, largest, measure, **show.aside(f"{count:,} finding{'s' * (count != 1)}"))
parts.findings("Largest findings", largest, 3)

hint = "What providers billed for the latest month that has a bill. The filters do not apply."
latest = next(iter(data.computed(months.billed_months)), None)
billed = data.computed(bills.review, latest).totals.records()[0] if latest else {}
if billed.get("billed_usd") is None:
    note = show.aside("See Reconciliation")
    show.metric(bill, {"bill": "None yet"}, "bill", help=hint, **note)
else:
    note = show.aside(f"{words.spell('usd', billed['unexplained_usd'])} unexplained")
    show.metric(bill, billed, "billed_usd", label=f"{latest:%B}'s bill", help=hint, **note)
