"""Asking about a home's lock files without waiting for them."""

from pathlib import Path

import filelock


def is_held(lock: Path) -> bool:
    try:
        with filelock.FileLock(lock).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True
