"""The Streamlit app. Pages lay out query results and do no arithmetic."""
