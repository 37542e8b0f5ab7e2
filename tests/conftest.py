import pytest

from specmeter.warehouse.home import Home


@pytest.fixture
def home(tmp_path):
    """An empty home."""
    home = Home(tmp_path / "home")
    home.create()
    return home
