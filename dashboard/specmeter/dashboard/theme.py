"""The colours, and Streamlit's theme options."""

ACCENT = "#5b63d3"
GREY = "#9aa0ab"
ALERT = "#d55e00"

# Okabe and Ito's colours, which stay apart for colour-blind readers. Nothing else uses them.
TOKEN_KINDS = {
    "cache_read": "#56b4e9",
    "cache_write": "#009e73",
    "uncached_input": "#e69f00",
    "output": "#cc79a7",
}
# For models and agents, the dearest first. Neighbours differ in lightness as well as in hue.
SERIES = (ACCENT, "#b4b9f5", "#2a7f8e", "#ddcc77", "#aa4466")

OPTIONS = {
    "baseFontSize": 15,
    "baseRadius": "0.5rem",
    "metricValueFontSize": "1.75rem",
    "metricValueFontWeight": 600,
    "grayColor": GREY,
    "light.primaryColor": ACCENT,
    "light.backgroundColor": "#ffffff",
    "light.secondaryBackgroundColor": "#f3f4f8",
    "light.textColor": "#1c2030",
    "light.grayTextColor": "#565c6e",
    "light.borderColor": "#e0e2ea",
    "dark.primaryColor": "#7c84ec",
    "dark.backgroundColor": "#12141c",
    "dark.secondaryBackgroundColor": "#1e212d",
    "dark.textColor": "#e8eaf2",
    "dark.grayTextColor": "#b4b9c8",
    "dark.borderColor": "#2e3242",
}
