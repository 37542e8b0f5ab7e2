"""The SPECs under a repository's `.moai/specs`."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml

from specmeter.instrumentation.budgets.progress import SPECS
from specmeter.instrumentation.presence import exists, is_dir, is_file
from specmeter.warehouse.errors import SpecmeterError

_DEFAULT_TIER = "L"
_BLANKS = " \t"
_HEAD_CHARACTERS = 1 << 16
_FRONTMATTER = re.compile(
    r"\s*(?:<!--.*?-->\s*)?---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M
)
_ENTRY = re.compile(
    r"""^["']?(id|title|status|tier)["']?[ \t]*:(.*(?:\n(?:[ \t].*)?$)*)""", re.I | re.M
)
_HEADING = re.compile(r"^# +(.+)", re.M)


class Spec(NamedTuple):
    """A SPEC's folder, and what its spec.md says."""

    id: str
    title: str | None
    status: str | None
    tier: str | None
    folder: Path


def find(path: Path) -> list[Spec]:
    """The SPECs of the repository that holds `path`, in the order of their folders."""
    start = path.resolve()
    for root in (start, *start.parents):
        if is_dir(root / SPECS):
            folders = sorted(filter(_is_spec, (root / SPECS).iterdir()))
            taken = {folder.name for folder in folders}
            return [_read(folder, taken) for folder in folders]
        if exists(root / ".git"):
            break
    raise SpecmeterError(
        f"There is no {SPECS} in or above {start}. `specmeter report` lists usage by SPEC "
        "without one."
    )


def _is_spec(folder: Path) -> bool:
    return is_dir(folder) and (folder.name.startswith("SPEC-") or is_file(folder / "spec.md"))


def _read(folder: Path, taken: set[str]) -> Spec:
    path = folder / "spec.md"
    if not is_file(path):
        return Spec(folder.name, None, None, None, folder)
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = file.read(_HEAD_CHARACTERS)
    except UnicodeDecodeError as error:
        raise SpecmeterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error

    frontmatter = _FRONTMATTER.match(head)
    # Entry by entry: frontmatter is often not valid YAML as a whole.
    entries = _ENTRY.findall(frontmatter[1]) if frontmatter else []
    fields = {key.lower(): _scalar(text) for key, text in entries}
    heading = _HEADING.search(head, frontmatter.end() if frontmatter else 0)
    # `SPEC-AUTH-001-login` holds SPEC-AUTH-001, unless that has a folder of its own.
    spec_id = fields.get("id", "")
    if not spec_id or not folder.name.startswith(f"{spec_id}-") or spec_id in taken:
        spec_id = folder.name
    taken.add(spec_id)
    return Spec(
        spec_id,
        fields.get("title") or (heading[1].strip() if heading else None),
        fields.get("status", "").lower() or None,
        fields.get("tier", "").upper() or _DEFAULT_TIER,
        folder,
    )


def _scalar(text: str) -> str:
    """A YAML value as one line of text; as it was typed if it is not a YAML scalar."""
    try:
        value = yaml.load(f"key: {text.lstrip(_BLANKS)}", yaml.BaseLoader)["key"]
    except yaml.YAMLError, RecursionError:
        value = None
    line = " ".join((value if isinstance(value, str) else text).split())
    return "" if line in ("null", "~") else line
