"""The spend snapshot that hooks read."""

from specmeter.warehouse.home import Home
from specmeter.warehouse.settings import Settings


class Spending:
    def __init__(self, home: Home) -> None:
        self._home = home

    def update(self, settings: Settings) -> None:
        """Called by the loader after each publication, and about once a second."""
