"""Each budget's use, burn rate and forecast."""

import streamlit as st

from specmeter.dashboard import data, place, show
from specmeter.warehouse.budgets import outlook
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows

COLUMNS = ["budget", "state", "used_ratio", "used", "limit", "burn_per_day", "forecast"]

budgets = data.computed(lambda home, now: outlook.table(home, now=now), data.now())
if not budgets.rows:
    with st.card("No budget is set", caption="None applies until you add one to this file."):
        st.code(str(Home.default().settings), language=None)
        st.code('[[budget]]\nspec = "SPEC-PAY-*"\nusd = 10', language="toml")

for unit, title in (("usd", "Budgets in dollars"), ("tokens", "Budgets in tokens")):
    if rows := [list(row.values()) for row in budgets.records() if row["unit"] == unit]:
        show.table(
            title,
            data.Result(Rows(budgets.columns, rows)),
            [*COLUMNS, "runs_out_at", "unpriced_tokens"],
            opens=lambda row: place.open_spec(row) if row["spec_id"] else None,
            caption="The fullest first. Agents are warned at 75% and stopped at 90%.",
            most=16,
        )
show.text("quiet", "caveats", outlook.caveats(budgets)[-10:])
