"""The home that commands work on."""

import os

from specmeter.warehouse.home import Home


def current_home() -> Home:
    """The default home, with any change of settings or prices applied."""
    from specmeter.collector import loader

    home = Home.default()
    # A reader from the owner's group takes what is published.
    if not home.path.exists() or os.access(home.path, os.W_OK):
        loader.catch_up(home)
    return home
