"""Recognising SPEC ids in branch names, folder names and prompts."""

import re
from collections.abc import Iterable

DEFAULT_PATTERN = r"SPEC(?:-[A-Z][A-Z0-9]*)+-\d{3}"

# Matches the command as typed and as Claude Code's transcripts mark it up. The argument must
# look like a key (a hyphen, then a digit somewhere), so that no prose is taken along.
_MOAI_COMMAND = (
    r"(?:^\s*|<command-name>)/moai(?:</command-name>\s*<command-args>|[\s:]+)(?:\d-)?"
    r"(?P<phase>[a-z]+)(?:</command-name>\s*<command-args>|\s+)"
    r"(?P<id>[A-Z][A-Z0-9]*-[A-Z0-9-]*\d)\b"
)
# How a resume message starts.
_RESUMED = (
    r"\s*(?:✂.*\n\s*)?ultrathink\. "
    r"(?P<id>[A-Z][A-Z0-9]*-[A-Z0-9-]*\d) (?P<phase>[a-z]+) (?:entering|開始)"
)


def search_pattern(patterns: Iterable[str] = ()) -> str:
    """A regular expression, for Python and SQL alike, whose first group is a whole SPEC id."""
    return rf"(?:^|[^A-Za-z0-9])({'|'.join([DEFAULT_PATTERN, *patterns])})(?:$|\D)"


def find(text: str, patterns: Iterable[str] = ()) -> str | None:
    """The first SPEC id in `text`, by the default pattern or one of `patterns`."""
    match = re.search(search_pattern(patterns), text)
    return match[1] if match else None


def moai_command(prompt: str) -> tuple[str, str] | None:
    """The phase and id of a `/moai <phase> <id>` prompt, or of a pasted resume message."""
    match = re.search(_MOAI_COMMAND, prompt) if "/moai" in prompt else None
    if "ultrathink. " in prompt:
        match = re.match(_RESUMED, prompt) or match
    return (match["phase"], match["id"]) if match else None
