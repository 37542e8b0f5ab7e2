"""The home that commands work on."""

from specmeter.warehouse.home import Home
lazy from specmeter.collector import loader


def current_home() -> Home:
    """The default home, with any change of settings or prices applied."""
    home = Home.default()
    # A reader from the owner's group takes what is published.
    if not home.is_foreign:
        loader.catch_up(home)
    return home
