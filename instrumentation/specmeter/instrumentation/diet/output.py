"""Where a command's output is kept, and what the model gets in its place."""

import contextlib
import os
import re
import time
from pathlib import Path

from specmeter.instrumentation import checkout, names
from specmeter.instrumentation.diet.limits import Limits

FOLDER = Path(".moai/state/verify")


def create(cwd: str, session: str | None) -> tuple[Path, int]:
    """A new private file beside the work at `cwd`, which git ignores, and its descriptor."""
    top = Path(cwd)
    if found := checkout.find(cwd):
        # An isolated subagent's worktree is deleted when it ends, and the evidence must stay.
        top = found.main if checkout.is_throwaway({names.WORKTREE: found.top.name}) else found.top
    folder = top / FOLDER / re.sub(r"[^\w-]", "_", session or "shell")[:64]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), (folder / ".gitignore").open("x") as ignored:
        ignored.write("*\n")
    path = folder / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}.log"
    return path, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)


def tail(end: bytes, limits: Limits) -> str:
    """The last whole lines within both limits, or else the end of one line that is too long.

    `end` is the whole output, or more than `max_bytes` of its end.
    """
    # Decoded first, because the sign for a byte that is not UTF-8 takes three.
    text = end[-limits.max_bytes - 1 :].decode(errors="replace").encode()
    if text and not text.endswith(b"\n"):
        text += b"\n"
    kept = text[-limits.max_bytes :]
    if len(kept) < len(text) and not text.endswith(b"\n" + kept):
        whole = kept.partition(b"\n")[2]
        kept = whole if whole.strip() else kept
    lines = kept.split(b"\n")[-limits.max_lines - 1 :]
    return b"\n".join(lines).decode(errors="ignore")


def summary(facts: list[str], path: Path, size: int, last: str) -> str:
    """What stands in for `size` bytes of output that end in `last`."""
    if len(last.encode()) < size:
        count = last.count("\n")
        last = f"last {count} line{'s' * (count != 1)} of {size:,} bytes:\n{last}"
    return "\n".join([*facts, f"output: {path}", last])
