"""Which repository, worktree and branch a folder belongs to.

Hooks call this while the agent waits, so it reads git's files itself and imports little.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
lazy import signal
lazy import subprocess
lazy import tomllib
lazy from decimal import Decimal

from specmeter.instrumentation import names, spec_ids
from specmeter.instrumentation.presence import exists, is_file

SETTINGS_FILE = "specmeter.toml"
_MAX_SETTINGS_BYTES = 1 << 20
_MAX_PATTERN_SECONDS = 0.25
_BRANCH_PREFIX = "ref: refs/heads/"
# What HEAD names in a repository that keeps its references in a binary reftable.
_REFTABLE_BRANCH = ".invalid"
# These layouts name the repository and the worktree even after the folder is gone.
_AGENT_WORKTREES = (
    r".*/(?P<repository>[^/]+)/\.claude/worktrees/(?P<worktree>[^/]+)",
    r".*/\.moai/worktrees/(?P<repository>[^/]+)/(?P<worktree>[^/]+)",
)


class Checkout(NamedTuple):
    """A working tree: its top folder, and the git folder that holds its HEAD."""

    top: Path
    git: Path

    @property
    def is_linked(self) -> bool:
        return self.git.parent.name == "worktrees" and self.git.name != ".git"

    @property
    def main(self) -> Path:
        """The main checkout's folder, or a bare repository's own."""
        if not self.is_linked:
            return self.top
        common = self.git.parent.parent
        return common.parent if common.name.startswith(".") else common


def find(cwd: str) -> Checkout | None:
    """The working tree that holds `cwd`, or held it before it was deleted."""
    folder = Path(cwd)
    if not folder.is_absolute():
        return None
    try:
        for top in (folder, *folder.parents):
            git = top / ".git"
            if is_file(git):
                link = git.read_text(encoding="utf-8").removeprefix("gitdir:").strip()
                return Checkout(top, Path(os.path.normpath(top / link)))
            if is_file(git / "HEAD"):
                # A home under version control does not own every project deleted from it.
                return None if top == Path.home() and not exists(folder) else Checkout(top, git)
    except OSError, ValueError:
        pass
    return None


def current_branch(cwd: str) -> str | None:
    """The branch that is checked out at `cwd`. A detached HEAD has none."""
    checkout = find(cwd)
    if checkout is None:
        return None
    try:
        head = (checkout.git / "HEAD").read_text(encoding="utf-8", errors="replace").strip()
        branch = head.removeprefix(_BRANCH_PREFIX) if head.startswith(_BRANCH_PREFIX) else None
        return _ask_git(checkout) if branch == _REFTABLE_BRANCH else branch
    except OSError:
        return None


def describe(cwd: str, branch: str | None) -> dict[str, str]:
    """The attributes that say where work at `cwd` on `branch` belongs. Paths stay out of them."""
    checkout = find(cwd)
    repository, worktree = _names(cwd, checkout)
    branch = None if branch == "HEAD" else branch
    attributes = {
        names.REPOSITORY: repository,
        names.WORKTREE: worktree,
        names.BRANCH: branch,
        names.REPOSITORY_SPEC_ID: checkout and _own_spec_id(checkout, branch, worktree),
    }
    return {key: value for key, value in attributes.items() if value}


def repository(cwd: str) -> str | None:
    """The name of the repository that `cwd` is in, if it is in one."""
    checkout = find(cwd)
    return _names(cwd, checkout)[0] if checkout else None


def is_throwaway(context: dict[str, str]) -> bool:
    """Whether `context` is a worktree that Claude Code made to isolate one subagent.

    Neither it nor its branch names a SPEC, and the conversation has not moved there.
    """
    return bool(re.fullmatch(r"agent-[0-9a-f]{7,}", context.get(names.WORKTREE, "")))


def settings(checkout: Checkout) -> dict[str, Any]:
    """A repository's own settings.

    A file that cannot be read counts as empty: whoever cloned it still has work to meter.
    """
    try:
        return read_settings(settings_file(checkout))
    except OSError, ValueError:
        return {}


def settings_file(checkout: Checkout) -> Path:
    """A worktree without the file has the main checkout's."""
    own = checkout.top / SETTINGS_FILE
    return own if os.path.isfile(own) else checkout.main / SETTINGS_FILE  # noqa: PTH113 (never raises)


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in `path`, if there is such a file. One that is malformed is a `ValueError`."""
    if not is_file(path):
        return {}
    if path.stat().st_size > _MAX_SETTINGS_BYTES:
        raise ValueError(f"it is larger than {_MAX_SETTINGS_BYTES >> 20} MiB")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except RecursionError, ArithmeticError:
        raise ValueError("it has too deep a value or too large a number") from None


def _names(cwd: str, checkout: Checkout | None) -> tuple[str | None, str | None]:
    """The repository's and the worktree's name."""
    if checkout and checkout.is_linked:
        return checkout.main.name.removesuffix(".git"), checkout.top.name
    # Transcripts may come from another system; this spelling reads either kind of path.
    path = PureWindowsPath(cwd)
    if "/worktrees/" in path.as_posix():
        for layout in _AGENT_WORKTREES:
            if match := re.match(layout, path.as_posix()):
                return match["repository"], match["worktree"]
    if checkout:
        return checkout.top.name, None
    # A folder that is gone most likely was a repository; one that is here without git is not.
    return None if os.path.isdir(cwd) else path.name, None  # noqa: PTH112 (this never raises)


def _own_spec_id(checkout: Checkout, branch: str | None, worktree: str | None) -> str | None:
    match settings(checkout):
        case {"specs": {"patterns": [_, *_] as patterns}}:
            try:
                with _time_limit():
                    found = spec_ids.find(branch or "", patterns)
                    return found or spec_ids.find(worktree or "", patterns)
            except re.error, TypeError, OverflowError, RecursionError, TimeoutError:
                pass
    return None


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """Interrupt a pattern that backtracks without end. Only the main thread can be interrupted."""

    def expire(*_: object) -> None:
        raise TimeoutError

    try:
        handler = signal.signal(signal.SIGVTALRM, expire)
    except ValueError:
        handler = None
    if handler is None:
        yield
        return
    signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_PATTERN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def _ask_git(checkout: Checkout) -> str | None:
    command = ["git", f"--git-dir={checkout.git}", "branch", "--show-current"]
    return os.fsdecode(subprocess.run(command, capture_output=True).stdout).strip() or None
