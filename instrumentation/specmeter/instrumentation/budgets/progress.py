"""Appending the state of work to a SPEC's progress.md."""

import datetime as dt
import fcntl
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from specmeter.instrumentation.budgets.resume import one_line
from specmeter.instrumentation.presence import is_dir

SPECS = Path(".moai/specs")
FILE = "progress.md"
_HEADING = "## Auto-saved at"


def spec_folder(tops: Sequence[Path], spec: str) -> Path | None:
    """The SPEC's folder in the first checkout that has one, if its progress.md stays inside."""
    for top in tops:
        folders = list((top / SPECS).iterdir()) if spec and is_dir(top / SPECS) else []
        exact = [folder for folder in folders if folder.name == spec]
        titled = [folder for folder in folders if folder.name.startswith(f"{spec}-")]
        for folder in exact or (titled if len(titled) == 1 else []):
            # A cloned repository can hold a link to any file of the user's.
            if is_dir(folder) and (folder / FILE).resolve().is_relative_to(top.resolve() / SPECS):
                return folder
    return None


def in_home(home: Path, subject: str) -> Path:
    """Where the progress of work without a SPEC folder goes."""
    folder = home / "budgets" / "progress"
    folder.mkdir(exist_ok=True)
    return folder / f"{quote(subject, safe='', errors='replace')[:200]}.md"


def append(path: Path, cause: str, facts: dict[str, str], resume_message: str) -> None:
    """Add a section in one write, and leave every byte before it as it is."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        before = file.read()
        if b"\0" in before:
            raise OSError("it is not UTF-8 text")
        newline = "\r\n" if b"\r\n" in before else "\n"
        fields = {"Round": str(before.count(_HEADING.encode()) + 1), **facts}
        lines = [
            *([""] if before and not before.endswith((b"\n", b"\r")) else []),
            *([""] if before else []),
            f"{_HEADING} {dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ} ({cause})",
            "",
            *(f"- {name}: {one_line(value)}" for name, value in fields.items()),
            *["", "```text", *resume_message.split("\n"), "```"],
        ]
        file.write("".join(line + newline for line in lines).encode())
