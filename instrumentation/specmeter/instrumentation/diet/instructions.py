"""The instruction files that a coding agent loads into every conversation."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from specmeter.instrumentation import checkout
from specmeter.instrumentation.presence import is_file

# The default limit was set with this estimate, so the two stay together.
BYTES_PER_TOKEN = 4
_IMPORT_DEPTH = 4
_SCANNED_BYTES = 1 << 22
_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`", re.M | re.S)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")
_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---", re.M | re.S)
_PATHS = re.compile(r"^paths[ \t]*:(.*(?:\n[ \t-].*)*)", re.M)


class Loaded(NamedTuple):
    """One file that `agent` always loads."""

    agent: str
    path: Path
    size: int

    @property
    def tokens(self) -> int:
        return self.size // BYTES_PER_TOKEN


def find(folder: Path) -> list[Loaded]:
    """What each agent loads when it starts in `folder`, the user's own files included."""
    folder = folder.resolve()
    above = [folder, *folder.parents]
    found = checkout.find(str(folder))
    in_repository = above[: above.index(found.top) + 1] if found else [folder]

    own = _home("CLAUDE_CONFIG_DIR", "~/.claude")
    configs = [each / ".claude" for each in above if each / ".claude" != own]
    claude = [each / "CLAUDE.md" for each in (*above, *configs)]
    claude += [each / "CLAUDE.local.md" for each in above]
    if not any(map(os.path.isfile, claude)):
        claude = [each / "AGENTS.md" for each in (*above, *configs)]
    claude.append(own / "CLAUDE.md")
    for config in (*configs, own):
        claude += filter(_is_unconditional, _rules(config / "rules"))
    codex = [
        override if is_file(override := each / "AGENTS.override.md") else each / "AGENTS.md"
        for each in (*in_repository, _home("CODEX_HOME", "~/.codex"))
    ]
    gemini = [
        each / "GEMINI.md" for each in (*in_repository, _home("GEMINI_CLI_HOME", "~") / ".gemini")
    ]
    return [
        *_measure("claude-code", claude, _IMPORT_DEPTH),
        *_measure("codex", codex, 0),
        *_measure("gemini-cli", gemini, _IMPORT_DEPTH),
    ]


def _measure(agent: str, paths: list[Path], depth: int) -> list[Loaded]:
    seen: dict[Path, Loaded] = {}
    for level in range(depth + 1):
        imported: list[Path] = []
        for path in filter(os.path.isfile, paths):
            if (real := path.resolve()) not in seen:
                seen[real] = Loaded(agent, Path(os.path.normpath(path)), real.stat().st_size)
                imported += _imports(real) if level < depth else ()
        paths = imported
    return sorted(seen.values(), key=lambda loaded: (-loaded.size, loaded.path))


def _rules(folder: Path) -> Iterator[Path]:
    """Shared rules are often linked in, and a link can lead back."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [name for name in folders if os.path.realpath(Path(parent, name)) not in seen]
        yield from (Path(parent, name) for name in files if name.endswith(".md"))


def _is_unconditional(rule: Path) -> bool:
    """A rule with `paths` loads only once the agent touches such a file."""
    frontmatter = _FRONTMATTER.match(_text(rule)) if is_file(rule) else None
    paths = frontmatter and _PATHS.search(frontmatter[1])
    return not paths or set(re.findall(r"""[^\s"',[\]-]+""", paths[1])) <= {"**"}


def _imports(path: Path) -> list[Path]:
    written = _IMPORT.findall(_CODE.sub("", _text(path)))
    targets = (name.replace("\\ ", " ").rstrip(".,;:!?)") for name in written)
    return [path.parent / os.path.expanduser(name) for name in targets]  # noqa: PTH111 (never raises)


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_SCANNED_BYTES)


def _home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()
