"""The Streamlit app. Pages lay out query results and do no arithmetic."""

from pathlib import Path

APP = Path(__file__).with_name("app.py")
