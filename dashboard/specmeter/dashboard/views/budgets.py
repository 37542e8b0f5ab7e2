"""Each budget's use, burn rate and forecast."""

import streamlit as st

from specmeter.dashboard import data, place, show
from specmeter.dashboard.data import Result
from specmeter.dashboard.place import Row
from specmeter.warehouse.budgets import outlook
from specmeter.warehouse.home import Home
from specmeter.warehouse.rows import Rows

budgets = data.computed(lambda home, now: outlook.table(home, now=now), data.now())
if not budgets.rows:
    with st.card("No budget is set", caption="None applies until you add one to this file."):
        st.code(str(Home.default().settings), language=None)
        st.code('[[budget]]\nspec = "SPEC-PAY-*"\nusd = 10', language="toml")
    st.stop()


def open_spec(row: Row) -> None:
    if row["spec_id"]:
        place.open_spec(row)


brief = outlook.brief(budgets)
rows = [[*row, full["spec_id"]] for row, full in zip(brief.rows, budgets.records(), strict=True)]
show.table(
    "Budgets",
    Result(Rows([*brief.columns, "spec_id"], rows)),
    brief.columns,
    opens=open_spec,
    caption="The home's budgets, the fullest first. Agents are warned at 75% and stopped at 90%.",
    most=18,
)
show.text("quiet", "caveats", outlook.caveats(budgets)[:10])
