"""The Streamlit app. Pages lay out query results and do no arithmetic."""

from pathlib import Path

APP = Path(__file__).with_name("app.py")
# It has no login, so it listens nowhere else.
HOST = "127.0.0.1"
