"""The entry file: the list of pages, and the frame around each."""

from pathlib import Path

import streamlit as st

from specmeter.dashboard import data, place, show
from specmeter.warehouse.errors import SpecmeterError

PAGES = {
    "overview": "Overview",
    "specs": "SPECs",
    "conversation": "Conversation",
    "findings": "Findings",
    "agents": "Agents and models",
    "cache": "Cache",
    "tools": "Tools and MCP",
    "budgets": "Budgets",
    "reconciliation": "Reconciliation",
    "health": "Pipeline health",
}
# These are about whole accounts, months or the whole pipeline.
UNFILTERED = ("budgets", "reconciliation", "health")

st.set_page_config(
    page_title="specmeter", page_icon=Path(__file__).with_name("icon.svg"), layout="wide"
)
st.logo(Path(__file__).with_name("icon.svg"))
st.html(Path(__file__).with_name("style.css"))
page = st.navigation(
    [
        st.Page(f"views/{name}.py", title=title, default=name == "overview")
        for name, title in PAGES.items()
    ],
    position="top",
)

data.take_latest()
with st.container(key="filters_unused" if page.url_path in UNFILTERED else "filters"):
    place.filter_bar()
place.follow_click(page.url_path)
data.rerun_on_new_data()
try:
    page.run()
except SpecmeterError as error:
    show.problem(str(error))
