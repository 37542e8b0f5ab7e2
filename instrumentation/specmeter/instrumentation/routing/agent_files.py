"""Writing a route into the frontmatter of a Claude Code agent file.

Line by line, because such frontmatter is often not valid YAML, and the rest must stay as it is.
"""

import re

from specmeter.instrumentation.routing.table import Routing

_FRONTMATTER = re.compile(r"\ufeff?\s*---[ \t]*(\r?\n)(?P<fields>.*?)^---[ \t]*\r?$", re.S | re.M)


def agent_name(text: str) -> str | None:
    """The name by which Claude Code and its telemetry know the agent that `text` defines."""
    frontmatter = _FRONTMATTER.match(text)
    entry = frontmatter and _entry("name").search(frontmatter["fields"])
    return _value(entry) if entry else None


def routed(text: str, routing: Routing) -> str:
    """`text` with its agent's model and effort. An agent with no route keeps what it has."""
    frontmatter, name = _FRONTMATTER.match(text), agent_name(text)
    if not frontmatter or not name or (route := routing.resolve(name)).is_fallback:
        return text
    fields = frontmatter["fields"]
    for key, value in (("model", route.model), ("effort", route.effort)):
        if value:
            fields = _with(fields, key, value, newline=frontmatter[1])
    return text[: frontmatter.start("fields")] + fields + text[frontmatter.end("fields") :]


def _with(fields: str, key: str, value: str, newline: str) -> str:
    def replace(entry: re.Match[str]) -> str:
        return entry[0] if _value(entry) == value else f"{key}: {value}{entry['comment'] or ''}"

    changed, count = _entry(key).subn(replace, fields)
    return changed if count else f"{fields}{key}: {value}{newline}"


def _entry(key: str) -> re.Pattern[str]:
    """A top-level key's line, and the indented lines that continue its value."""
    return re.compile(
        rf"""^["']?{key}["']?[ \t]*:(?P<first>[^\r\n]*?)(?P<comment>(?<![ \t])[ \t]+#[^\r\n]*)?"""
        r"(?P<rest>(?:\r?\n[ \t]+[^\s#][^\r\n]*)*)(?=\r?\n)",
        re.M,
    )


def _value(entry: re.Match[str]) -> str:
    return (entry["first"] + entry["rest"]).strip().strip("\"'")
