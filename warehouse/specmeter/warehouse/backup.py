"""A copy of a home that is itself a home."""

import shutil
from pathlib import Path

from specmeter.warehouse import durable
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest


def backup(home: Home, path: Path) -> int:
    """Copy the home as it is now, also while it is served. Gives the number of bytes copied.

    Data files never change, so an earlier backup at `path` needs only the new ones. The
    manifest goes last: an interrupted backup leaves the earlier one whole.
    """
    copy = Home(path.expanduser().resolve())
    if copy.path.is_relative_to(home.path):
        raise SpecmeterError(f"{path} is inside the home; back up to somewhere else.")
    mark = copy.path / "backup"
    if copy.lock.exists() or (
        copy.path.exists() and any(copy.path.iterdir()) and not mark.exists()
    ):
        raise SpecmeterError(
            f"{path} holds something other than an unused backup; name a new folder."
        )
    copy.create()
    mark.touch()

    stored = manifest.load(home)
    names = set(stored.names())
    sources = [home.data / name for name in names if not _is_whole(home.data / name, copy.data)]
    for source in [*sources, *(p for p in (home.settings, home.price_table) if p.exists())]:
        durable.sync(Path(shutil.copy2(source, copy.path / source.relative_to(home.path))))
    durable.sync(copy.data)
    manifest.save(copy, stored)
    for stale in copy.data.iterdir():
        if stale.name not in names:
            stale.unlink()
    return sum(source.stat().st_size for source in sources)


def _is_whole(source: Path, folder: Path) -> bool:
    copied = folder / source.name
    return copied.exists() and copied.stat().st_size == source.stat().st_size
