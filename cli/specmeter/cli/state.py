"""The home that commands work on."""

from specmeter.warehouse.home import Home


def current_home() -> Home:
    """The default home, with any change of settings or prices applied."""
    from specmeter.collector import loader

    home = Home.default()
    loader.catch_up(home)
    return home
