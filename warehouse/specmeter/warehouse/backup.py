"""A copy of a home that is itself a home."""

import shutil
import uuid
from pathlib import Path

import filelock

from specmeter.instrumentation.presence import exists
from specmeter.warehouse import durable
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
from specmeter.warehouse.store.files import Files, opens


def backup(home: Home, path: Path) -> int:
    """Copy the home as it is now, also while it is served. Gives the number of bytes copied.

    Data files never change, so an earlier backup at `path` needs only those that it lacks, and
    keeps its own copy of one that was damaged since. The manifest goes last: an interrupted backup
    leaves the earlier one whole.
    """
    copy = Home(path.expanduser().resolve())
    if copy.path.is_relative_to(home.path):
        raise SpecmeterError(f"{path} is inside the home; back up to somewhere else.")
    # Two at once would each remove the files that the other has just copied.
    with filelock.FileLock(home.path / "backup.lock"):
        _claim(home, copy)
        stored = manifest.load(home)
        # A home that was restored for a drill shares the lineage, but falls behind.
        if exists(copy.manifest) and manifest.load(copy).progress > stored.progress:
            raise SpecmeterError(
                f"{copy.path} holds newer data than {home.path}. Restore it, or name a new folder."
            )
        names = set(stored.names())
        lacking = {name for name in names if not opens(copy.data / name)}
        # The restored home derives a damaged file again.
        sources = [home.data / name for name in lacking - Files(home).damaged(stored, lacking)]
        sources += filter(exists, (home.settings, home.price_table))
        size = sum(_copy(source, copy.path / source.relative_to(home.path)) for source in sources)
        durable.sync(copy.data)
        manifest.save(copy, stored)
        for stale in copy.data.iterdir():
            if stale.name not in names:
                stale.unlink()
    return size


def _claim(home: Home, copy: Home) -> None:
    """Make `copy` this home's backup, unless it is something else.

    The path does not tell homes apart: after the loss of a disk, an empty one starts up there.
    """
    if not exists(home.lineage):
        durable.write(home.lineage, uuid.uuid4().hex.encode())
    if not exists(copy.lineage):
        if exists(copy.path) and any(copy.path.iterdir()):
            raise SpecmeterError(f"{copy.path} holds other files; name a new folder.")
        copy.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _copy(home.lineage, copy.lineage)
    if exists(copy.lock):
        raise SpecmeterError(f"{copy.path} has been used as a home; name a new folder.")
    if copy.lineage.read_bytes() != home.lineage.read_bytes():
        raise SpecmeterError(
            f"{copy.path} is the backup of another home than the one now in {home.path}. "
            "Restore it, or name a new folder."
        )
    copy.create()


def _copy(source: Path, target: Path) -> int:
    partial = target.with_name(target.name + durable.PARTIAL_SUFFIX)
    partial.unlink(missing_ok=True)
    shutil.copy2(source, partial)
    durable.sync(partial)
    return partial.replace(target).stat().st_size
