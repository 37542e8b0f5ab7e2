"""Reading and rewriting text files that belong to the user, leaving no other trace on them."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

from specmeter.instrumentation.presence import exists
from specmeter.warehouse import durable
from specmeter.warehouse.errors import SpecmeterError

BOM = "\ufeff"


def read(path: Path) -> str:
    """The file's text, with its byte order mark and line endings as they are."""
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError as error:
        raise SpecmeterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def require_writable(path: Path) -> None:
    """Refuse a read-only file, which replacing it by name would not."""
    if exists(path) and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise SpecmeterError(f"{path} is read-only.")


def write(path: Path, text: str) -> None:
    """Replace the file behind `path` in one step. It keeps its mode; a new one is private."""
    require_writable(path)
    target = path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    existing = target.stat() if exists(target) else None
    descriptor, name = tempfile.mkstemp(durable.PARTIAL_SUFFIX, target.name, target.parent)
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
        if existing:
            with contextlib.suppress(PermissionError):  # Only root can give a file away.
                os.chown(partial, existing.st_uid, existing.st_gid)
            partial.chmod(stat.S_IMODE(existing.st_mode))
        durable.sync(partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
