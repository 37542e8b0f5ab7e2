"""The formats that are recognised by their columns."""

from specmeter.warehouse.bills.formats import anthropic, clouds, focus, openai, openrouter

# FOCUS comes first, since a cloud's FOCUS file may keep that cloud's own columns too.
_ALL = (*focus.FORMATS, *anthropic.FORMATS, *openai.FORMATS, *clouds.FORMATS, *openrouter.FORMATS)

TABLES = tuple(format for format in _ALL if not format.is_json)
REPORTS = tuple(format for format in _ALL if format.is_json)
