"""The account that this process runs as. Hooks read this, so it imports little."""

import os
import sys
from pathlib import Path
lazy import getpass

HOME_VARIABLE = "SPECMETER_HOME"


def default_home() -> Path:
    """`$SPECMETER_HOME`, or the user's data folder."""
    shared = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    shared = os.environ.get("XDG_DATA_HOME", "").strip() or shared
    return Path(os.environ.get(HOME_VARIABLE) or Path(shared, "specmeter")).expanduser()


def login_name() -> str:
    """Empty for an id that has no name, which containers often run as."""
    try:
        return getpass.getuser()
    except KeyError, OSError:
        return ""
