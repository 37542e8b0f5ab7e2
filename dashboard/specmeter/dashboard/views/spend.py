"""Cost per SPEC and agent."""

import streamlit as st

from specmeter.dashboard import data, show
from specmeter.warehouse import reports

st.title("Spend")

if not data.rows("select 1 from spec_usage limit 1").rows:
    show.how_to_connect()
    data.rerun_on_new_data()
    st.stop()

days, spec = st.columns(2)
chosen = days.date_input("Days (UTC)", value=[], format="YYYY-MM-DD")
pattern = spec.text_input("SPEC", placeholder="SPEC-AUTH-*", help="Takes * as a wildcard.").strip()
since, until = [*chosen, None, None][:2]
filters = reports.Filters(since, until, patterns=[("spec", f"*{pattern}*")] if pattern else [])

ledger = data.rows(reports.usage(["spec", "agent"], filters))
data.rerun_on_new_data()
if not ledger.rows:
    st.info("No usage matches these filters.")
    st.stop()

(total,) = data.rows(reports.gaps(filters)).records()
show.metrics(total, ["cost_usd", "calls", "cache_hit_ratio", "unpriced_tokens"])
for sentence in reports.caveats(total):
    st.text(sentence)

st.subheader("The dearest SPECs, by agent")
show.stacked_cost(data.rows(reports.dearest("spec", "agent", filters)), "spec_id", "agent")

st.subheader("Every SPEC and agent")
show.table(ledger, "spend")
