"""Editing JSON, with or without comments, so that all but the edited member stays as typed."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """An object's pair or a list's item, and where it stands in the text."""

    key: str | int
    start: int
    value: int
    end: int


def loads(text: str, *, comments: bool = True) -> Any:
    """The value of `text`. A repeated key is refused: an edit would have two places to go."""
    return json.loads(_blank_comments(text) if comments else text, object_pairs_hook=_unique)


def put(text: str, path: Sequence[str | int], value: object) -> str:
    """Replace the value at `path`, or add it as its container's last member."""
    bare = _blank_comments(text)
    opening, members, closing = _container(bare, path[:-1])
    first_indent = re.search(r'^[ \t]+(?=")', bare, re.MULTILINE)
    step = first_indent[0] if first_indent else "  "
    outer = _indent_at(bare, opening)
    written = json.dumps(value, indent=step, ensure_ascii=False)
    for member in members:
        if member.key == path[-1]:
            written = written.replace("\n", "\n" + _indent_at(bare, member.start))
            return text[: member.value] + written + text[member.end :]

    if isinstance(path[-1], str):
        written = f"{json.dumps(path[-1])}: {written}"
    written = f"\n{written}".replace("\n", f"\n{outer}{step}")
    if "\n" not in text[opening:closing] and not members:
        written += f"\n{outer}"
    # The comma follows the last value; the new member follows that value's comment.
    comma = members[-1].end if members else opening + 1
    after = len(text[:closing].rstrip())
    return text[:comma] + ("," if members else "") + text[comma:after] + written + text[after:]


def remove(text: str, path: Sequence[str | int]) -> str:
    """Remove the member at `path`, and one comma."""
    bare = _blank_comments(text)
    _, members, _ = _container(bare, path[:-1])
    index = [member.key for member in members].index(path[-1])
    start, end = members[index].start, members[index].end
    if len(members) > 1:
        comma = bare.index(",", members[min(index, len(members) - 2)].end)
        text = text[:comma] + text[comma + 1 :]
        start, end = (start - 1, end - 1) if comma < start else (start, end)
    before, after = text[:start].rstrip(" \t"), text[end:].lstrip(" \t")
    if before.endswith("\n") and after.startswith("\n"):
        return before + after[1:]  # It had its lines to itself.
    return text[:start] + text[end:]


def _blank_comments(text: str) -> str:
    """`text` with spaces for its comments, so that positions hold for both."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice")
        found[key] = value
    return found


def _container(bare: str, path: Sequence[str | int]) -> tuple[int, list[_Member], int]:
    """The opening bracket, the members and the closing bracket of the container at `path`."""
    opening = _skip(bare, 0)
    for key in path:
        opening = next(member.value for member in _members(bare, opening) if member.key == key)
    members = _members(bare, opening)
    return opening, members, _skip(bare, members[-1].end if members else opening + 1)


def _members(bare: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    end = opening + 1
    while bare[start := _skip(bare, end)] not in "]}":
        key, value = len(members), start
        if bare[opening] == "{":
            key, end = _DECODER.raw_decode(bare, start)
            value = _skip(bare, end)
        _, end = _DECODER.raw_decode(bare, value)
        members.append(_Member(key, start, value, end))
    return members


def _skip(bare: str, position: int) -> int:
    gap = _GAP.match(bare, position)
    return gap.end() if gap else position


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]
