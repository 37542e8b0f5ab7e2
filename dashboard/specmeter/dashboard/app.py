"""The entry file: it only lists the pages."""

import streamlit as st

st.set_page_config(page_title="specmeter", layout="wide")
st.navigation([st.Page("views/spend.py", title="Spend", default=True)]).run()
