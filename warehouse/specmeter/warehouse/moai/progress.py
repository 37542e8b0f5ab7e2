"""The `§I Token Accounting` section of a SPEC's progress.md, in MoAI-ADK's format."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from specmeter.instrumentation.budgets.progress import FILE as FILE
from specmeter.warehouse import user_files
from specmeter.warehouse.errors import SpecmeterError

_TITLE = "§I Token Accounting"
_HEADING = re.compile(r" {0,3}(#{1,2})\s")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?!.*`)|~{3,})")


class Accounting(NamedTuple):
    """What the section says about one SPEC. Input excludes cached tokens."""

    input: int
    output: int
    cache_creation: int
    cache_read: int
    sessions: int
    is_confident: bool

    def lines(self) -> list[str]:
        prompt = self.input + self.cache_creation + self.cache_read
        return [
            f"## {_TITLE}",
            "",
            f"- tokens_spent: {prompt + self.output}",
            f"- tokens_input: {self.input}",
            f"- tokens_output: {self.output}",
            f"- tokens_cache_creation: {self.cache_creation}",
            f"- tokens_cache_read: {self.cache_read}",
            f"- cache_hit_ratio: {self.cache_read / prompt if prompt else 0:.4f}",
            "- token_attribution: session-set",
            f"- token_attribution_confidence: {'high' if self.is_confident else 'low'}",
            f"- token_session_count: {self.sessions}",
        ]


def write(folder: Path, accounting: Accounting) -> bool:
    """Bring the progress.md in a SPEC's `folder` up to date. Says whether it had to change."""
    path = folder / FILE
    # A cloned repository can hold a link to any file of the user's.
    if not path.resolve().is_relative_to(folder.parent.resolve()):
        raise SpecmeterError(f"{path} links to a file outside {folder.parent}.")
    text = user_files.read(path)
    try:
        updated = with_section(text, accounting.lines())
    except ValueError as error:
        raise SpecmeterError(f"{path}: {error}.") from error
    if updated != text:
        user_files.write(path, updated)
    return updated != text


def with_section(text: str, section: list[str]) -> str:
    """`text` with the lines of `section` in place of the one so headed, or else at the end."""
    mark = user_files.BOM if text.startswith(user_files.BOM) else ""
    lines = io.StringIO(text.removeprefix(mark), newline="").readlines()
    headings = _headings(lines)
    wanted = _plain(section[0])
    start = next((at for at in headings if _plain(lines[at]) == wanted), len(lines))
    end = next(headings, len(lines))

    sample = lines[start if start < len(lines) - 1 else 0] if lines else ""
    newline = sample[len(sample.rstrip("\r\n")) :] or "\n"
    before, after = "".join(lines[:start]), "".join(lines[end:])
    if lines and start == len(lines):
        before += "" if before.endswith(("\r", "\n")) else newline
        before += newline if lines[-1].strip() else ""
    body = "".join(line + newline for line in section)
    return mark + before + body + (newline if after else "") + after


def _plain(heading: str) -> list[str]:
    return heading.rstrip().rstrip("#").casefold().split()


def _headings(lines: list[str]) -> Iterator[int]:
    """The positions of first- and second-level headings outside fenced code and comments."""
    closing, opened = None, 0
    for at, line in enumerate(lines):
        if closing:
            closing = None if closing.search(line) else closing
        elif fence := _FENCE.match(line):
            closing, opened = re.compile(rf"^\s*{fence[1]}+\s*$"), at
        elif line.lstrip().startswith("<!--") and "-->" not in line:
            closing, opened = re.compile("-->"), at
        elif _HEADING.match(line):
            yield at
    if closing:
        # Where the sections are is anyone's guess, and a wrong one would delete text.
        raise ValueError(f"the code fence or comment opened on line {opened + 1} is never closed")
